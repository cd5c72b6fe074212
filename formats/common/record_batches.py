"""Records that are already Python values, as Arrow batches with a column for each field."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow

from mr_dask.core.context import TaskContext, attempt_of
from mr_dask.formats.common.arrow import MISFITS, inferred_table

# Objects keyed by ids make a column for each id, so memory grows as the square of the rows.
FEW_ROWS = 256


def batches_of_records(
    records: Sequence[tuple[int, Any]], context: TaskContext
) -> Iterator[pyarrow.RecordBatch]:
    for start in range(0, len(records), FEW_ROWS):
        yield from _fitting_batches(records[start : start + FEW_ROWS], context)


def _fitting_batches(
    records: Sequence[tuple[int, Any]], context: TaskContext
) -> Iterator[pyarrow.RecordBatch]:
    """Records that cannot share a column's type, such as 1 and "a", get different batches."""
    rows = [value if isinstance(value, dict) else {"value": value} for _, value in records]
    try:
        table = inferred_table(rows)[0]
    except (*MISFITS, RecursionError) as error:
        if half := len(records) // 2:
            yield from _fitting_batches(records[:half], context)
            yield from _fitting_batches(records[half:], context)
        else:
            context.bad_record(
                f"this record does not fit an Arrow batch: {error}.\n"
                "Read the file with a per-record mapper.",
                offset=records[0][0],
            )
        return
    attempt_of(context).note_batch(lambda row: records[row][0])
    if table.num_columns:
        yield from table.combine_chunks().to_batches()
    else:
        yield pyarrow.RecordBatch.from_struct_array(pyarrow.array(rows))
