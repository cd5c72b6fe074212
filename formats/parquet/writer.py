"""Writes Parquet parts whose schema is known only after the last row."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, BinaryIO

import pyarrow
import pyarrow.parquet

from mr_dask.core.attempt import Attempt
from mr_dask.core.errors import OutputError
from mr_dask.core.plain import plain
from mr_dask.core.showing import brief
from mr_dask.core.sizes import MIB
from mr_dask.formats.common.arrow import MISFITS, arrow_type, conform, inferred_table, typed_table
from mr_dask.formats.common.arrow_types import as_schema
from mr_dask.formats.common.row_buffer import RowBuffer
from mr_dask.formats.common.rows import pair_to_row
from mr_dask.formats.common.shapes import NULL, ColumnError, Shape, widest, widest_of
from mr_dask.formats.parquet.hive import PLACEHOLDER, folder_metadata, folder_type
from mr_dask.protocol.commit.committer import Rewrite
from mr_dask.protocol.output import RecordWriter
from mr_dask.protocol.routing import PartitionBy, folder_fields, folder_names
from mr_dask.storage.scratch import Spool

_MAX_ROW_GROUP_BYTES = 64 * MIB
# Some readers refuse a file that has no column.
_NO_ROWS = pyarrow.schema({"key": pyarrow.null(), "value": pyarrow.null()})


@dataclass
class Contents:
    """What decides the schema of some rows.

    Attributes:
        shape: Theirs, unless the user gave a schema.
        folder_types: Each column that folders hold, with each type that its values had.
    """

    shape: Shape = NULL
    folder_types: set[tuple[str, str | None]] = field(default_factory=set)


class PartFormat:
    """How the parts of one output are stored."""

    def __init__(
        self, schema: pyarrow.Schema | None, codec: str | None, partition_by: PartitionBy | None
    ) -> None:
        self.codec = codec
        self.partition_by = partition_by
        self.folders = folder_names(partition_by) if partition_by else ()
        self.given_schema = schema and pyarrow.schema(
            [field for field in schema if field.name not in self.folders], schema.metadata
        )

    def schema_for(self, contents: Contents) -> pyarrow.Schema:
        if (schema := self.given_schema) is None:
            if contents.shape == NULL:  # It may have come from another process.
                return _NO_ROWS
            schema = as_schema(arrow_type(_with_placeholders(contents.shape)))
        if not schema:
            schema = schema.append(pyarrow.field(PLACEHOLDER, pyarrow.null()))
        if not self.folders:
            return schema
        metadata = folder_metadata(contents.folder_types)
        return schema.with_metadata((schema.metadata or {}) | metadata)

    def rewrites(self, parts: Sequence[Contents]) -> dict[int, Rewrite]:
        """For each part that has not got the schema of all the rows."""
        with _explaining_misfits():
            shape = widest_of(part.shape for part in parts)
            if shape.children or not self.folders:
                _refuse_empty_dicts(shape)
        folder_types = {found for part in parts for found in part.folder_types}
        shared = self.schema_for(Contents(shape, folder_types))
        return {
            index: partial(self._rewrite, shared)
            for index, part in enumerate(parts)
            if not self.schema_for(part).equals(shared, check_metadata=True)
        }

    def write(
        self, row_groups: Iterable[pyarrow.Table], stream: BinaryIO, schema: pyarrow.Schema
    ) -> None:
        with (
            _explaining_misfits(),
            pyarrow.parquet.ParquetWriter(
                stream, schema, compression=self.codec or "none", write_page_checksum=True
            ) as writer,
        ):
            for row_group in row_groups:
                writer.write_table(row_group)

    def _rewrite(self, schema: pyarrow.Schema, old: BinaryIO, new: BinaryIO) -> None:
        part = pyarrow.parquet.ParquetFile(old)
        groups = (part.read_row_group(n, use_threads=False) for n in range(part.num_row_groups))
        self.write((conform(group, schema) for group in groups), new, schema)


class PartWriter(RecordWriter[Any, Any]):
    """Sets rows aside as Arrow tables, since a later row may add a column or widen one."""

    def __init__(self, stream: BinaryIO, format: PartFormat, attempt: Attempt) -> None:
        self.contents = Contents()
        self._last_types: list[type] = []
        self._stream = stream
        self._format = format
        self._budget = attempt.memory_budget
        self._rows = RowBuffer(self._budget)
        self._tables = Spool[pyarrow.Table](attempt, self._budget // 4)

    def write(self, key: Any, value: Any) -> None:
        row = pair_to_row(key, value)
        if partition_by := self._format.partition_by:
            row = self._without_folder_columns(row, folder_fields(key, value, partition_by))
        if self._rows.add(row):
            self._set_aside()

    def close(self) -> None:
        with closing(self._tables):
            if self._rows:
                self._set_aside()
            schema = self._format.schema_for(self.contents)
            group_bytes = min(self._budget // 4, _MAX_ROW_GROUP_BYTES)
            self._format.write(_joined(self._tables, schema, group_bytes), self._stream, schema)

    def _set_aside(self) -> None:
        rows = self._rows.take().rows()
        with _explaining_misfits():
            if self._format.given_schema is not None:
                table = typed_table(rows, self._format.given_schema)
            else:
                table, shape = inferred_table(rows)
                self.contents.shape = widest(self.contents.shape, shape)
        # Pickled, a table with no columns forgets how many rows it has.
        self._tables.add(
            table if table.schema else pyarrow.table({PLACEHOLDER: [None] * len(rows)})
        )

    def _without_folder_columns(self, row: dict[str, Any], fields: Sequence[Any]) -> dict[str, Any]:
        """pyarrow and Hive refuse a column that is both in a folder's name and in its files."""
        row = dict(row)
        for name, value in zip(self._format.folders, fields, strict=False):
            if (cell := row.pop(name, value)) is not value and plain(cell) != plain(value):
                raise OutputError(
                    f"A row whose {name!r} is {brief(cell)} would go to the folder for "
                    f"{brief(value)}.\nYield None as the key to partition by the column, "
                    "or give partition_by (--partition-by) a name that is not a column's."
                )
        # A part is one folder's, so its keys differ at most in type, as 7 and "7" do.
        if (seen := list(map(type, fields))) != self._last_types:
            self._last_types = seen
            self.contents.folder_types.update(
                zip(self._format.folders, map(folder_type, fields), strict=True)
            )
        return row


def _with_placeholders(shape: Shape) -> Shape:
    """Parquet has no struct without a field, and the fields may be in another part."""
    children = {name: _with_placeholders(child) for name, child in shape.children.items()}
    if shape.kind == "dict" and not children:
        children = {PLACEHOLDER: NULL}
    return replace(shape, children=children) if children else shape


def _refuse_empty_dicts(rows: Shape) -> None:
    if rows.kind and not rows.children:
        raise ValueError("they have no columns")
    for name, column in rows.children.items():
        if any(part.kind == "dict" and not part.children for part in column.walk()):
            raise ColumnError(name, "Parquet has no type for a dict that is always empty")


def _joined(
    tables: Iterable[pyarrow.Table], schema: pyarrow.Schema, group_bytes: int
) -> Iterator[pyarrow.Table]:
    group, size = [], 0
    for table in tables:
        group.append(conform(table, schema))
        size += group[-1].nbytes
        if size >= group_bytes:
            yield pyarrow.concat_tables(group)
            group, size = [], 0
    if group:
        yield pyarrow.concat_tables(group)


@contextmanager
def _explaining_misfits() -> Iterator[None]:
    try:
        yield
    except MISFITS as error:
        raise OutputError(
            f"The rows cannot be written as Parquet: {error}.\n"
            "Yield one type in each column, or give the types with ParquetOutputFormat(schema=...)."
        ) from None
