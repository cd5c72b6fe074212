"""The reducer's side of a shuffle: gather one partition's runs, and merge them."""

import operator
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any

from mr_dask.core.sizes import MIB
from mr_dask.kernel.merge import Merger
from mr_dask.kernel.runs import Run, RunWriter
from mr_dask.storage.scratch import ScratchFile, local_disk_error
from mr_dask.tasks.failures import ShuffleUnavailable
from mr_dask.tasks.messages import Holding, MissingInput
from mr_dask.tasks.monitor import Monitor
from mr_dask.tasks.shuffle.store import RUN_FIELDS, OpenFiles, unpack_runs
from mr_dask.tasks.shuffle.writer import block_size_for
from mr_dask.tasks.workspace import Workspace

_MAX_PAGE = 8 * MIB
_CONCURRENT_FETCHES = 4
# What an open run takes beside its block.
_RUN_OVERHEAD = 512


class ShuffleReader:
    """Half of `budget` may hold fetched runs, and the other half a block of each run."""

    def __init__(
        self, workspace: Workspace, monitor: Monitor, budget: int, closing: ExitStack
    ) -> None:
        self._workspace = workspace
        self._monitor = monitor
        self._budget = budget
        self._closing = closing
        self._files = closing.enter_context(OpenFiles())
        self._page_size = max(1024, min(_MAX_PAGE, budget // (4 * _CONCURRENT_FETCHES)))
        self._scratch = self._new_scratch()

    def merge(self, holdings: Sequence[Holding], partition: int) -> Merger:
        counters = self._monitor.attempt.counters
        with self._monitor.phase("fetch"):
            runs = self._gather(holdings, partition)
        counters["REDUCE_SHUFFLE_BYTES"] += sum(run.length for run in runs)
        with self._monitor.phase("merge"):
            while len(batches := self._batches(runs)) > 1:
                counters["MERGE_PASSES"] += 1
                runs = self._merge_pass(batches)
        self._monitor.pulse.bytes_merged = 0
        return Merger(runs)

    def _gather(self, holdings: Sequence[Holding], partition: int) -> list[Run]:
        others = sum(holding.worker != self._workspace.worker for holding in holdings)
        gather = partial(self._runs_from, partition, self._budget // 2 // max(others, 1))
        # Each reducer starts with another worker, so that they do not all queue at the first.
        first = partition % max(len(holdings), 1)
        holdings = [*holdings[first:], *holdings[:first]]
        if others > 1:
            with ThreadPoolExecutor(_CONCURRENT_FETCHES) as pool:
                found = list(pool.map(gather, holdings))
        else:
            found = list(map(gather, holdings))
        # The sort is stable, so one map's spills stay in order.
        return sorted((run for runs in found for run in runs), key=operator.attrgetter("rank"))

    def _runs_from(self, partition: int, memory: int, holding: Holding) -> list[Run]:
        workspace, ranks = self._workspace, holding.ranks
        reads, pulse = self._files, self._monitor.pulse
        request = holding.bin, partition, next(iter(ranks))
        try:
            if holding.worker == workspace.worker:
                files, index = workspace.store.describe(*request)
            else:
                files, index = self._ask(holding.worker, "describe", request)
                # Workers on one machine can often, but not always, see each other's files.
                is_near = workspace.shares_host_with(holding.worker)
                if not (is_near and all(os.access(file, os.R_OK) for file in files)):
                    return self._fetch(holding, request, index, memory)
            return [
                Run(ranks[serial], serial, reads[files[file]], offset, length, largest, pulse)
                for file, serial, offset, length, largest in unpack_runs(index)
                if serial in ranks
            ]
        except OSError as error:
            reason = f"{holding.worker} did not give its map output: {error}"
            raise ShuffleUnavailable(MissingInput(reason, worker=holding.worker)) from None

    def _fetch(
        self, holding: Holding, request: tuple[str, int, int], index: Sequence[int], memory: int
    ) -> list[Run]:
        total, size = sum(index[3::RUN_FIELDS]), self._page_size
        pages = (
            self._ask(holding.worker, "read_page", (*request, range(at, min(at + size, total))))
            for at in range(0, total, size)
        )
        read, offset = (
            _in_memory(pages)
            if total <= memory
            else (self._scratch.read, self._scratch.hold(pages, total))
        )
        runs, pulse = [], self._monitor.pulse
        for _, serial, _, length, largest in unpack_runs(index):
            if serial in holding.ranks:
                runs.append(
                    Run(holding.ranks[serial], serial, read, offset, length, largest, pulse)
                )
            offset += length
        return runs

    def _new_scratch(self) -> ScratchFile:
        self._closing.callback((scratch := ScratchFile(self._monitor.attempt)).close)
        return scratch

    def _ask(self, worker: str, question: str, arguments: tuple[object, ...]) -> Any:
        return self._workspace.ask(worker, question, arguments, self._monitor)

    def _batches(self, runs: list[Run]) -> list[list[Run]]:
        """Consecutive runs, as many as fit, since only merging those keeps values in order."""
        batches: list[list[Run]] = [[]]
        room = self._budget // 2
        for run in runs:
            room -= run.largest_block + _RUN_OVERHEAD
            if room < 0 and len(batches[-1]) > 1:
                batches.append([])
                room = self._budget // 2 - run.largest_block - _RUN_OVERHEAD
            batches[-1].append(run)
        return batches

    def _merge_pass(self, batches: list[list[Run]]) -> list[Run]:
        # Each pass has its own file, so the disk holds the partition at most twice more.
        scratch = self._new_scratch()
        pulse = self._monitor.pulse
        explain = partial(local_disk_error, attempt=self._monitor.attempt)
        writer, size = RunWriter(scratch.append, 0, explain, pulse), block_size_for(self._budget)
        for batch in batches:
            writer.add((0, block) for block in Merger(batch).blocks(size))
        self._scratch.close()
        self._scratch = scratch
        return [
            Run(0, None, scratch.read, offset, length, largest, pulse)
            for _, _, offset, length, largest in unpack_runs(writer.runs)
        ]


def _in_memory(pages: Iterable[bytes]) -> tuple[Callable[[int, int], bytes], int]:
    held = b"".join(pages)
    return lambda size, offset: held[offset : offset + size], 0
