"""The map's side of a shuffle: collect pairs, and spill them as sorted, combined runs.

Spills are not merged here. The reducer has to merge anyway, and takes each as one more run.
"""

import itertools
import operator
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import BinaryIO, TypeVar

from mr_dask.aggregators.sides import MapSide
from mr_dask.core.context import state_of
from mr_dask.core.errors import MapReduceError
from mr_dask.core.functions import PipeReducer
from mr_dask.core.showing import brief
from mr_dask.core.sizes import KIB
from mr_dask.kernel.calls import Calls
from mr_dask.kernel.collector import Collector
from mr_dask.kernel.groups import Groups, combined_blocks
from mr_dask.kernel.merge import Merger
from mr_dask.kernel.routing import Router
from mr_dask.kernel.runs import RunWriter
from mr_dask.kernel.spill import Spill
from mr_dask.kernel.state_table import StateTable
from mr_dask.storage.scratch import LocalDiskError, local_disk_error
from mr_dask.tasks.shuffle.map_output import index_and_footer
from mr_dask.tasks.steps import Chunk, Chunks, StepRunner, set_up

H = TypeVar("H", Collector, StateTable)


def block_size_for(budget: int) -> int:
    """Small enough that a reducer can hold a block of each of several hundred runs."""
    return max(64, min(128 * KIB, budget // 1024))


class ShuffleWriter:
    """Appends one attempt's output to `file`. `written` lists its runs, and `digest` is theirs."""

    def __init__(self, file: BinaryIO, router: Router, combiner: StepRunner, budget: int) -> None:
        self._explain = partial(local_disk_error, attempt=combiner.monitor.attempt)
        self.written = RunWriter(file.write, self._explain, combiner.monitor.pulse)
        self.digest = 0
        self._file = file
        self._router = router
        self._step = combiner
        self._combine, self._stateful = set_up(combiner.function)
        self._counters = state_of(combiner.context).counters
        self._monitor = combiner.monitor
        self._budget = budget
        self._block_size = block_size_for(budget)

    def write(self, chunks: Chunks) -> None:
        if isinstance(side := self._combine, MapSide):
            self._combine = None
            self._write_states(chunks, side)
        else:
            self.digest = self._write_pairs(chunks).digest
        if self._stateful:
            leftovers = self._step.clean_up(self._stateful, "combiner")
            for collector in self._fill([leftovers], self._router):
                self.written.add(collector.spill().blocks(self._block_size))
            self.digest ^= collector.digest
            self._counters["COMBINE_OUTPUT_RECORDS"] += leftovers.pairs_out
        try:
            self._file.write(index_and_footer(self.written.runs))
            self._file.flush()
        except OSError as error:
            raise self._explain(error) from None
        self._counters["MAP_OUTPUT_BYTES"] += self.written.offset

    def _write_pairs(self, chunks: Iterable[Chunk]) -> Collector:
        for collector in self._fill(chunks, self._router, self._combine):
            with self._monitor.sorting():
                self._write_spill(collector.spill())
        return collector

    def _write_states(self, chunks: Chunks, side: MapSide) -> None:
        """An aggregator's table and the collector that it drains into each have half the budget."""
        self._budget //= 2
        limit, pulse = self._monitor.attempt.settings.max_record_size, self._monitor.pulse
        table = side.new_table(self._step.code, self._budget, limit)
        states = (Calls(full.drain(), None, "combiner", pulse) for full in _filling(table, chunks))
        collector = self._write_pairs(states)
        self.digest = table.digest ^ collector.routes_digest
        self._counters["COMBINE_INPUT_RECORDS"] += table.pairs
        self._counters["COMBINE_OUTPUT_RECORDS"] += table.drained

    def _fill(
        self, chunks: Iterable[Chunk], router: Router, combiner: object = None
    ) -> Iterator[Collector]:
        limit = self._monitor.attempt.settings.max_record_size
        return _filling(Collector(router, combiner, self._step.code, self._budget, limit), chunks)

    def _write_spill(self, spill: Spill) -> None:
        records = spill.records
        if self._combine is None or spill.is_combined:
            self.written.add(spill.blocks(self._block_size))
        else:
            records = sum(self._write_combined(*run) for run in self._runs_of(spill))
        if self._combine is not None:
            self._counters["COMBINE_INPUT_RECORDS"] += spill.pairs
            self._counters["COMBINE_OUTPUT_RECORDS"] += records
        self._counters["SPILLED_RECORDS"] += records
        self._counters["SPILLS"] += bool(spill.pairs)

    def _runs_of(self, spill: Spill) -> Iterator[tuple[int, Iterator[bytes]]]:
        blocks = spill.blocks(self._block_size)
        for partition, run in itertools.groupby(blocks, operator.itemgetter(0)):
            yield partition, map(operator.itemgetter(1), run)

    def _write_combined(self, partition: int, blocks: Iterator[bytes]) -> int:
        pulse = self._monitor.pulse
        groups = Groups(Merger([blocks]), 0, self._step.code, pulse)
        if isinstance(self._combine, PipeReducer):
            # A command may print its keys in any order.
            with closing(self._combine.pipe(groups.pairs())) as pairs:
                calls = Calls(pairs, None, "combiner", pulse)
                for collector in self._fill([calls], Router(1)):
                    for _, run in self._runs_of(collector.spill()):
                        self._write_run(partition, run)
        else:
            calls = Calls(groups, self._combine, "combiner", pulse)
            with _naming_key(calls):
                self._write_run(partition, combined_blocks(groups, calls, self._block_size))
        return calls.pairs_out

    def _write_run(self, partition: int, blocks: Iterable[bytes]) -> None:
        self.written.add((partition, block) for block in blocks)


def _filling(holder: H, chunks: Iterable[Chunk]) -> Iterator[H]:
    """Gives the holder whenever it must be emptied: when it is full, and at the end."""
    for chunk in chunks:
        if isinstance(chunk, Calls):
            while not holder.add_pairs(chunk):
                yield holder
        else:
            (keys, values), row = chunk.columns(), 0
            while (row := holder.add_columns(keys, values, row)) < chunk.length:
                yield holder
    yield holder


@contextmanager
def _naming_key(combining: Calls) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not isinstance(error, MapReduceError | LocalDiskError):
            error.add_note(f"The combiner was at the key {brief(combining.key)}.")
        raise
