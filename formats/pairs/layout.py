"""How a pairs file frames its blocks. docs/output.md gives the layout."""

from xxhash import xxh3_64_digest

from mr_dask.core.errors import InputError

_MAGIC = b"mr-dask pairs "
_HEADER = _MAGIC + b"1\n"
_CHECKSUM_BYTES = 8
# The marker is escaped inside a block, so a split finds its first block with no guessing. A random
# marker would serve too, but equal runs would then write different files.
_MARKER = bytes.fromhex("f7a1c39e5bd28c")
END_OF_BLOCK = _MARKER + b"\x00"
_ESCAPED_MARKER = _MARKER + b"\x01"


def stored_block(block: bytes) -> bytes:
    escaped = (xxh3_64_digest(block) + block).replace(_MARKER, _ESCAPED_MARKER)
    return b"".join([_HEADER, escaped, END_OF_BLOCK])


def checked_block(stored: bytes, place: str) -> bytes:
    if not stored.startswith(_MAGIC):
        raise InputError(
            f"{place}: this is not a pairs file, or it is damaged.\n"
            "Read only what PairsOutputFormat wrote."
        )
    if len(stored) >= len(_HEADER) and not stored.startswith(_HEADER):
        raise InputError(f"{place}: this pairs file is of another version.\nUpgrade mr_dask.")
    contents = stored[len(_HEADER) :].replace(_ESCAPED_MARKER, _MARKER)
    checksum, block = contents[:_CHECKSUM_BYTES], contents[_CHECKSUM_BYTES:]
    if xxh3_64_digest(block) != checksum:
        raise InputError(f"{place}: this block is cut off or damaged.\nGet an intact copy.")
    return block
