"""Any keys and values, kept unchanged for a later run."""

from typing import Any, BinaryIO

from mr_dask.core.context import TaskContext, attempt_of
from mr_dask.core.errors import UsageError
from mr_dask.core.showing import brief
from mr_dask.core.sizes import KIB, format_size
from mr_dask.formats.pairs.layout import stored_block
from mr_dask.protocol.file_output import FileOutputFormat
from mr_dask.protocol.output import RecordWriter
from mr_dask.protocol.pickled_blocks import PickleBuffer

_BLOCK_BYTES = 128 * KIB


class PairsOutputFormat(FileOutputFormat[Any, Any]):
    """Writes any picklable keys and values, for PairsInputFormat to read."""

    suffix = ".pairs"

    def create_writer(self, stream: BinaryIO, context: TaskContext) -> RecordWriter[Any, Any]:
        return _PairsWriter(stream, attempt_of(context).settings.max_record_size)


class _PairsWriter(RecordWriter[Any, Any]):
    def __init__(self, stream: BinaryIO, limit: int) -> None:
        self._stream = stream
        self._pending = PickleBuffer()
        self._limit = limit
        self._block_bytes = min(_BLOCK_BYTES, self._limit // 4)

    def write(self, key: Any, value: Any) -> None:
        if self._pending.add((key, value)) >= self._block_bytes:
            stored = stored_block(self._pending.take())
            if len(stored) > self._limit:
                raise UsageError(
                    f"The pair with the key {brief(key)} makes a block of over "
                    f"{format_size(self._limit)}, which could not be read back.\n"
                    "Yield smaller values, or raise mr-dask.max-record-size."
                )
            self._stream.write(stored)

    def close(self) -> None:
        self._stream.write(stored_block(self._pending.take()))
