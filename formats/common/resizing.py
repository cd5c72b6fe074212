"""Batches of whatever size a reader gave, as batches of the size that a mapper asks for."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow

from mr_dask.core.attempt import Attempt


@dataclass(frozen=True)
class _Slice:
    """`rows` begin at row `first` of a reader's batch, whose rows `row_offset` places."""

    rows: pyarrow.RecordBatch
    first: int
    row_offset: Callable[[int], int | None] | None


def resized(
    batches: Iterable[pyarrow.RecordBatch], size: int, attempt: Attempt
) -> Iterator[pyarrow.RecordBatch]:
    """A batch is shorter only at the end, or before a column that takes another type."""
    held: list[_Slice] = []
    count, schema = 0, pyarrow.schema([])
    for batch in batches:
        row_offset, first = attempt.row_offset, 0
        if count and not _can_share(schema, batch.schema):
            yield _joined(held, attempt)
            held, count = [], 0
        while first < len(batch):
            held.append(_Slice(rows := batch.slice(first, size - count), first, row_offset))
            schema = _unified([schema, batch.schema]) if count else batch.schema
            first, count = first + len(rows), count + len(rows)
            if count == size:
                yield _joined(held, attempt)
                held, count = [], 0
    if held:
        yield _joined(held, attempt)


def _unified(schemas: Sequence[pyarrow.Schema]) -> pyarrow.Schema:
    return pyarrow.unify_schemas(schemas, promote_options="permissive")


def _can_share(one: pyarrow.Schema, other: pyarrow.Schema) -> bool:
    try:
        return bool(one == other or _unified([one, other]))
    except pyarrow.ArrowException:
        return False


def _joined(slices: Sequence[_Slice], attempt: Attempt) -> pyarrow.RecordBatch:
    def row_offset(row: int) -> int | None:
        for each in slices:
            if row < len(each.rows):
                break
            row -= len(each.rows)
        return each.row_offset(each.first + row) if each.row_offset else None

    attempt.row_offset = row_offset
    if len(slices) == 1:
        return slices[0].rows
    tables = [pyarrow.table(each.rows) for each in slices]
    whole = pyarrow.concat_tables(tables, promote_options="permissive")
    return pyarrow.concat_batches(whole.to_batches())
