"""Decoding that begins at a block in the middle of a compressed file.

In gzip and bzip2, blocks begin at any bit, and decompressors only at a byte. Each codec has its own
way round that.
"""

import bz2
import lzma
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain

from mr_dask.storage.codecs.compression import decode
from mr_dask.storage.codecs.decoders import (
    PIECE_SIZE,
    DecodeError,
    Source,
    decode_bare_deflate,
    xz_decompressor,
)

_GZIP_TRAILER_SIZE = 8
_BZ2_TRAILER_BITS = 80

# A deflate block that holds no data and is not the last, with its first bit lowest. It declares
# its own Huffman codes only to be one bit short of whole bytes.
_EMPTY_BLOCK = 0x46AFF810000000000081E104
_EMPTY_BLOCK_BITS = 95


@dataclass(frozen=True)
class SeekPoint:
    """Where a block begins.

    Attributes:
        offset: In the plain bytes.
        bit: In the stored file.
        window: For gzip, the 32 KiB before the block, which it may copy from. Kept compressed.
            For xz, the header of this member.
        trailer_bit: For bzip2 and xz, where the blocks of this member end.
        member_end: For xz, the stored offset at which this member ends.
    """

    offset: int
    bit: int
    window: bytes = field(default=b"", repr=False)
    trailer_bit: int = 0
    member_end: int = 0


START = SeekPoint(0, 0)


def decode_from(point: SeekPoint, source: Source, codec: str) -> Iterator[bytes]:
    """The plain bytes from `point` to the end of the file."""
    source.seek(point.bit // 8)
    # A zstd frame is a member of its own.
    if point != START and codec != "zstd":
        finish = {"gzip": _finish_gzip_member, "bz2": _finish_bz2_member, "xz": _finish_xz_member}
        yield from finish[codec](point, source)
        source.has_member()
    yield from decode(source, codec)


def _finish_gzip_member(point: SeekPoint, source: Source) -> Iterator[bytes]:
    """Puts empty blocks in place of the bits before the point.

    Shifting the bits would not do, since a stored block pads to a whole byte of the file.
    """
    spare_bits = point.bit % 8
    bits, length = source.take(1)[0] >> spare_bits, 8 - spare_bits
    while length % 8:
        bits, length = bits << _EMPTY_BLOCK_BITS | _EMPTY_BLOCK, length + _EMPTY_BLOCK_BITS
    source.unread(bits.to_bytes(length // 8, "little"))
    yield from decode_bare_deflate(source, zlib.decompress(point.window))
    source.take(_GZIP_TRAILER_SIZE)


def _finish_bz2_member(point: SeekPoint, source: Source) -> Iterator[bytes]:
    """Shifts the blocks to follow a new header.

    The trailer is held back, since its checksum covers the blocks before the point too.
    """
    decompressor = bz2.BZ2Decompressor()
    decompressor.decompress(b"BZh9")
    yield from _feed(decompressor, _shifted(source, point.bit, point.trailer_bit))
    source.take(_whole_bytes(point.trailer_bit + _BZ2_TRAILER_BITS) - source.offset)


def _finish_xz_member(point: SeekPoint, source: Source) -> Iterator[bytes]:
    """The trailer is held back here too, since it lists the blocks before the point."""
    end = point.trailer_bit // 8
    blocks = iter(lambda: source.take(min(end - source.offset, PIECE_SIZE)), b"")
    yield from _feed(xz_decompressor(source), chain([point.window], blocks))
    source.seek(point.member_end)


def _feed(
    decompressor: bz2.BZ2Decompressor | lzma.LZMADecompressor, stored: Iterable[bytes]
) -> Iterator[bytes]:
    for data in stored:
        try:
            while piece := decompressor.decompress(data, PIECE_SIZE):
                data = b""
                yield piece
        except (OSError, EOFError, lzma.LZMAError) as cause:
            raise DecodeError(str(cause)) from None


def _shifted(source: Source, start_bit: int, end_bit: int) -> Iterator[bytes]:
    remaining = _whole_bytes(end_bit - start_bit)
    while size := min(remaining, PIECE_SIZE):
        data = source.take(size + 1)
        source.unread(data[-1:])
        yield (int.from_bytes(data) << start_bit % 8).to_bytes(size + 2)[1:-1]
        remaining -= size


def _whole_bytes(bits: int) -> int:
    return -(-bits // 8)
