"""Turns compressed bytes into plain ones, a bounded piece at a time."""

import bz2
import lzma
import sys
from collections.abc import Callable, Iterable, Iterator
from enum import IntFlag
from typing import Any, BinaryIO, TypeAlias

from mr_dask.core.sizes import KIB, MIB, format_size

# Small enough that a piece is still in the processor's cache when it is copied out.
PIECE_SIZE = 256 * KIB
# What the strongest presets of xz and zstd need, however low the record limit is set.
_STANDARD_WINDOW = 128 * MIB

_GZIP_MAGIC = b"\x1f\x8b\x08"
_SNAPPY_MAGIC = b"\xff\x06\x00\x00sNaPpY"
_LZ4_MAGIC = b"\x04\x22\x4d\x18"
_SKIPPABLE_FRAME_MAGIC = b"\x2a\x4d\x18"


class _GzipFlag(IntFlag):
    HEADER_CRC = 2
    EXTRA = 4
    NAME = 8
    COMMENT = 16


class DecodeError(Exception):
    """Says what is wrong with some bytes. Whoever catches it knows where they came from."""


class Source:
    """Compressed bytes, with a count of those used and a limit on what they may ask for."""

    def __init__(self, stream: BinaryIO, limit: int, offset: int = 0) -> None:
        self.offset = offset
        self.limit = max(limit, MIB)
        self._stream = stream
        self._returned = b""

    def read(self, size: int = 64 * KIB) -> bytes:
        """Up to `size` bytes; none only at the end."""
        if self._returned:
            data, self._returned = self._returned[:size], self._returned[size:]
        else:
            data = self._stream.read(size)
        self.offset += len(data)
        return data

    def seek(self, offset: int) -> None:
        self.offset, self._returned = self._stream.seek(offset), b""

    def unread(self, data: bytes) -> None:
        self._returned = data + self._returned
        self.offset -= len(data)

    def peek(self, size: int) -> bytes:
        data = self._fill(size)
        self.unread(data)
        return data

    def take(self, size: int) -> bytes:
        if size > self.limit:
            raise DecodeError(
                f"a block claims {format_size(size)}, which is over mr-dask.max-record-size"
            )
        if len(data := self._fill(size)) < size:
            raise DecodeError("it is cut off")
        return data

    def skip_past(self, byte: bytes) -> None:
        found = rest = b""
        while not found:
            _, found, rest = (self.read() or self.take(1)).partition(byte)
        self.unread(rest)

    def has_member(self) -> bool:
        """Skip the zeros that tapes and xz pad with, and tell whether anything follows."""
        while data := self.read():
            if rest := data.lstrip(b"\0"):
                self.unread(rest)
                return True
        return False

    def _fill(self, size: int) -> bytes:
        parts = []
        while size and (part := self.read(size)):
            parts.append(part)
            size -= len(part)
        return b"".join(parts)


Decoder: TypeAlias = Callable[[Source], Iterator[bytes]]


def decode_member(source: Source, decompressor: Any, error: type[Exception]) -> Iterator[bytes]:
    """Drive an object like `bz2.BZ2Decompressor` to the end of its stream."""
    while not decompressor.eof:
        starved = decompressor.needs_input
        data = source.read() if starved else b""
        try:
            piece = decompressor.decompress(data, PIECE_SIZE)
        except error as cause:
            raise DecodeError(str(cause)) from None
        if piece:
            yield piece
        elif starved and not data and not decompressor.eof:
            raise DecodeError("it is cut off")
    source.unread(decompressor.unused_data or b"")


def join_within(pieces: Iterable[bytes], limit: int) -> bytes:
    plain = bytearray()
    for piece in pieces:
        if len(plain) + len(piece) > limit:
            raise DecodeError("it expands to more than mr-dask.max-record-size")
        plain += piece
    return bytes(plain)


def _members(
    source: Source, create: Callable[[], Any], error: type[Exception]
) -> Iterator[Iterator[bytes]]:
    """Each must be used up before the next is asked for."""
    more = bool(source.peek(1))
    while more:
        yield decode_member(source, create(), error)
        more = source.has_member()


def _decode_members(
    source: Source, create: Callable[[], Any], error: type[Exception]
) -> Iterator[bytes]:
    for member in _members(source, create, error):
        yield from member


def _import_isal() -> Any:
    from isal import igzip_lib

    return igzip_lib


def decode_gzip(source: Source) -> Iterator[bytes]:
    igzip_lib = _import_isal()

    def create() -> Any:
        # ISA-L misreads a header whose optional fields arrive in two pieces.
        _skip_gzip_header(source)
        return igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP_NO_HDR_VER)

    return _decode_members(source, create, igzip_lib.IsalError)


def _skip_gzip_header(source: Source) -> None:
    """RFC 1952, section 2.3."""
    if not _GZIP_MAGIC.startswith(source.peek(len(_GZIP_MAGIC))):
        raise DecodeError("a gzip header should come next")
    flags = _GzipFlag(source.take(10)[3])
    if _GzipFlag.EXTRA in flags:
        source.take(int.from_bytes(source.take(2), "little"))
    for _ in flags & (_GzipFlag.NAME | _GzipFlag.COMMENT):
        source.skip_past(b"\0")
    if _GzipFlag.HEADER_CRC in flags:
        source.take(2)


def decode_deflate(source: Source) -> Iterator[bytes]:
    """With zlib's wrapper, as Hadoop's DefaultCodec writes it."""
    igzip_lib = _import_isal()
    return _decode_members(
        source, lambda: igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_ZLIB), igzip_lib.IsalError
    )


def decode_bare_deflate(source: Source, window: bytes = b"") -> Iterator[bytes]:
    """One stream with no wrapper. It may refer back to `window`."""
    igzip_lib = _import_isal()
    decompressor = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_DEFLATE, zdict=window)
    return decode_member(source, decompressor, igzip_lib.IsalError)


def decode_bz2(source: Source) -> Iterator[bytes]:
    return _decode_members(source, bz2.BZ2Decompressor, OSError)


def xz_decompressor(source: Source) -> lzma.LZMADecompressor:
    return lzma.LZMADecompressor(memlimit=max(source.limit, _STANDARD_WINDOW))


def decode_xz(source: Source) -> Iterator[bytes]:
    return _decode_members(source, lambda: xz_decompressor(source), lzma.LZMAError)


def import_zstd() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd


def decode_zstd(source: Source) -> Iterator[bytes]:
    for frame in zstd_frames(source):
        yield from frame


def zstd_frames(source: Source) -> Iterator[Iterator[bytes]]:
    zstd = import_zstd()
    parameter = zstd.DecompressionParameter.window_log_max
    window_log = max(source.limit, _STANDARD_WINDOW).bit_length() - 1
    options = {parameter: min(window_log, parameter.bounds()[1])}
    return _members(source, lambda: zstd.ZstdDecompressor(options=options), zstd.ZstdError)


def decode_lz4(source: Source) -> Iterator[bytes]:
    """Either LZ4's own frames or Hadoop's blocks, which share a suffix."""
    import lz4.frame

    start = source.peek(4)
    if start == _LZ4_MAGIC or start[1:] == _SKIPPABLE_FRAME_MAGIC:
        return _decode_members(source, lz4.frame.LZ4FrameDecompressor, RuntimeError)
    return _decode_hadoop_blocks(source, _expand_lz4)


def decode_snappy(source: Source) -> Iterator[bytes]:
    """Either Snappy's own frames or Hadoop's blocks, which share a suffix."""
    if source.peek(len(_SNAPPY_MAGIC)) == _SNAPPY_MAGIC:
        return _decode_snappy_frames(source)
    return _decode_hadoop_blocks(source, expand_snappy)


def _decode_snappy_frames(source: Source) -> Iterator[bytes]:
    import cramjam

    # The library has no incremental reader, but any one frame is a stream of its own.
    while source.peek(1):
        header = source.take(4)
        frame = header + source.take(int.from_bytes(header[1:], "little"))
        try:
            yield bytes(cramjam.snappy.decompress(_SNAPPY_MAGIC + frame))
        except cramjam.DecompressionError as cause:
            raise DecodeError(str(cause)) from None


def _decode_hadoop_blocks(source: Source, expand: Callable[[bytes, int], bytes]) -> Iterator[bytes]:
    """A block is its plain length, then chunks that each follow their own stored length."""
    while source.peek(1):
        missing = int.from_bytes(source.take(4))
        while missing:
            chunk = source.take(int.from_bytes(source.take(4)))
            piece = expand(chunk, min(missing, source.limit))
            missing -= len(piece)
            yield piece


def expand_snappy(chunk: bytes, at_most: int) -> bytes:
    """One unframed Snappy chunk."""
    import cramjam

    try:
        if (size := cramjam.snappy.decompress_raw_len(chunk)) > at_most:
            raise DecodeError(
                f"a chunk claims {format_size(size)}, "
                "which is more than its block or mr-dask.max-record-size allows"
            )
        return bytes(cramjam.snappy.decompress_raw(chunk))
    except cramjam.DecompressionError as cause:
        raise DecodeError(str(cause)) from None


def _expand_lz4(chunk: bytes, at_most: int) -> bytes:
    import lz4.block

    # A chunk does not say how long it is, but LZ4 cannot expand more than 255 times.
    room = min(at_most, 255 * len(chunk), (1 << 31) - 1)
    try:
        return bytes(lz4.block.decompress(chunk, uncompressed_size=room))
    except lz4.block.LZ4BlockError:
        raise DecodeError("a chunk is corrupt, or larger than mr-dask.max-record-size") from None
