"""Timing a job at each point of a sweep."""

import itertools
import random
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from functools import partial
from statistics import median
from typing import Any, TypeAlias

from dask.system import CPU_COUNT

from mr_dask.cluster.client.connect import Client, connect, current_scheduler, worker_hosts
from mr_dask.cluster.client.deployment import Deployment
from mr_dask.cluster.client.local import local_cluster
from mr_dask.compile import compile_job
from mr_dask.core.errors import ClusterError, MapReduceError, UsageError
from mr_dask.description import rewrite_chain
from mr_dask.formats.iterable_input import IterableInputFormat
from mr_dask.job import Job
from mr_dask.result import JobResult
from mr_dask.running import RunningJob
from mr_dask.tuning.outputs import Fingerprinting, discarding, fingerprint
from mr_dask.tuning.points import Crew, Point, choose_crew, describe_point, widest
from mr_dask.views.wording import counted, format_seconds, some_of

_MOST_LOCAL_WORKERS_PER_CORE = 8
_EMPTY_TASKS = 200
_POLL_SECONDS = 1

# A block size and a worker count.
_Place: TypeAlias = tuple[int, int]


@dataclass(frozen=True)
class Measurements:
    points: list[Point]
    fingerprints: dict[_Place, int]
    seconds_per_launch: float


def measure(
    client: Client,
    jobs: Mapping[int, Job],
    counts: Sequence[int] | None,
    repeats: int,
    progress: bool,
) -> Measurements:
    """`jobs` has the job for each block size, and `counts` the rising numbers of workers."""
    crews = _crews(client, counts)
    tell = _teller(len(jobs) * len(crews) * (repeats + 1), progress)
    points, fingerprints = _run_points(client, jobs, crews, repeats, tell)
    return Measurements(points, fingerprints, _seconds_per_launch(client, widest(points)[0].crew))


def with_block_size(job: Job, size: int) -> Job:
    """The job, with every file that its chain reads cut at this size."""
    return rewrite_chain(job, lambda same: same, partial(_cut_at, size))


def _cut_at(size: int, source: Any) -> Any:
    try:
        return source._with(block_size=size, min_split_size=1, max_split_size=None)
    except UsageError:
        raise UsageError(
            f"{type(source).__name__} has no block size to vary.\n"
            "Sweep a job that reads files through a FileInputFormat."
        ) from None


def open_cluster(scheduler: Any, counts: Sequence[int] | None) -> AbstractContextManager[Client]:
    if scheduler == "synchronous":
        raise UsageError(
            "A sweep needs workers.\nLeave out the scheduler, or name a real one. "
            "To debug the job, run it on its own (mr-dask run)."
        )
    if scheduler is not None or (scheduler := current_scheduler()) is not None:
        return connect(scheduler)
    most = counts[-1] if counts else CPU_COUNT
    if most > (limit := _MOST_LOCAL_WORKERS_PER_CORE * CPU_COUNT):
        raise UsageError(
            f"{most:,} workers are too many for {counted(CPU_COUNT, 'core')}.\n"
            f"Ask for at most {limit}, or name a scheduler. Larger clusters are predicted."
        )
    return local_cluster(most)


def _crews(client: Client, counts: Sequence[int] | None) -> dict[int, Crew]:
    hosts = worker_hosts(client)
    counts = counts or sorted({1, max(len(hosts), 1)})
    if counts[-1] > len(hosts):
        raise UsageError(
            f"The sweep needs {counted(counts[-1], 'worker')}, and the cluster has {len(hosts)}.\n"
            "Ask for fewer, or add workers first: a sweep never resizes a cluster."
        )
    return {count: choose_crew(hosts, count) for count in counts}


def _teller(total: int, progress: bool) -> Callable[[str], None]:
    numbers = itertools.count(1)

    def tell(line: str) -> None:
        if progress:
            with suppress(BrokenPipeError):
                print(f"[{next(numbers)}/{total}] {line}", file=sys.stderr, flush=True)

    return tell


def _run_points(
    client: Client,
    jobs: Mapping[int, Job],
    crews: Mapping[int, Crew],
    repeats: int,
    tell: Callable[[str], None],
) -> tuple[list[Point], dict[_Place, int]]:
    def run(place: _Place, output: Any, label: str) -> JobResult:
        size, workers = place
        try:
            result = _run(client, replace(jobs[size], output=output), crews[workers])
        except MapReduceError as error:
            error.add_note(f"The sweep stopped at {describe_point(*place)}.")
            raise
        tell(f"{label}: {describe_point(*place)}, {format_seconds(result.seconds)}")
        return result

    places = [(size, workers) for workers in crews for size in jobs]
    fingerprints = {at: fingerprint(run(at, Fingerprinting(), "Warm-up")) for at in places}
    runs: dict[_Place, list[JobResult]] = {place: [] for place in places}
    order = random.Random(0)
    for number in range(1, repeats + 1):
        # Each round visits every point, in a new order, so a drift in speed favours none.
        for at in order.sample(places, len(places)):
            runs[at].append(run(at, discarding(jobs[at[0]].output), f"Round {number}"))
    times = {at: [result.seconds for result in results] for at, results in runs.items()}
    points = []
    for (size, workers), results in runs.items():
        typical = sorted(results, key=lambda result: result.seconds)[(repeats - 1) // 2]
        speedup = median(times[size, min(crews)]) / median(times[size, workers])
        points.append(Point(size, crews[workers], times[size, workers], typical, speedup))
    return points, fingerprints


def _run(client: Client, job: Job, crew: Crew) -> JobResult:
    running = RunningJob(compile_job(job), Deployment(client, crew.addresses))
    try:
        while running.progress.state not in ("done", "failed", "cancelled"):
            # The job would wait long for a new worker, which could not join the crew anyway.
            with suppress(TimeoutError):
                running.wait_for_completion(timeout=_POLL_SECONDS)
            if running.progress.workers < len(crew.addresses):
                _check_present(client, crew)
        result = running.wait_for_completion()
    finally:
        running._stop()
    _check_present(client, crew)
    return result


def _check_present(client: Client, crew: Crew) -> None:
    """A job outlives a worker, but its time would then pass for that of the whole crew."""
    if gone := sorted(crew.addresses - client.nthreads().keys()):
        raise ClusterError(
            f"The cluster lost {some_of(gone)} during the sweep, so times no longer compare.\n"
            "Look at the workers' logs and memory limit, turn off adaptive scaling, and try again."
        )


def _seconds_per_launch(client: Client, crew: Crew) -> float:
    """What a task costs when there is nothing to do but launch it."""
    nothing = IterableInputFormat([(0, 0)] * _EMPTY_TASKS, num_splits=_EMPTY_TASKS)
    job = Job(nothing, output=discarding(None), num_reducers=0)
    return _run(client, job, crew).seconds / _EMPTY_TASKS
