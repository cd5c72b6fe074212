"""Any keys and values, kept unchanged between runs. docs/output.md gives the layout."""

import reprlib
from collections.abc import Iterator
from typing import Any, BinaryIO

from xxhash import xxh3_64_digest

from mr_dask.core.attempt import current_attempt
from mr_dask.core.context import TaskContext
from mr_dask.core.errors import InputError, UsageError, describe_place
from mr_dask.core.sizes import KIB, format_size
from mr_dask.protocol.file_input import FileInputFormat
from mr_dask.protocol.file_output import FileOutputFormat
from mr_dask.protocol.file_split import FileSplit
from mr_dask.protocol.output import RecordWriter
from mr_dask.protocol.pickled_blocks import PickleBuffer, unpickle_block

_MAGIC = b"mr-dask pairs "
_HEADER = _MAGIC + b"1\n"
_CHECKSUM_BYTES = 8
_BLOCK_BYTES = 128 * KIB
# The marker is escaped inside a block, so a split finds its first block with no guessing. A random
# marker would serve too, but equal runs would then write different files.
_MARKER = bytes.fromhex("f7a1c39e5bd28c")
_END_OF_BLOCK = _MARKER + b"\x00"
_ESCAPED_MARKER = _MARKER + b"\x01"


class PairsOutputFormat(FileOutputFormat[Any, Any]):
    """Writes any picklable keys and values, for PairsInputFormat to read."""

    suffix = ".pairs"

    def create_writer(self, stream: BinaryIO, context: TaskContext) -> RecordWriter[Any, Any]:
        return _PairsWriter(stream)


class PairsInputFormat(FileInputFormat[Any, Any]):
    """Reads what PairsOutputFormat wrote. Loading a pickle can run code: read only your own."""

    def create_record_reader(
        self, split: FileSplit, context: TaskContext
    ) -> Iterator[tuple[Any, Any]]:
        for offset, stored in split.records(_END_OF_BLOCK):
            place = describe_place(split.path, offset)
            block = _checked_block(stored, place)
            try:
                yield from unpickle_block(block)
            except (ImportError, AttributeError) as error:
                raise InputError(
                    f"{place}: a pair cannot be unpickled ({error}).\n"
                    "Make the modules that define its classes importable."
                ) from error


class _PairsWriter(RecordWriter[Any, Any]):
    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._pending = PickleBuffer()
        self._limit = current_attempt().settings.max_record_size
        self._block_bytes = min(_BLOCK_BYTES, self._limit // 4)

    def write(self, key: Any, value: Any) -> None:
        if self._pending.add((key, value)) >= self._block_bytes:
            stored = _stored_block(self._pending.take())
            if len(stored) > self._limit:
                raise UsageError(
                    f"The pair with the key {reprlib.repr(key)} makes a block of over "
                    f"{format_size(self._limit)}, which could not be read back.\n"
                    "Yield smaller values, or raise mr-dask.max-record-size."
                )
            self._stream.write(stored)

    def close(self) -> None:
        self._stream.write(_stored_block(self._pending.take()))


def _stored_block(block: bytes) -> bytes:
    escaped = (xxh3_64_digest(block) + block).replace(_MARKER, _ESCAPED_MARKER)
    return b"".join([_HEADER, escaped, _END_OF_BLOCK])


def _checked_block(stored: bytes, place: str) -> bytes:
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
