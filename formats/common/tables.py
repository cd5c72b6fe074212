"""Other libraries' tables to and from Arrow's, and a table's rows as records or batches."""

import sys
from collections.abc import Generator, Iterable, Iterator
from typing import Any

import pyarrow

from mr_dask.core.context import TaskContext, attempt_of
from mr_dask.core.errors import UsageError
from mr_dask.formats.common.arrow import MISFITS
from mr_dask.formats.common.arrow_types import retyped
from mr_dask.formats.common.from_arrow import python_values
from mr_dask.formats.common.record_batches import runs_of_rows

_ROWS_PER_RUN = 1024
_ROWS_PER_BATCH = 65_536
# Polars gives views, which many of Arrow's own functions do not take.
_WITHOUT_VIEWS = {
    pyarrow.string_view(): pyarrow.large_string(),
    pyarrow.binary_view(): pyarrow.large_binary(),
}


def as_table(data: Any) -> pyarrow.Table:
    """Of a pandas index, the levels that have names are kept as columns."""
    pandas = sys.modules.get("pandas")
    try:
        if pandas and isinstance(data, pandas.DataFrame):
            table = _from_pandas(data)
        else:
            table = pyarrow.RecordBatchReader.from_stream(data).read_all()
    except MISFITS as error:
        raise UsageError(
            f"This {type(data).__name__} does not fit an Arrow table: "
            f"{'; '.join(map(str, error.args))[:400]}.\n"
            "Give named columns that each have one type, or use IterableInputFormat."
        ) from None
    if len(set(names := table.schema.names)) < len(names):
        raise UsageError(
            f"Some of the table's columns share a name: {', '.join(names)}.\nRename them."
        )
    fields = [
        field.with_type(retyped(field.type, lambda leaf: _WITHOUT_VIEWS.get(leaf, leaf)))
        for field in table.schema
    ]
    if fields != list(table.schema):
        table = table.cast(pyarrow.schema(fields, table.schema.metadata))
    return table.combine_chunks()


def _from_pandas(frame: Any) -> pyarrow.Table:
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    for name, kind in frame.dtypes.items():
        # Arrow would give a period as its ordinal.
        held = kind.categories.dtype if kind.name == "category" else kind
        if held.name.startswith(("period", "interval")):
            raise UsageError(
                f"The column {name!r} is of pandas' type {held}, which Arrow has no values for.\n"
                "Convert it first, as with astype(str)."
            )
    if frame.columns.empty:  # Arrow would lose the rows.
        rows = pyarrow.array([{}] * len(frame), pyarrow.struct([]))
        return pyarrow.Table.from_batches([pyarrow.RecordBatch.from_struct_array(rows)])
    return pyarrow.Table.from_pandas(frame, preserve_index=False, nthreads=1)


def as_pandas(table: pyarrow.Table) -> Any:
    """Left to itself, Arrow would round to floats any integers that have a null among them."""
    try:
        import pandas
    except ImportError:
        raise UsageError(
            "to_pandas needs the pandas package.\nInstall it with: pip install pandas"
        ) from None

    def series(column: pyarrow.ChunkedArray) -> Any:
        if pyarrow.types.is_nested(column.type) or column.type == pyarrow.uuid():
            return pandas.Series(python_values(column), dtype=object)
        if pyarrow.types.is_integer(column.type) and column.null_count:
            kind = "Int" if pyarrow.types.is_signed_integer(column.type) else "UInt"
            nullable = pandas.api.types.pandas_dtype(f"{kind}{column.type.bit_width}")
            return column.to_pandas(types_mapper=lambda _: nullable)
        return column.to_pandas()

    columns = dict(zip(table.schema.names, map(series, table.columns), strict=True))
    return pandas.DataFrame(columns, index=pandas.RangeIndex(len(table)))


def batches_of_table(
    table: pyarrow.Table, rows: range, context: TaskContext
) -> Iterator[pyarrow.RecordBatch]:
    return (batch for _, batch in _numbered_batches(table, rows, _ROWS_PER_BATCH, context))


def runs_of_table(
    table: pyarrow.Table, rows: range, source: str, context: TaskContext
) -> Generator[Iterable[tuple[int, dict[str, Any]]], None, None]:
    for first_row, batch in _numbered_batches(table, rows, _ROWS_PER_RUN, context):
        yield from runs_of_rows(batch, first_row, source, context)


def _numbered_batches(
    table: pyarrow.Table, rows: range, size: int, context: TaskContext
) -> Iterator[tuple[int, pyarrow.RecordBatch]]:
    attempt, row = attempt_of(context), rows.start
    attempt.record_count = len(rows)
    for batch in table.slice(rows.start, len(rows)).to_batches(size):
        attempt.stop_if_cancelled()
        if not attempt.skips(len(batch)):
            yield row, batch
        row += len(batch)
