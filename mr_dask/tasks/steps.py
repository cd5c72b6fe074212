"""Runs one job's mapper or reducer, in whichever form it was written.

A step gives its pairs in chunks that the kernel can drain with no Python in between: the calls of
a function, or a batch mapper's columns. Each chunk must be used up before the next is asked for.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from inspect import isgenerator
from typing import TYPE_CHECKING, Any, TypeAlias

from mr_dask.core.attempt import Attempt
from mr_dask.core.context import TaskContext, current_context, state_of
from mr_dask.core.errors import MapReduceError, UsageError
from mr_dask.core.functions import (
    BatchMapper,
    Mapper,
    Pair,
    PipeMapper,
    PipeReducer,
    Reducer,
    Stateful,
)
from mr_dask.core.randomness import deep_copy
from mr_dask.kernel.calls import Calls, as_pair
from mr_dask.kernel.groups import Groups
from mr_dask.kernel.values import snapshot
from mr_dask.tasks.bad_records import skipping_records, skipping_rows
from mr_dask.tasks.monitor import Monitor
from mr_dask.tasks.shipping.pickling import SharedCode

if TYPE_CHECKING:
    import pyarrow

    from mr_dask.tasks.batches import ColumnPairs

Chunk: TypeAlias = "Calls | ColumnPairs"
Chunks: TypeAlias = "Generator[Chunk, None, None]"

_FINDING_ROWS = "With max_bad_records (--max-bad-records), the rows to blame are found and skipped."


def takes_batches(mapper: Any) -> bool:
    return isinstance(mapper, BatchMapper | PipeMapper)


def pairs_of(chunks: Chunks) -> Iterator[Pair]:
    return itertools.chain.from_iterable(chunks)


def batches_of(pairs: Iterable[Pair], attempt: Attempt) -> Iterator[pyarrow.RecordBatch]:
    # Only batch mappers pay for importing Arrow.
    from mr_dask.formats.common.record_batches import batches_of_pairs

    return batches_of_pairs(pairs, attempt)


def set_up(function: Any) -> tuple[Any, Stateful | None]:
    """What to call for each record, and the attempt's own copy of a function with state."""
    if not isinstance(function, Mapper | Reducer):
        return function, None
    try:
        own = deep_copy(function)
    except TypeError as error:
        raise UsageError(
            f"Each attempt needs its own copy of {type(function).__name__}: {error}.\n"
            "Open files, connections and locks in setup, not in __init__."
        ) from None
    if isgenerator(own.setup()):
        raise UsageError(
            f"{type(own).__name__}.setup cannot yield.\nYield those pairs from cleanup instead."
        )
    return own.map if isinstance(own, Mapper) else own.reduce, own


@dataclass(frozen=True)
class StepRunner:
    function: Any
    context: TaskContext
    monitor: Monitor
    code: SharedCode

    def map(self, records: Iterable[Pair]) -> Chunks:
        function, stateful = set_up(self.function)
        if function is not None and state_of(self.context).max_bad_records:
            function = skipping_records(function, self.context, self.monitor.pulse, self.code)
        yield (calls := self._calls(records, function, "mapper"))
        self._count(MAP_INPUT_RECORDS=calls.records_in, MAP_OUTPUT_RECORDS=calls.pairs_out)
        if stateful:
            yield (calls := self.clean_up(stateful, "mapper"))
            self._count(MAP_OUTPUT_RECORDS=calls.pairs_out)

    def map_pairs(self, pairs: Iterator[Pair]) -> Chunks:
        if takes_batches(self.function):
            return self.map_batches(batches_of(pairs, self.monitor.attempt))
        return self.map(pairs)

    def repeat(self, pairs: Iterable[Pair]) -> Chunks:
        """Pairs that this step has already given and counted."""
        yield Calls(pairs, None, "mapper", self.monitor.pulse)

    def map_batches(self, batches: Iterable[pyarrow.RecordBatch]) -> Chunks:
        from pyarrow import RecordBatch

        from mr_dask.tasks.batches import ColumnPairs

        skips = state_of(self.context).max_bad_records

        def counted() -> Iterator[pyarrow.RecordBatch]:
            for batch in batches:
                if not isinstance(batch, RecordBatch):
                    raise UsageError(
                        f"create_batch_reader gave a {type(batch).__name__}.\n"
                        "Yield instances of pyarrow.RecordBatch, as a table's to_batches() gives."
                    )
                self.monitor.beat()
                self._count(MAP_INPUT_RECORDS=batch.num_rows)
                if batch.num_rows:
                    yield batch

        def checked(results: Iterable[Any] | None) -> Iterator[ColumnPairs]:
            for columns in () if results is None else results:
                yield ColumnPairs(*as_pair(columns, "batch mapper"))

        def map_batch(batch: pyarrow.RecordBatch) -> Iterator[ColumnPairs]:
            try:
                yield from checked(self.function(batch))
            except Exception as error:
                if not (skips or isinstance(error, MapReduceError)):
                    error.add_note(_FINDING_ROWS)
                raise

        def map_each() -> Generator[ColumnPairs, None, None]:
            if isinstance(self.function, PipeMapper):
                with closing(self.function.pipe(counted())) as results:
                    yield from checked(results)
                return
            attempt = self.monitor.attempt
            for batch in counted():
                # Taken away, so that no other step's batch is placed by it.
                row_offset, attempt.row_offset = attempt.row_offset, None
                if skips:
                    yield from skipping_rows(map_batch, batch, self.context, row_offset)
                else:
                    yield from map_batch(batch)

        with closing(map_each()) as chunks:
            for chunk in chunks:
                self._count(MAP_OUTPUT_RECORDS=chunk.length)
                yield chunk

    def reduce(self, groups: Groups, through: Callable[[Any], Iterator[Any]]) -> Chunks:
        """The groups, or their pairs, pass `through` something on their way to the function."""
        function, stateful = set_up(self.function)
        if isinstance(function, PipeReducer):
            with closing(function.pipe(through(groups.pairs()))) as pairs:
                yield (calls := Calls(pairs, None, "reducer", self.monitor.pulse))
        else:
            records = through(groups.pairs() if function is None else groups)
            yield (calls := self._calls(records, function, "reducer"))
        self._count(
            REDUCE_INPUT_GROUPS=groups.count,
            REDUCE_INPUT_RECORDS=groups.records,
            REDUCE_OUTPUT_RECORDS=calls.pairs_out,
        )
        if stateful:
            yield (calls := self.clean_up(stateful, "reducer"))
            self._count(REDUCE_OUTPUT_RECORDS=calls.pairs_out)

    def hand_over(self, chunks: Chunks) -> Iterator[Pair]:
        """This step's pairs for the next job of a chain, which may keep or change them.

        The step sees its own context, though it runs whenever the next one draws a pair.
        """
        context, code, pairs = self.context, self.code, pairs_of(chunks)
        while True:
            token = current_context.set(context)
            try:
                pair = snapshot(next(pairs, None), code)
            except BaseException:
                self.monitor.culprit = self.monitor.culprit or context
                raise
            finally:
                current_context.reset(token)
            if pair is None:
                return
            yield pair

    def clean_up(self, stateful: Stateful, role: str) -> Calls:
        return Calls([(None, None)], lambda *_: stateful.cleanup(), role, self.monitor.pulse)

    def _calls(self, records: Iterable[Any], function: Any, role: str) -> Calls:
        calls = Calls(records, function, role, self.monitor.pulse)
        self.monitor.calls[self.context] = calls
        return calls

    def _count(self, **counts: int) -> None:
        state_of(self.context).counters.update(counts)
