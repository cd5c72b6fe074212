"""The reducer's side of a shuffle: gather one partition's runs, and merge them."""

import io
import itertools
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeAlias

from mr_dask.core.sizes import MIB
from mr_dask.kernel.merge import Merger
from mr_dask.kernel.runs import Run, RunWriter
from mr_dask.storage.scratch import ScratchFile, local_disk_error
from mr_dask.tasks.failures import ShuffleUnavailable
from mr_dask.tasks.messages import MissingInput
from mr_dask.tasks.monitor import Monitor
from mr_dask.tasks.shuffle.locations import MapLocations, only
from mr_dask.tasks.shuffle.map_output import unpack_runs
from mr_dask.tasks.shuffle.store import OpenFiles, ShuffleStore
from mr_dask.tasks.shuffle.writer import block_size_for
from mr_dask.tasks.spec import KeyRange
from mr_dask.tasks.workspace import Workspace

_MAX_PAGE = 8 * MIB
_CONCURRENT_FETCHES = 4
# What an open run takes beside its block.
_RUN_OVERHEAD = 512

_Runs: TypeAlias = list[tuple[int, ...]]
# Sorting is stable, so one map's spills stay in order.
_RANK = operator.attrgetter("rank")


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
        self.bytes_gathered = 0

    def runs_to_merge(self, locations: str, keys: KeyRange) -> list[Run]:
        """Few enough to be merged at once. They may hold some keys on either side as well."""
        counters = self._monitor.attempt.counters
        with self._monitor.phase("fetch"):
            runs = self._gather_all(locations, keys)
        self.bytes_gathered = sum(run.length for run in runs)
        counters["REDUCE_SHUFFLE_BYTES"] += self.bytes_gathered
        with self._monitor.phase("merge"):
            while len(batches := self._batches(runs)) > 1:
                counters["MERGE_PASSES"] += 1
                runs = self._merge_pass(batches)
        self._monitor.pulse.bytes_merged = 0
        return runs

    def _gather_all(self, name: str, keys: KeyRange) -> list[Run]:
        """Output that was lost comes last, once the driver says where it has been made again."""
        locations, lacking = self._workspace.locations(name)
        runs = self.gather(locations, keys, self._budget // 2)
        if lacking:
            later = self._workspace.wait_for_driver(self._monitor)
            remade = only(lacking, self._workspace.locations(later)[0])
            if sum(len(each.ranks) for each in remade) != len(lacking):
                raise ShuffleUnavailable(MissingInput("its input changed while it waited"))
            runs = sorted(runs + self.gather(remade, keys, 0), key=_RANK)
        return runs

    def gather(self, locations: Sequence[MapLocations], keys: KeyRange, memory: int) -> list[Run]:
        others = sum(maps.worker != self._workspace.worker for maps in locations)
        runs_from = partial(self._runs_from, keys, memory // max(others, 1))
        # Each reducer starts with another worker, so that they do not all queue at the first.
        first = keys.partition % max(len(locations), 1)
        locations = [*locations[first:], *locations[:first]]
        if others > 1:
            with ThreadPoolExecutor(_CONCURRENT_FETCHES) as pool:
                found = list(pool.map(runs_from, locations))
        else:
            found = list(map(runs_from, locations))
        return sorted((run for runs in found for run in runs), key=_RANK)

    def _runs_from(self, keys: KeyRange, memory: int, maps: MapLocations) -> list[Run]:
        workspace, ranks = self._workspace, maps.ranks
        store, is_near = (
            workspace.store_of(maps.worker, self._monitor),
            workspace.is_near(maps.worker),
        )
        question = maps.shuffle_id, keys, next(iter(ranks))
        try:
            if is_near:
                (files, index), data = store.describe(*question), None
            else:
                files, index, data = store.fetch(*question, self._page_size)
            # What came with the index holds the runs of losing attempts too.
            runs = [run for run in unpack_runs(index) if data is not None or run[1] in ranks]
            # Workers on one machine can often, but not always, see each other's files.
            if is_near and all(os.access(files[file], os.R_OK) for file in {r[0] for r in runs}):
                reads = [partial(self._files.read, file) for file in files]
            else:
                pages = [data] if data is not None else self._read(store, maps.shuffle_id, runs)
                read, runs = self._hold(pages, runs, memory)
                reads = [read] * len(files)
        except OSError as error:
            reason = f"{maps.worker} did not give its map output: {error}"
            unreachable = not isinstance(error, FileNotFoundError)
            raise ShuffleUnavailable(MissingInput(reason, None, maps.worker, unreachable)) from None
        pulse = self._monitor.pulse
        return [
            Run(ranks[serial], serial, reads[file], offset, length, largest, pulse)
            for file, serial, offset, length, largest in runs
            if serial in ranks
        ]

    def _read(self, store: ShuffleStore, shuffle_id: str, runs: _Runs) -> Iterator[bytes]:
        return (store.read(shuffle_id, extents) for extents in _pages(runs, self._page_size))

    def _hold(self, pages: Iterable[bytes], runs: _Runs, memory: int) -> tuple[Any, _Runs]:
        """Keep a copy of runs. Returns how to read it, and the runs as they lie in it."""
        total = sum(run[3] for run in runs)
        if total <= memory:
            read, start = _in_memory(pages), 0
        else:
            read, start = self._scratch.read, self._scratch.hold(pages, total)
        offsets = itertools.accumulate((run[3] for run in runs), initial=start)
        return read, [(*run[:2], at, *run[3:]) for run, at in zip(runs, offsets, strict=False)]

    def _new_scratch(self) -> ScratchFile:
        self._closing.callback((scratch := ScratchFile(self._monitor.attempt)).close)
        return scratch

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
        writer, size = RunWriter(scratch.append, explain, pulse), block_size_for(self._budget)
        for batch in batches:
            writer.add((0, block) for block in Merger(batch).blocks(size))
        self._scratch.close()
        self._scratch = scratch
        return [
            Run(0, None, scratch.read, offset, length, largest, pulse)
            for _, _, offset, length, largest in unpack_runs(writer.runs)
        ]


def _pages(runs: _Runs, page_size: int) -> Iterator[list[tuple[int, int, int]]]:
    """The extents that make up each page of the runs, laid end to end."""
    page, room = [], page_size
    for file, _, offset, length, _ in runs:
        while length:
            page.append((file, offset, size := min(length, room)))
            offset, length, room = offset + size, length - size, room - size
            if not room:
                yield page
                page, room = [], page_size
    if page:
        yield page


def _in_memory(pages: Iterable[bytes]) -> Callable[..., bytes]:
    stream = io.BytesIO()
    stream.writelines(pages)
    held = stream.getvalue()
    return lambda size, offset: held[offset : offset + size]
