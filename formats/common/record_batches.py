"""Records that are Python values as Arrow batches, and the other way round."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow

from mr_dask.core.attempt import Attempt
from mr_dask.core.context import TaskContext, attempt_of
from mr_dask.core.errors import InputError, UsageError
from mr_dask.core.functions import Pair
from mr_dask.core.sizes import MIB
from mr_dask.formats.common.arrow import MISFITS, array_of, inferred_table
from mr_dask.formats.common.from_arrow import python_rows
from mr_dask.kernel.rows import take_rows
from mr_dask.protocol.input import InputFormat
from mr_dask.protocol.reading import closing_if_generator, open_reader
from mr_dask.protocol.split import InputSplit

# Objects keyed by ids make a column for each id, so memory grows as the square of the rows.
FEW_ROWS = 256
_BATCH_BYTES = MIB
# The rows of a batch are chosen by the one before, and this stops it if they turn out larger.
_MAX_BATCH_BYTES = 4 * MIB
_MAX_BATCH_ROWS = 65_536


def batches_of_pairs(pairs: Iterable[Pair], attempt: Attempt) -> Iterator[pyarrow.RecordBatch]:
    """Columns `key` and `value`. Batches start small, and grow while their rows are."""
    records, rows = iter(pairs), 1
    while True:
        keys, values, offsets = take_rows(records, attempt, rows, _MAX_BATCH_BYTES)
        if not keys:
            return
        attempt.row_offset = offsets.__getitem__
        try:
            batch = pyarrow.record_batch({"key": array_of(keys), "value": array_of(values)})
        except MISFITS as error:
            raise UsageError(
                f"The records do not fit an Arrow batch: {error}.\n"
                "Give all keys one type and all values one type, or use a plain mapper."
            ) from None
        fitting = _BATCH_BYTES * len(keys) // max(batch.nbytes, 1)
        rows = max(1, min(fitting, 16 * len(keys), _MAX_BATCH_ROWS))
        yield batch


def batches_of_part(
    input_format: InputFormat[Any, Any], part: InputSplit, context: TaskContext
) -> Iterator[pyarrow.RecordBatch]:
    """For a format that wraps another, which may have batches of its own for only some parts."""
    if (batches := input_format.create_batch_reader(part, context)) is None:
        with open_reader(input_format, part, context) as reader:
            yield from batches_of_pairs(reader, attempt_of(context))
    else:
        with closing_if_generator(batches):
            yield from batches


def batches_of_records(
    records: Sequence[tuple[int, Any]], context: TaskContext
) -> Iterator[pyarrow.RecordBatch]:
    """A column for each field."""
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


def runs_of_rows(
    batch: pyarrow.RecordBatch, numbers: Sequence[int] | int, source: str, context: TaskContext
) -> Iterator[Iterable[tuple[int, dict[str, Any]]]]:
    """Dicts, under these numbers or counted from this one.

    A batch that Python cannot hold is halved until the bad rows stand alone.
    """
    if isinstance(numbers, int):
        numbers = range(numbers, numbers + len(batch))
    try:
        rows = python_rows(batch)
    except (ValueError, OverflowError) as error:
        cause = error
    else:
        yield zip(numbers, rows, strict=True)
        return
    if half := len(batch) // 2:
        yield from runs_of_rows(batch[:half], numbers[:half], source, context)
        yield from runs_of_rows(batch[half:], numbers[half:], source, context)
    else:
        remedy = " of columns=[...] (--columns)" if context.path else ""
        context.bad_record(
            InputError(
                f"{source}: row {numbers[0]:,} has no Python value: {cause}\n"
                f"Leave its column out{remedy}, or read it with a @batch_mapper."
            )
        )
