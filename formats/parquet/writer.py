"""Writes Parquet parts whose schema is known only after the last row."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, BinaryIO

import cloudpickle
import pyarrow
import pyarrow.parquet

from mr_dask.core.attempt import Attempt
from mr_dask.core.errors import OutputError
from mr_dask.core.showing import brief
from mr_dask.core.sizes import MIB
from mr_dask.formats.common.arrow import MISFITS, conform, table_of
from mr_dask.formats.common.rows import pair_to_row
from mr_dask.protocol.commit.committer import Rewrite
from mr_dask.protocol.output import RecordWriter
from mr_dask.protocol.routing import PartitionBy
from mr_dask.storage.scratch import Spool

_MAX_CHUNK_BYTES = MIB
_MAX_ROW_GROUP_BYTES = 64 * MIB
# Some readers refuse a file that has no column.
_NO_ROWS = pyarrow.schema({"key": pyarrow.null(), "value": pyarrow.null()})


class PartWriter(RecordWriter[Any, Any]):
    """Sets rows aside as Arrow tables, since a later row may add a column or widen one.

    Attributes:
        schema: That of the rows so far, or None.
    """

    def __init__(
        self,
        stream: BinaryIO,
        schema: pyarrow.Schema | None,
        codec: str | None,
        partition_by: PartitionBy | None,
        attempt: Attempt,
    ) -> None:
        self._stream = stream
        self._codec = codec
        self._partition_by = partition_by
        self._given_schema = self.schema = _without(schema, partition_by)
        self._budget, self._classes = attempt.memory_budget, attempt.classes
        # Pickled, a row has a known size and is safe from a mapper that reuses its objects.
        self._rows: list[bytes] = []
        self._loads: Callable[[bytes], Any] = pickle.loads
        self._room = self._chunk_bytes = min(self._budget // 32, _MAX_CHUNK_BYTES)
        self._tables = Spool[pyarrow.Table](attempt, self._budget // 4)

    def write(self, key: Any, value: Any) -> None:
        row = pair_to_row(key, value)
        if self._partition_by:
            row = _without_folder_columns(row, key, self._partition_by)
        try:
            pickled = pickle.dumps(row)
        except (pickle.PicklingError, AttributeError):
            pickled, self._loads = cloudpickle.dumps(row), self._classes.loads
        self._rows.append(pickled)
        self._room -= len(pickled)
        if self._room < 0:
            self._set_aside()

    def close(self) -> None:
        with closing(self._tables):
            if self._rows:
                self._set_aside()
            group_bytes = min(self._budget // 4, _MAX_ROW_GROUP_BYTES)
            row_groups = _joined(self._tables, self.schema, group_bytes)
            _write(row_groups, self._stream, self.schema or _NO_ROWS, self._codec)

    def _set_aside(self) -> None:
        rows, self._rows, self._room = self._rows, [], self._chunk_bytes
        with _explaining_misfits():
            table = table_of(list(map(self._loads, rows)), self._given_schema)
            if not table.num_columns:
                raise ValueError("they have no columns")
            self.schema = _widest([self.schema, table.schema])
        self._tables.add(table)


def rewrites_to_one_schema(
    schemas: Sequence[pyarrow.Schema | None], codec: str | None
) -> dict[int, Rewrite]:
    with _explaining_misfits():
        shared = _widest(schemas)
    rewrite = partial(_rewrite, shared, codec)
    return {index: rewrite for index, schema in enumerate(schemas) if schema != shared}


def _rewrite(schema: pyarrow.Schema, codec: str | None, old: BinaryIO, new: BinaryIO) -> None:
    part = pyarrow.parquet.ParquetFile(old)
    groups = (part.read_row_group(n, use_threads=False) for n in range(part.num_row_groups))
    _write((conform(group, schema) for group in groups), new, schema, codec)


def _write(
    row_groups: Iterable[pyarrow.Table], stream: BinaryIO, schema: pyarrow.Schema, codec: str | None
) -> None:
    with (
        _explaining_misfits(),
        pyarrow.parquet.ParquetWriter(
            stream, schema, compression=codec or "none", write_page_checksum=True
        ) as writer,
    ):
        for row_group in row_groups:
            writer.write_table(row_group)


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


def _widest(schemas: Sequence[pyarrow.Schema | None]) -> pyarrow.Schema | None:
    known = [schema for schema in schemas if schema is not None]
    if all(schema == known[0] for schema in known):
        return next(iter(known), None)
    return pyarrow.unify_schemas(known, promote_options="permissive")


def _folder_columns(partition_by: PartitionBy | None) -> tuple[str, ...]:
    return (partition_by,) if isinstance(partition_by, str) else partition_by or ()


def _without(
    schema: pyarrow.Schema | None, partition_by: PartitionBy | None
) -> pyarrow.Schema | None:
    if schema is None:
        return None
    kept = [field for field in schema if field.name not in _folder_columns(partition_by)]
    return pyarrow.schema(kept, schema.metadata)


def _without_folder_columns(
    row: dict[str, Any], key: Any, partition_by: PartitionBy
) -> dict[str, Any]:
    """pyarrow and Hive refuse a column that is both in a folder's name and in its files."""
    fields = (key,) if isinstance(partition_by, str) else key
    row = dict(row)
    for name, field in zip(_folder_columns(partition_by), fields, strict=False):
        if (cell := row.pop(name, field)) is not field and cell != field:
            raise OutputError(
                f"A row whose {name!r} is {brief(cell)} would go to the folder for "
                f"{brief(field)}.\n"
                "Give partition_by (--partition-by) a name that is not a column's."
            )
    return row


@contextmanager
def _explaining_misfits() -> Iterator[None]:
    try:
        yield
    except MISFITS as error:
        raise OutputError(
            f"The rows cannot be written as Parquet: {error}.\n"
            "Yield one type in each column, or give the types with ParquetOutputFormat(schema=...)."
        ) from None
