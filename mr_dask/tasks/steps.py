"""Runs one job's mapper or reducer, in whichever form it was written.

A step gives its pairs in chunks that the kernel can drain with no Python in between: the calls of
a function, or a batch mapper's columns. Each chunk must be used up before the next is asked for.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from inspect import isgenerator
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from mr_dask.core.attempt import Attempt
from mr_dask.core.context import TaskContext, current_context, state_of
from mr_dask.core.errors import MapReduceError, UsageError
from mr_dask.core.functions import (
    BatchMapper,
    Mapper,
    Pair,
    PairFunction,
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
from mr_dask.tasks.mapper_threads import MapperThreads
from mr_dask.tasks.monitor import Monitor
from mr_dask.tasks.shipping.pickling import SharedCode

if TYPE_CHECKING:
    import pyarrow

    from mr_dask.tasks.batches import ColumnPairs

Chunk: TypeAlias = "Calls | ColumnPairs"
Chunks: TypeAlias = "Generator[Chunk, None, None]"
T = TypeVar("T")
R = TypeVar("R")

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
    mapper_threads: int = 1

    def map(self, records: Iterable[Pair]) -> Chunks:
        function, stateful = set_up(self.function)
        with ExitStack() as stack:
            if function is not None and self.mapper_threads > 1:
                records, function = self._map_ahead(records, function, stack)
            if function is not None and state_of(self.context).max_bad_records:
                function = skipping_records(function, self.context, self.monitor.pulse, self.code)
            yield (calls := self._calls(records, function, "mapper"))
        self._count(MAP_INPUT_RECORDS=calls.records_in, MAP_OUTPUT_RECORDS=calls.pairs_out)
        if stateful:
            yield (calls := self.clean_up(stateful, "mapper"))
            self._count(MAP_OUTPUT_RECORDS=calls.pairs_out)

    def _map_ahead(
        self, records: Iterable[Pair], function: PairFunction, stack: ExitStack
    ) -> tuple[Iterable[Pair], PairFunction]:
        def fixed(records: Iterable[Pair], function: PairFunction | None) -> Iterator[Pair]:
            # A reader, or a mapper, may fill the same object again while it is held.
            pairs = Calls(records, function, "mapper", self.monitor.pulse)
            return (snapshot(pair, self.code) for pair in pairs)

        threads: MapperThreads[Pair, Pair]
        threads = self._threads(lambda record: fixed([record], function), stack)
        return threads.ahead(fixed(records, None)), lambda *record: threads.results(record)

    def _threads(self, call: Callable[[T], Iterable[R]], stack: ExitStack) -> MapperThreads[T, R]:
        threads = MapperThreads(call, self.mapper_threads, self.context, self.code)
        return stack.enter_context(closing(threads))

    def map_pairs(self, pairs: Iterator[Pair]) -> Chunks:
        if takes_batches(self.function):
            return self.map_batches(self.sized(batches_of(pairs, self.monitor.attempt)))
        return self.map(pairs)

    def sized(self, batches: Iterable[pyarrow.RecordBatch]) -> Iterable[pyarrow.RecordBatch]:
        """As the mapper asks for them. A task is divided between these, and not the reader's."""
        from mr_dask.formats.common.resizing import resized

        size = getattr(self.function, "batch_size", None)
        return resized(batches, size, self.context) if size else batches

    def repeat(self, pairs: Iterable[Pair]) -> Chunks:
        """Pairs that this step has already given and counted."""
        yield Calls(pairs, None, "mapper", self.monitor.pulse)

    def map_batches(self, batches: Iterable[pyarrow.RecordBatch]) -> Chunks:
        from pyarrow import RecordBatch, Table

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
            if isinstance(results, RecordBatch | Table):
                results = [results]
            for columns in () if results is None else results:
                is_rows = isinstance(columns, RecordBatch | Table)
                yield ColumnPairs(*as_pair((None, columns) if is_rows else columns, "batch mapper"))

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
            attempt, inputs = self.monitor.attempt, counted()
            call: Callable[[pyarrow.RecordBatch], Iterator[ColumnPairs]] = map_batch
            with ExitStack() as stack:
                if self.mapper_threads > 1:
                    threads = self._threads(map_batch, stack)
                    inputs, call = threads.ahead(inputs), threads.results
                for batch in inputs:
                    # Taken away, so that no other step's batch is placed by it.
                    row_offset, attempt.row_offset = attempt.row_offset, None
                    if skips:
                        yield from skipping_rows(call, batch, self.context, self.code, row_offset)
                    else:
                        yield from call(batch)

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
