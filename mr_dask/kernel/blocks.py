"""Blocks as they are stored and sent: a size, a checksum, and the block."""

import struct
from collections.abc import Callable, Iterator

from xxhash import xxh3_64_intdigest

HEADER = struct.Struct("<QQ")


class CorruptBlockError(ValueError):
    """Stored blocks were cut short or altered."""


def header_of(block: bytes) -> bytes:
    return HEADER.pack(len(block), xxh3_64_intdigest(block))


def read_blocks(read: Callable[[int, int], bytes], start: int, end: int) -> Iterator[bytes]:
    """The checked blocks between two offsets of whatever `read(offset, size)` reads."""
    while start < end:
        header = read(start, HEADER.size)
        if len(header) != HEADER.size:
            raise CorruptBlockError("a block's header is cut short")
        size, checksum = HEADER.unpack(header)
        start += HEADER.size
        if size > end - start:
            raise CorruptBlockError("a block is longer than its run")
        block = read(start, size)
        if len(block) != size or xxh3_64_intdigest(block) != checksum:
            raise CorruptBlockError("a block does not match its checksum")
        start += size
        yield block
