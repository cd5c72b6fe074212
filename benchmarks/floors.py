"""Jobs against their own functions alone, which is the least that any engine could take."""

import collections
import multiprocessing
import time
from array import array
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from distributed import Client

from benchmarks import answers, data, jobs
from benchmarks.harness import Answer, Bench, word_counts
from mr_dask import HashPartitioner
from mr_dask.core.sizes import MIB
from mr_dask.examples.wordcount import count_words

COPIES = 8

_drop = collections.deque(maxlen=0).extend
# In each process: every reducer's words, with their offsets.
_partitions: dict[int, list[tuple[str, array]]] = collections.defaultdict(list)


def mapper(bench: Bench) -> None:
    """Word count of 320 MB, against processes that only call its mapper and drop the pairs."""
    copies = COPIES * bench.scale
    path = data.text(copies)
    job = partial(jobs.word_count, jobs.lines(path, max_split_size="auto"))
    with _cluster_and_pool(bench) as (client, pool):
        alone = partial(_time_maps, pool, count_words, path, _even_edges(path, bench.workers))
        trials = {
            "the mapper alone": alone,
            "the job": bench.trial(client, job, word_counts(copies)),
        }
        floor, ours = bench.compare(trials)
    bench.target("Word count: time against the mapper alone", ours / floor, at_most=1.3)


def scaling(bench: Bench) -> None:
    """Word count of 320 MB on one worker and on two, beside what its mapper alone gains."""
    copies = COPIES * bench.scale
    path, answer = data.text(copies), word_counts(copies)
    job = partial(jobs.word_count, jobs.lines(path, max_split_size="auto"))
    with _cluster_and_pool(bench) as (client, pool):
        addresses = sorted(client.nthreads())
        alone = partial(_time_maps, pool, count_words, path)
        trials = {
            "one worker": bench.trial(client, job, answer, workers=addresses[:1]),
            "two workers": bench.trial(client, job, answer, workers=addresses[:2]),
            "the mapper alone, one process": partial(alone, _even_edges(path, 1)),
            "the mapper alone, two processes": partial(alone, _even_edges(path, 2)),
        }
        one, two, one_alone, two_alone = bench.compare(trials)
    bench.figure("the mapper alone, two against one", f"{one_alone / two_alone:.2f} times")
    bench.target("Two workers: speed against one", one / two, at_least=1.8)


def index_alone(bench: Bench) -> None:
    """The race's index, against its mapper and reducer alone in the same tasks, with no shuffle."""
    copies, cores = COPIES * bench.scale, bench.workers
    path = data.text(copies)
    source = jobs.lines(path, block_size=bench.mebibytes(64))
    job = partial(jobs.index, source, reducers=cores)
    edges = [*(split.start for split in job(path.parent).plan().splits), path.stat().st_size]
    answer = Answer(answers.in_any_order, data.lines_per_word(copies))

    def alone() -> float:
        mapping = _time_maps(pool, jobs.words_and_offsets, path, edges)
        return mapping + _time_tasks(pool, _reduce_and_drop, range(cores))

    with _cluster_and_pool(bench, partial(_group_offsets, path, cores)) as (client, pool):
        trials = {"its functions alone": alone, "the job": bench.trial(client, job, answer)}
        floor, ours = bench.compare(trials)
    bench.figure("the functions' share of the job's time", f"{floor / ours:.0%}")


@contextmanager
def _cluster_and_pool(
    bench: Bench, prepare: Callable[[], object] = int
) -> Iterator[tuple[Client, Executor]]:
    """Processes that start while the cluster runs get its workers' malloc settings."""
    spawn = multiprocessing.get_context("spawn")
    ready = spawn.Barrier(bench.workers + 1)
    with (
        bench.cluster() as client,
        ProcessPoolExecutor(bench.workers, spawn, _start, (prepare, ready)) as pool,
    ):
        for _ in range(bench.workers):
            pool.submit(int)
        ready.wait()
        yield client, pool


def _start(prepare: Callable[[], object], ready) -> None:
    try:
        prepare()
    finally:
        ready.wait()


def _even_edges(path: Path, parts: int) -> list[int]:
    return [path.stat().st_size * part // parts for part in range(parts + 1)]


def _time_tasks(pool: Executor, function: Callable[..., None], *arguments: Sequence[int]) -> float:
    began = time.perf_counter()
    _drop(pool.map(function, *arguments))
    return time.perf_counter() - began


def _time_maps(pool: Executor, function: Callable, path: Path, edges: Sequence[int]) -> float:
    return _time_tasks(pool, partial(_map_and_drop, function, path), edges, edges[1:])


def _map_and_drop(function: Callable, path: Path, start: int, end: int) -> None:
    drop = _drop
    with path.open("rb") as stream:
        if start:
            stream.seek(start)
            stream.readline()
        while (left := end - stream.tell()) > 0:
            for line in (stream.read(min(left, MIB)) + stream.readline()).decode().split("\n"):
                drop(function(start, line))


def _group_offsets(path: Path, reducers: int) -> None:
    groups: dict[str, array] = collections.defaultdict(partial(array, "q"))
    offset, partition_of = 0, HashPartitioner()
    with path.open("rb") as stream:
        for line in stream:
            for word in line.decode().split():
                groups[word].append(offset)
            offset += len(line)
    for word in sorted(groups):
        _partitions[partition_of(word, reducers)].append((word, groups[word]))


def _reduce_and_drop(partition: int) -> None:
    for word, offsets in _partitions[partition]:
        _drop(jobs.count_distinct(word, iter(offsets)))
