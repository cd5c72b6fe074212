"""Blocks as they are stored and sent: a size, a checksum, and the block."""

import struct
from collections.abc import Callable, Iterator

from xxhash import xxh3_64_intdigest

HEADER = struct.Struct("<QQ")
# A run of at most this many bytes is read in one call.
_SHORT_RUN = 512


class CorruptBlockError(ValueError):
    """Stored blocks were cut short or altered."""


def header_of(block: bytes) -> bytes:
    return HEADER.pack(len(block), xxh3_64_intdigest(block))


def read_blocks(read: Callable[[int, int], bytes], start: int, end: int) -> Iterator[bytes]:
    """The checked blocks between two offsets of whatever `read(size, offset)` reads."""
    while start < end:
        head = read(end - start if end - start <= _SHORT_RUN else HEADER.size, start)
        if len(head) < HEADER.size:
            raise CorruptBlockError("a block's header is cut short")
        size, checksum = HEADER.unpack_from(head)
        start += HEADER.size
        if size > end - start:
            raise CorruptBlockError("a block is longer than its run")
        block = head[HEADER.size : HEADER.size + size] or read(size, start)
        if len(block) != size or xxh3_64_intdigest(block) != checksum:
            raise CorruptBlockError("a block does not match its checksum")
        start += size
        yield block
