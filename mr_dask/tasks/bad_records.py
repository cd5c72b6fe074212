"""Mappers that skip, whole, the records that make them raise: no pair or count of theirs stays."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import repeat
from typing import TYPE_CHECKING, Any, TypeVar

from mr_dask.core.context import TaskContext, state_of
from mr_dask.core.errors import MapReduceError
from mr_dask.core.functions import Pair, PairFunction
from mr_dask.core.showing import brief
from mr_dask.kernel.calls import Calls, Pulse
from mr_dask.kernel.values import snapshot
from mr_dask.tasks.shipping.pickling import SharedCode

if TYPE_CHECKING:
    import pyarrow

T = TypeVar("T")


def skipping_records(
    mapper: PairFunction, context: TaskContext, pulse: Pulse, code: SharedCode
) -> PairFunction:
    def map_or_skip(key: Any, value: Any) -> list[Pair]:
        pairs = map(snapshot, Calls([(key, value)], mapper, "mapper", pulse), repeat(code))
        if isinstance(result := _all_or_error(pairs, context), Exception):
            if context.path is None:
                _show_record(result, (key, value))
            context.bad_record(result)
            return []
        return result

    return map_or_skip


def skipping_rows(
    mapper: Callable[[pyarrow.RecordBatch], Iterator[T]],
    batch: pyarrow.RecordBatch,
    context: TaskContext,
    row_offset: Callable[[int], int | None] | None,
) -> Iterator[T]:
    """A batch that fails is halved until the rows to blame stand alone."""

    def map_or_halve(first: int, count: int) -> Iterator[T]:
        rows = batch.slice(first, count)
        if not isinstance(result := _all_or_error(mapper(rows), context), Exception):
            yield from result
        elif half := count // 2:
            yield from map_or_halve(first, half)
            yield from map_or_halve(first + half, count - half)
        else:
            _show_record(result, rows.to_pylist()[0])
            offset = row_offset(first) if row_offset and context.path else None
            context.bad_record(result, offset=offset)

    return map_or_halve(0, batch.num_rows)


def _show_record(error: Exception, record: object) -> None:
    """A chain's records lie in no file, and a Parquet row has no offset of its own."""
    error.add_note(f"The record was {brief(record)}.")


def _all_or_error(results: Iterable[T], context: TaskContext) -> list[T] | Exception:
    counters, noted = dict(state_of(context).counters), len(state_of(context).bad_records)
    try:
        return list(results)
    except MapReduceError:
        raise
    except Exception as error:
        state_of(context).counters.clear()
        state_of(context).counters.update(counters)
        del state_of(context).bad_records[noted:]
        return error
