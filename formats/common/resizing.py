"""Batches of whatever size a reader gave, as batches of the size that a mapper asks for."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow

from mr_dask.core.context import TaskContext, attempt_of


@dataclass(frozen=True)
class _Slice:
    """`rows` begin at row `first` of a reader's batch, whose rows `row_offset` places in `path`."""

    rows: pyarrow.RecordBatch
    first: int
    path: str | None
    row_offset: Callable[[int], int | None] | None


@dataclass(frozen=True)
class RowPlaces:
    """The `row_offset` of a batch whose rows may be from several files."""

    slices: Sequence[_Slice]

    def __call__(self, row: int) -> int | None:
        each, row = self._find(row)
        return each.row_offset(each.first + row) if each.row_offset else None

    def path_of(self, row: int) -> str | None:
        return self._find(row)[0].path

    def _find(self, row: int) -> tuple[_Slice, int]:
        for each in self.slices:
            if row < len(each.rows):
                break
            row -= len(each.rows)
        return each, row


def resized(
    batches: Iterable[pyarrow.RecordBatch], size: int, context: TaskContext
) -> Iterator[pyarrow.RecordBatch]:
    """A batch is shorter only at the end, or before a column that takes another type."""
    held: list[_Slice] = []
    count, schema = 0, pyarrow.schema([])
    for batch in batches:
        row_offset, first = attempt_of(context).row_offset, 0
        if count and not _can_share(schema, batch.schema):
            yield from _give(held, context)
            held, count = [], 0
        while first < len(batch):
            rows = batch.slice(first, size - count)
            held.append(_Slice(rows, first, context.path, row_offset))
            schema = _unified([schema, batch.schema]) if count else batch.schema
            first, count = first + len(rows), count + len(rows)
            if count == size:
                yield from _give(held, context)
                held, count = [], 0
    if held:
        yield from _give(held, context)


def _give(slices: Sequence[_Slice], context: TaskContext) -> Iterator[pyarrow.RecordBatch]:
    """The reader may have moved on to another file."""
    readers_path, paths = context.path, {each.path for each in slices}
    context.path = paths.pop() if len(paths) == 1 else None
    attempt_of(context).row_offset = RowPlaces(slices)
    yield _joined([each.rows for each in slices])
    context.path = readers_path


def _unified(schemas: Sequence[pyarrow.Schema]) -> pyarrow.Schema:
    return pyarrow.unify_schemas(schemas, promote_options="permissive")


def _can_share(one: pyarrow.Schema, other: pyarrow.Schema) -> bool:
    try:
        return bool(one == other or _unified([one, other]))
    except pyarrow.ArrowException:
        return False


def _joined(batches: Sequence[pyarrow.RecordBatch]) -> pyarrow.RecordBatch:
    if len(batches) == 1:
        return batches[0]
    whole = pyarrow.concat_tables(map(pyarrow.table, batches), promote_options="permissive")
    return pyarrow.concat_batches(whole.to_batches())
