"""Mappers that skip, whole, the records that make them raise: no pair or count of theirs stays."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Iterable, Iterator
from itertools import repeat
from typing import TYPE_CHECKING, Any, TypeVar

from mr_dask.core.context import TaskContext
from mr_dask.core.errors import MapReduceError
from mr_dask.core.functions import Pair, PairFunction
from mr_dask.kernel.calls import Calls, Pulse
from mr_dask.kernel.values import snapshot
from mr_dask.tasks.pickling import SharedCode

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
    mapper: Callable[[pyarrow.RecordBatch], Iterator[T]], context: TaskContext
) -> Callable[[pyarrow.RecordBatch], Iterator[T]]:
    """A batch that fails is halved until the rows to blame stand alone."""

    def map_or_halve(batch: pyarrow.RecordBatch) -> Iterator[T]:
        if not isinstance(result := _all_or_error(mapper(batch), context), Exception):
            yield from result
        elif (half := batch.num_rows // 2) > 0:
            yield from map_or_halve(batch.slice(0, half))
            yield from map_or_halve(batch.slice(half))
        else:
            _show_record(result, batch.to_pylist()[0])
            context.bad_record(result, offset=_offset_of_row(batch, context))

    return map_or_halve


def _show_record(error: Exception, record: object) -> None:
    """A chain's records lie in no file, and most batches do not know their rows' offsets."""
    error.add_note(f"The record was {reprlib.repr(record)}.")


def _offset_of_row(row: pyarrow.RecordBatch, context: TaskContext) -> int | None:
    if context.path and row.schema.names == ["key", "value"]:
        key = row["key"][0].as_py()
        return key if isinstance(key, int) else None
    return None


def _all_or_error(results: Iterable[T], context: TaskContext) -> list[T] | Exception:
    counters, noted = dict(context._counters), len(context._bad_records)
    try:
        return list(results)
    except MapReduceError:
        raise
    except Exception as error:
        context._counters.clear()
        context._counters.update(counters)
        del context._bad_records[noted:]
        return error
