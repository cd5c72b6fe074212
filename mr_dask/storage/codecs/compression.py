"""The codecs: their names and suffixes, and streams that read and write them."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO

from mr_dask.core.attempt import Attempt
from mr_dask.core.errors import InputError, UsageError, describe_place
from mr_dask.storage.codecs import decoders, encoders
from mr_dask.storage.codecs.decoders import PIECE_SIZE, DecodeError, Source, join_within
from mr_dask.storage.codecs.piece_stream import open_pieces


@dataclass(frozen=True)
class _Codec:
    suffix: str
    decode: decoders.Decoder
    create_encoder: Callable[[], encoders.Encoder]


# `lz4` and `snappy` write what files with their suffixes usually hold. All four read both framings.
_CODECS = {
    "gzip": _Codec(".gz", decoders.decode_gzip, encoders.gzip_encoder),
    "bz2": _Codec(".bz2", decoders.decode_bz2, encoders.bz2_encoder),
    "xz": _Codec(".xz", decoders.decode_xz, encoders.xz_encoder),
    "zstd": _Codec(".zst", decoders.decode_zstd, encoders.zstd_encoder),
    "deflate": _Codec(".deflate", decoders.decode_deflate, encoders.deflate_encoder),
    "lz4": _Codec(".lz4", decoders.decode_lz4, encoders.lz4_encoder),
    "lz4-hadoop": _Codec(".lz4", decoders.decode_lz4, encoders.hadoop_lz4_encoder),
    "snappy": _Codec(".snappy", decoders.decode_snappy, encoders.hadoop_snappy_encoder),
    "snappy-framed": _Codec(".sz", decoders.decode_snappy, encoders.framed_snappy_encoder),
}
CODEC_NAMES = tuple(_CODECS)

_BY_SUFFIX = {codec.suffix: name for name, codec in reversed(_CODECS.items())} | {
    ".gzip": "gzip",
    ".bgz": "gzip",
    ".dz": "gzip",
    ".bzip2": "bz2",
    ".lzma": "xz",
    ".zstd": "zstd",
}
# Read as they are, these would give records of noise.
_UNREADABLE_SUFFIXES = {".7z", ".br", ".lz", ".lzo", ".lzo_deflate", ".rar", ".z"}
# Suffixes that only archives have, and the codec around each.
ARCHIVE_CODECS = {".zip": None, ".tgz": "gzip", ".tbz2": "bz2", ".txz": "xz", ".tzst": "zstd"}
READ_AS_ARCHIVE = "Read it with ArchiveInputFormat (--input-format archive)."


def codec_for(path: str, compression: str | None = "infer") -> str | None:
    """The codec that `compression` names, or for "infer" the one that the path's suffix does."""
    if compression != "infer":
        if compression is not None:
            _codec(compression)
        return compression
    # In a chain such as zip://a.txt::b.zip, the first URL names the file.
    name = next((link for link in path.split("::") if "://" in link), path)
    suffix = "." + name.rpartition(".")[2].lower() if "." in name else ""
    if suffix in ARCHIVE_CODECS:
        raise InputError(
            f"{path}: there is no codec for {suffix} files, which are archives.\n{READ_AS_ARCHIVE} "
            "Or pass compression=None (--compression none) to read it as it is."
        )
    if suffix in _UNREADABLE_SUFFIXES:
        raise InputError(
            f"{path}: there is no codec for {suffix} files.\n"
            "Unpack it first, or pass compression=None (--compression none) to read it as it is."
        )
    return _BY_SUFFIX.get(suffix)


def suffix_of(codec: str | None) -> str:
    return "" if codec is None else _codec(codec).suffix


def decompressing(stream: BinaryIO, codec: str, path: str, attempt: Attempt) -> BinaryIO:
    """The plain bytes of `stream`, which is closed with it. Seeking back decodes afresh."""
    source = Source(stream, attempt.settings.max_record_size)

    def from_the_start() -> Iterator[bytes]:
        if source.offset:
            source.seek(0)
        with explaining(source, codec, path):
            yield from decode(source, codec)

    return open_pieces(lambda offset: (0, from_the_start()), stream, attempt)


def decode(source: Source, codec: str) -> Iterator[bytes]:
    return _codec(codec).decode(source)


@contextmanager
def explaining(source: Source, codec: str, path: str) -> Iterator[None]:
    """Turn a decoder's complaint into an error that says where it was reading."""
    try:
        yield
    except DecodeError as error:
        raise InputError(
            f"{describe_place(path, source.offset)}: "
            f"the {codec} data up to here cannot be read: {error}.\n"
            f"Get an intact copy. If the file is not {codec}, name its codec with `compression` "
            "(--compression), or pass None."
        ) from None


def decompress(data: bytes, codec: str, limit: int) -> bytes:
    """One block of a container file. Raises DecodeError rather than expand past `limit`."""
    return join_within(decode(Source(io.BytesIO(data), limit), codec), limit)


def compress(data: bytes, codec: str) -> bytes:
    encoder = _codec(codec).create_encoder()
    return encoder.compress(data) + encoder.flush()


def compressing(stream: BinaryIO, codec: str) -> BinaryIO:
    """A file that compresses into `stream`. Closing it ends the data and leaves `stream` open."""
    create = _codec(codec).create_encoder
    encoder = encoders.InFrames(create) if codec == "zstd" else create()
    return io.BufferedWriter(_Compressing(stream, encoder), PIECE_SIZE)


class _Compressing(io.RawIOBase):
    def __init__(self, stream: BinaryIO, encoder: encoders.Encoder) -> None:
        self._stream = stream
        self._encoder = encoder
        self._position = 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def write(self, data: Any) -> int:
        self._stream.write(self._encoder.compress(data))
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._stream.write(self._encoder.flush())


def _codec(name: str) -> _Codec:
    if name not in CODEC_NAMES:
        raise UsageError(
            f"compression cannot be {name!r}.\nGive None or one of {', '.join(CODEC_NAMES)}."
        )
    return _CODECS[name]
