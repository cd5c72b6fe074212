"""Pairs as rows of Parquet files."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO, Unpack

from mr_dask.core.context import TaskContext, attempt_of
from mr_dask.core.errors import UsageError
from mr_dask.protocol.commit.committer import Rewrite
from mr_dask.protocol.file_output import FileOutputFormat, FileOutputOptions
from mr_dask.protocol.output import RecordWriter
from mr_dask.storage.location import PathLike

if TYPE_CHECKING:
    import pyarrow

    from mr_dask.formats.parquet.writer import Contents, PartFormat


class ParquetOutputFormat(FileOutputFormat[Any, Any]):
    """Writes each pair as one row: the key's columns, then the value's. All parts share a schema.

    It takes FileOutputFormat's arguments, and:

    Args:
        schema: The columns and their types. By default, the narrowest that hold every row.
        compression: Inside the files: snappy (the default), gzip, zstd, lz4, brotli or None.
    """

    suffix = ".parquet"
    _inner_codecs = ("snappy", "gzip", "zstd", "lz4", "brotli")

    def __init__(
        self,
        path: PathLike,
        *,
        schema: pyarrow.Schema | None = None,
        **options: Unpack[FileOutputOptions],
    ) -> None:
        defaults: FileOutputOptions = {"compression": "snappy"}
        super().__init__(path, **(defaults | options))
        if schema is not None:
            import pyarrow

            if not isinstance(schema, pyarrow.Schema) or not schema.names:
                raise UsageError(f"schema cannot be {schema!r}.\nGive a pyarrow.schema([...]).")
        self.schema = schema

    def create_writer(self, stream: BinaryIO, context: TaskContext) -> RecordWriter[Any, Any]:
        from mr_dask.formats.parquet.writer import PartWriter

        return PartWriter(stream, self._part_format(), attempt_of(context))

    def _summarize(self, writer: Any) -> Contents:
        contents: Contents = writer.contents
        return contents

    def _reconcile(self, summaries: Sequence[Contents]) -> Mapping[int, Rewrite]:
        return self._part_format().rewrites(summaries)

    def _part_format(self) -> PartFormat:
        from mr_dask.formats.parquet.writer import PartFormat

        return PartFormat(self.schema, self.compression, self.partition_by)
