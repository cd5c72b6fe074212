"""Mappers that skip, whole, the records that make them raise: nothing that they did stays."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import repeat
from typing import TYPE_CHECKING, Any, Self, TypeVar

from mr_dask.core.context import StepState, TaskContext, state_of
from mr_dask.core.errors import MapReduceError
from mr_dask.core.functions import Pair, PairFunction
from mr_dask.core.showing import brief
from mr_dask.kernel.calls import Calls, Pulse
from mr_dask.kernel.values import snapshot
from mr_dask.tasks.shipping.pickling import SharedCode

if TYPE_CHECKING:
    import pyarrow

T = TypeVar("T")

_RECORD_WIDTH = 120
_MOST_SHOWN = 500


def skipping_records(
    mapper: PairFunction, context: TaskContext, pulse: Pulse, code: SharedCode
) -> PairFunction:
    def map_or_skip(key: Any, value: Any) -> list[Pair]:
        pairs = map(snapshot, Calls([(key, value)], mapper, "mapper", pulse), repeat(code))
        if isinstance(result := _all_or_error(pairs, context, code), Exception):
            if context.path is None:  # A chain's records lie in no file.
                result.add_note(describe_record((key, value)))
            context.bad_record(result)
            return []
        return result

    return map_or_skip


def skipping_rows(
    mapper: Callable[[pyarrow.RecordBatch], Iterator[T]],
    batch: pyarrow.RecordBatch,
    context: TaskContext,
    code: SharedCode,
    row_offset: Callable[[int], int | None] | None,
) -> Iterator[T]:
    """A batch that fails is halved until the rows to blame stand alone."""
    from mr_dask.formats.common.resizing import RowPlaces

    def map_or_halve(first: int, count: int) -> Iterator[T]:
        rows = batch.slice(first, count)
        if not isinstance(result := _all_or_error(mapper(rows), context, code), Exception):
            yield from result
        elif half := count // 2:
            yield from map_or_halve(first, half)
            yield from map_or_halve(first + half, count - half)
        else:
            result.add_note(describe_record(rows.to_pylist()[0]))
            batch_path = context.path
            if isinstance(row_offset, RowPlaces):
                context.path = row_offset.path_of(first)
            offset = row_offset(first) if row_offset and context.path else None
            context.bad_record(result, offset=offset)
            context.path = batch_path

    return map_or_halve(0, batch.num_rows)


def describe_record(record: object) -> str:
    return f"The record was {brief(record, _RECORD_WIDTH)[:_MOST_SHOWN]}."


def _all_or_error(
    results: Iterable[T], context: TaskContext, code: SharedCode
) -> list[T] | Exception:
    with Tentative(state_of(context), code) as tentative:
        try:
            return list(results)
        except MapReduceError:
            raise
        except Exception as error:
            tentative.undo()
            return error


class Tentative:
    """Within it, what a step counts, notes as bad or writes to a side output can be undone."""

    __slots__ = ("_code", "_counters", "_held", "_noted", "_side_outputs", "_step")

    def __init__(self, step: StepState, code: SharedCode) -> None:
        self._step, self._code = step, code
        self._counters, self._noted = dict(step.counters), len(step.bad_records)
        self._side_outputs = step.side_outputs
        self._held: list[tuple[str, Pair]] = []

    def __enter__(self) -> Self:
        if self._side_outputs:
            self._step.side_outputs = {n: partial(self._hold, n) for n in self._side_outputs}
        return self

    def __exit__(self, *_: object) -> None:
        self._step.side_outputs = self._side_outputs
        for name, pair in self._held:
            self._side_outputs[name](pair)

    def undo(self) -> None:
        self._step.counters.clear()
        self._step.counters.update(self._counters)
        del self._step.bad_records[self._noted :]
        self._held.clear()

    def _hold(self, name: str, pair: Pair) -> None:
        self._held.append((name, snapshot(pair, self._code)))
