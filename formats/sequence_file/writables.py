"""Hadoop's Writables, and the names that SequenceFiles give to classes and codecs."""

import io
import operator
import struct
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

PACKAGE = "org.apache.hadoop.io."
MAGIC = b"SEQ\x06"
# In place of a record's length, it says that the sync marker follows.
SYNC_ESCAPE = b"\xff\xff\xff\xff"

CODEC_CLASSES = {
    "deflate": PACKAGE + "compress.DefaultCodec",
    "gzip": PACKAGE + "compress.GzipCodec",
    "bz2": PACKAGE + "compress.BZip2Codec",
    "zstd": PACKAGE + "compress.ZStandardCodec",
    "snappy": PACKAGE + "compress.SnappyCodec",
    "lz4": PACKAGE + "compress.Lz4Codec",
}

# What a Writable raises for bytes or a value that are not of its kind.
MISFITS = (ValueError, TypeError, IndexError, OverflowError, struct.error)


@dataclass(frozen=True)
class Writable:
    decode: Callable[[bytes], Any]
    encode: Callable[[Any], bytes]


def read_vlong(read: Callable[[int], bytes]) -> int:
    """A first byte from 0x80 to 0x8f gives a sign and a count of bytes; any other is the number."""
    first = read(1)[0]
    if not 0x80 <= first <= 0x8F:
        return first if first < 0x80 else first - 256
    size = 8 - first % 8
    if len(digits := read(size)) < size:
        raise ValueError("a number is cut off")
    magnitude = int.from_bytes(digits)
    return ~magnitude if first < 0x88 else magnitude


def encode_vlong(number: int, bits: int = 64) -> bytes:
    number = operator.index(number)
    if -112 <= number < 128:
        return number.to_bytes(signed=True)
    base, magnitude = (0x88, ~number) if number < 0 else (0x90, number)
    if magnitude.bit_length() >= bits:
        raise OverflowError
    size = (magnitude.bit_length() + 7) // 8
    return bytes([base - size]) + magnitude.to_bytes(size)


def encode_text(text: str) -> bytes:
    data = str.encode(text, "utf-8", "surrogateescape")
    return encode_vlong(len(data)) + data


def _decode_text(data: bytes) -> str:
    if data[0] == len(data) - 1 < 0x80:
        return data[1:].decode("utf-8", "surrogateescape")
    stream = io.BytesIO(data)
    return _sized(read_vlong(stream.read), stream.read()).decode("utf-8", "surrogateescape")


def _decode_vlong(data: bytes) -> int:
    stream = io.BytesIO(data)
    number = read_vlong(stream.read)
    _sized(stream.tell(), data)
    return number


def _decode_bytes(data: bytes) -> bytes:
    return _sized(struct.unpack_from(">i", data)[0], data[4:])


def _sized(size: int, data: bytes) -> bytes:
    if size != len(data):
        raise ValueError("its length is wrong")
    return data


def _encode_raw(data: Any) -> bytes:
    if not isinstance(data, bytes | bytearray):
        raise TypeError
    return bytes(data)


def _fixed(code: str, *, exact: bool = True) -> Writable:
    layout = struct.Struct(">" + code)

    def encode(value: Any) -> bytes:
        data = layout.pack(value)
        # struct would take anything for a bool, and round a long int to a double.
        if exact and layout.unpack(data)[0] != value and value == value:
            raise ValueError
        return data

    return Writable(lambda data: layout.unpack(data)[0], encode)


_RAW = Writable(bytes, _encode_raw)
_KNOWN = {
    "Text": Writable(_decode_text, encode_text),
    "BytesWritable": Writable(
        _decode_bytes, lambda data: len(data).to_bytes(4) + _encode_raw(data)
    ),
    "ByteWritable": _fixed("b"),
    "ShortWritable": _fixed("h"),
    "IntWritable": _fixed("i"),
    "LongWritable": _fixed("q"),
    "VIntWritable": Writable(_decode_vlong, lambda number: encode_vlong(number, 32)),
    "VLongWritable": Writable(_decode_vlong, encode_vlong),
    "FloatWritable": _fixed("f", exact=False),
    "DoubleWritable": _fixed("d"),
    "BooleanWritable": _fixed("?"),
    "NullWritable": Writable(
        lambda data: _sized(0, data) or None, lambda value: _encode_raw(value is None and b"")
    ),
}
WRITABLE_NAMES = tuple(_KNOWN)

_BY_TYPE: dict[Any, str] = {
    str: "Text",
    bytes | bytearray: "BytesWritable",
    bool: "BooleanWritable",
    Integral: "LongWritable",
    Real: "DoubleWritable",
    type(None): "NullWritable",
}


def writable(java_class: str) -> Writable:
    """A class that we do not know is passed through as its serialized bytes."""
    return _KNOWN.get(java_class.removeprefix(PACKAGE), _RAW)


def class_for(value: Any) -> str | None:
    return next((PACKAGE + n for kind, n in _BY_TYPE.items() if isinstance(value, kind)), None)
