"""Pairs as rows of Parquet files."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO

from mr_dask.core.context import TaskContext
from mr_dask.core.errors import UsageError
from mr_dask.protocol.commit import Rewrite
from mr_dask.protocol.file_output import FileOutputFormat
from mr_dask.protocol.output import RecordWriter
from mr_dask.storage.location import PathLike

if TYPE_CHECKING:
    import pyarrow

_CODECS = ("snappy", "gzip", "zstd", "lz4", "brotli")


class ParquetOutputFormat(FileOutputFormat[Any, Any]):
    """Writes each pair as one row: the key's columns, then the value's. All parts share a schema.

    It takes FileOutputFormat's arguments, and:

    Args:
        schema: The columns and their types. By default, the narrowest that hold every row.
        compression: The codec inside the files: snappy, gzip, zstd, lz4, brotli or None.
    """

    suffix = ".parquet"
    _compresses_itself = True

    def __init__(
        self,
        path: PathLike,
        *,
        schema: pyarrow.Schema | None = None,
        compression: str | None = "snappy",
        **options: Any,
    ) -> None:
        super().__init__(path, compression=compression, **options)
        if compression is not None and compression not in _CODECS:
            raise UsageError(
                f"Parquet's compression cannot be {compression!r}.\n"
                f"Give None or one of {', '.join(_CODECS)}."
            )
        if schema is not None:
            import pyarrow

            if not isinstance(schema, pyarrow.Schema) or not schema.names:
                raise UsageError(f"schema cannot be {schema!r}.\nGive a pyarrow.schema([...]).")
        self.schema = schema

    def create_writer(self, stream: BinaryIO, context: TaskContext) -> RecordWriter[Any, Any]:
        from mr_dask.formats._parquet_writer import PartWriter

        return PartWriter(stream, self.schema, self.compression, self.partition_by)

    def _summarize(self, writer: Any) -> pyarrow.Schema | None:
        return writer.schema

    def _reconcile(self, summaries: Sequence[pyarrow.Schema | None]) -> Mapping[int, Rewrite]:
        from mr_dask.formats._parquet_writer import rewrites_to_one_schema

        return rewrites_to_one_schema(summaries, self.compression)
