"""Timing a job at each point of a sweep."""

import itertools
import random
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from statistics import median
from typing import Any

from dask.system import CPU_COUNT

from mr_dask.cluster.client.connect import Client, connect, current_scheduler, worker_hosts
from mr_dask.cluster.client.deployment import Deployment
from mr_dask.cluster.client.local import local_cluster
from mr_dask.compile import compile_job
from mr_dask.core.errors import ClusterError, MapReduceError, UsageError
from mr_dask.core.sizes import Size
from mr_dask.description import in_order, with_outputs
from mr_dask.formats.iterable_input import IterableInputFormat
from mr_dask.job import Job
from mr_dask.result import JobResult
from mr_dask.running import RunningJob
from mr_dask.tuning.outputs import discarding, fingerprint, fingerprinting
from mr_dask.tuning.points import Crew, Place, Point, choose_crew, widest
from mr_dask.tuning.sizes import fitting_sizes, identity_of, undivided, with_block_size
from mr_dask.views.wording import counted, format_seconds, some_of

_MOST_LOCAL_WORKERS_PER_CORE = 8
_EMPTY_TASKS = 200
_POLL_SECONDS = 1


@dataclass(frozen=True)
class Measurements:
    """`points` has the undivided ones, by worker count and size, and then the divided ones."""

    points: list[Point]
    fingerprints: dict[Place, int]
    seconds_per_launch: float


@dataclass(frozen=True)
class _Setup:
    """What a point runs. `original` is the first place that has the same splits."""

    job: Job
    crew: Crew
    block_size: int
    original: Place


def measure(
    client: Client,
    job: Job,
    sizes: Sequence[Size] | None,
    counts: Sequence[int] | None,
    repeats: int,
    progress: bool,
) -> Measurements:
    """`sizes` and `counts` rise. Without them, the input and the cluster decide."""
    crews = _crews(client, counts)
    setups = _set_up(job, sizes or fitting_sizes(job, crews[max(crews)].slots), crews)
    originals = {place: setup for place, setup in setups.items() if setup.original == place}
    runs, fingerprints = _run_rounds(client, originals, repeats, progress)
    points = _points(setups, runs)
    return Measurements(points, fingerprints, _seconds_per_launch(client, widest(points)[0].crew))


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


def _set_up(job: Job, sizes: Sequence[Size], crews: Mapping[int, Crew]) -> dict[Place, _Setup]:
    may_divide = any(each.divide is not False for each in in_order(job))
    whole, divided = {}, {}
    for workers, crew in crews.items():
        firsts: dict[Hashable, Size] = {}
        for size in sizes:
            sized = with_block_size(job, size)
            plan = sized.plan(crew.slots)
            first = firsts.setdefault(identity_of(plan), size)
            longest = max([1, *(split.length for split in plan.splits)])
            setup = _Setup(
                sized, crew, longest if isinstance(size, str) else size, Place(first, workers, True)
            )
            whole[Place(size, workers)] = replace(
                setup, job=undivided(sized), original=Place(first, workers)
            )
            if may_divide and crew.slots > 1:  # A lone slot is never idle beside a task.
                divided[Place(size, workers, True)] = setup
    return whole | divided


def _teller(total: int, progress: bool) -> Callable[[str], None]:
    numbers = itertools.count(1)

    def tell(line: str) -> None:
        if progress:
            with suppress(BrokenPipeError):
                print(f"[{next(numbers)}/{total}] {line}", file=sys.stderr, flush=True)

    return tell


def _run_rounds(
    client: Client, setups: Mapping[Place, _Setup], repeats: int, progress: bool
) -> tuple[dict[Place, list[JobResult]], dict[Place, int]]:
    """Each place's timed runs, and the fingerprint of its output."""
    tell = _teller(len(setups) * (repeats + 1), progress)

    def run(place: Place, stand_in: Callable[[Any], Any], label: str) -> JobResult:
        job, crew = setups[place].job, setups[place].crew
        try:
            unwritten = replace(with_outputs(job, discarding), output=stand_in(job.output))
            result = _run(client, unwritten, crew)
        except MapReduceError as error:
            error.add_note(f"The sweep stopped at {place}.")
            raise
        tell(f"{label}: {place}, {format_seconds(result.seconds)}")
        return result

    fingerprints = {place: fingerprint(run(place, fingerprinting, "Warm-up")) for place in setups}
    runs: dict[Place, list[JobResult]] = {place: [] for place in setups}
    order = random.Random(0)
    for number in range(1, repeats + 1):
        # Each round visits every point, in a new order, so a drift in speed favours none.
        for place in order.sample(list(setups), len(setups)):
            runs[place].append(run(place, discarding, f"Round {number}"))
    return runs, fingerprints


def _points(setups: Mapping[Place, _Setup], runs: Mapping[Place, list[JobResult]]) -> list[Point]:
    times = {at: [run.seconds for run in runs[setup.original]] for at, setup in setups.items()}
    fewest = min(place.workers for place in setups)
    points = []
    for place, setup in setups.items():
        results = sorted(runs[setup.original], key=lambda result: result.seconds)
        base = times.get(place._replace(workers=fewest)) or times[Place(place.size, fewest)]
        points.append(
            Point(
                setup.block_size,
                setup.crew,
                times[place],
                typical=results[(len(results) - 1) // 2],
                speedup=median(base) / median(times[place]),
                auto=isinstance(place.size, str),
                divided=place.divided,
                same_as=None if setup.original == place else setups[setup.original].block_size,
            )
        )
    return points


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
