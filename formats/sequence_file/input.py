"""Reads Hadoop's SequenceFiles."""

import io
import struct
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

from mr_dask.core.context import TaskContext, attempt_of
from mr_dask.formats.common.container import MARKER_SIZE, Container, open_container
from mr_dask.formats.sequence_file.writables import (
    CODEC_CLASSES,
    MAGIC,
    MISFITS,
    PACKAGE,
    SYNC_ESCAPE,
    read_vlong,
    writable,
)
from mr_dask.protocol.file_input import FileInputFormat
from mr_dask.protocol.file_split import FileSplit
from mr_dask.storage.codecs.compression import decompress
from mr_dask.storage.codecs.decoders import DecodeError

_CODECS = {java_class: codec for codec, java_class in CODEC_CLASSES.items()}
_CODECS[PACKAGE + "compress.DeflateCodec"] = "deflate"
_LENGTHS = struct.Struct(">ii")


@dataclass(frozen=True)
class _Header:
    key_class: str
    value_class: str
    codec: str | None
    has_blocks: bool
    sync: bytes


class SequenceFileInputFormat(FileInputFormat[Any, Any]):
    """Each record's key and value as Python values. Other Writables come as serialized bytes."""

    _starts_anywhere = True

    def create_record_reader(
        self, split: FileSplit, context: TaskContext
    ) -> Iterator[tuple[Any, Any]]:
        with open_container(split, "a SequenceFile", attempt_of(context)) as file:
            attempt_of(context).record_position = lambda: file.section
            if (header := _read_header(file)) is None:
                return
            if not (file.owns(file.offset) or file.find(header.sync, file.offset)):
                return
            decode_key = writable(header.key_class).decode
            decode_value = writable(header.value_class).decode
            read = _read_blocks if header.has_blocks else _read_records
            for key, value in read(file, header):
                try:
                    pair = decode_key(key), decode_value(value)
                except MISFITS:
                    context.bad_record(
                        f"a record is not ({header.key_class}, {header.value_class}).\n"
                        "Get an intact copy, or skip it with max_bad_records (--max-bad-records).",
                        offset=file.place,
                    )
                else:
                    yield pair


def _read_header(file: Container) -> _Header | None:
    def read_text() -> str:
        return file.read(read_vlong(file.read)).decode(errors="replace")

    if not (magic := file.begin(len(MAGIC))):
        return None
    if magic != MAGIC:
        raise DecodeError(f"it begins with {magic!r}, and version 6 begins with {MAGIC!r}")
    key_class, value_class = read_text(), read_text()
    is_compressed, has_blocks = file.read(2)
    codec = None
    if is_compressed and (codec := _CODECS.get(name := read_text())) is None:
        raise DecodeError(f"there is no codec for {name[:100]!r}")
    for _ in range(2 * int.from_bytes(file.read(4))):
        read_text()  # The metadata.
    sync = SYNC_ESCAPE + file.read(MARKER_SIZE)
    return _Header(key_class, value_class, codec, bool(has_blocks), sync)


def _read_records(file: Container, header: _Header) -> Iterator[tuple[bytes, bytes]]:
    while start := file.begin(_LENGTHS.size):
        length, key_length = _LENGTHS.unpack(start)
        if length == -1:
            file.expect(header.sync, start)
            file.section = file.place
            if not file.owns(file.place):
                return
        elif 0 <= key_length <= length:
            record = file.read(length)
            value = record[key_length:]
            yield record[:key_length], _expand(file, header, value) if header.codec else value
        else:
            raise DecodeError("a record's lengths are impossible")


def _read_blocks(file: Container, header: _Header) -> Iterator[tuple[bytes, bytes]]:
    while start := file.begin(1):
        file.expect(header.sync, start)
        file.section = file.place
        if not file.owns(file.place):
            return
        count = read_vlong(file.read)
        key_lengths, keys, value_lengths, values = (
            _expand(file, header, file.read(read_vlong(file.read))) for _ in range(4)
        )
        yield from zip(
            _cut(keys, key_lengths, count), _cut(values, value_lengths, count), strict=True
        )


def _expand(file: Container, header: _Header, data: bytes) -> bytes:
    return decompress(data, header.codec, file.limit) if header.codec else data


def _cut(data: bytes, encoded_lengths: bytes, count: int) -> Iterator[bytes]:
    # A length under 128 is its own encoding.
    lengths: Sequence[int] = encoded_lengths
    if not encoded_lengths.isascii():
        read = io.BytesIO(encoded_lengths).read
        try:
            lengths = array("Q", (read_vlong(read) for _ in range(count)))
        except MISFITS:
            lengths = ()
    if len(lengths) != count or sum(lengths) != len(data):
        raise DecodeError("a block's lengths do not add up")
    return (data[start:end] for start, end in pairwise(accumulate(lengths, initial=0)))
