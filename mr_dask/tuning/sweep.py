"""Running one job at several block sizes and worker counts."""

from __future__ import annotations

import itertools
import random
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from mr_dask.cluster.layout import default_num_reducers
from mr_dask.core.errors import UsageError
from mr_dask.core.settings import load_settings
from mr_dask.core.sizes import Size, parse_size
from mr_dask.formats.iterable import IterableInputFormat
from mr_dask.formats.multiple import MultipleInputs
from mr_dask.job import Job
from mr_dask.result import JobResult
from mr_dask.storage.location import PathLike
from mr_dask.tuning import model
from mr_dask.tuning.advice import find_warnings, recommend
from mr_dask.tuning.outputs import Fingerprinting, discarding, fingerprint
from mr_dask.tuning.points import Crew, Point, choose_crew, describe_point, widest
from mr_dask.tuning.result import SweepResult, make_report_folder
from mr_dask.views.wording import counted, format_seconds

if TYPE_CHECKING:
    from distributed import Client

BLOCK_SIZES = ("1MiB", "8MiB", "32MiB", "128MiB")
_MOST_LOCAL_WORKERS_PER_CORE = 8
_EMPTY_TASKS = 200

# A block size and a worker count.
_Place: TypeAlias = tuple[int, int]


def sweep(
    job: Job,
    block_sizes: Iterable[Size] = BLOCK_SIZES,
    workers: Iterable[int] | None = None,
    *,
    scheduler: Any = None,
    repeats: int = 3,
    report: PathLike | None = None,
    progress: bool = True,
) -> SweepResult:
    """Time `job` at each block size on each number of workers, and recommend a size.

    The job's output is never written. Its mapper and reducer run `repeats + 1` times per point.

    Args:
        workers: Default: one, and all there are.
        scheduler: As for `Job.run`. Some of its workers are used, and it is never resized.
        repeats: Timed runs per point, after one that warms up and compares the results.
        report: A folder for sweep.json and the plots.
        progress: Print a line on stderr after each run.
    """
    sizes = sorted({parse_size(size, "A block size") for size in _several(block_sizes, "size")})
    counts = None if workers is None else sorted(set(map(_count, _several(workers, "count"))))
    _count(repeats, "repeats")
    jobs = {size: _with_block_size(job, size) for size in sizes}
    jobs[sizes[0]].plan()  # A missing file, or a size without its unit, is refused at once.
    cluster = _cluster(scheduler, counts)
    if report is not None:
        make_report_folder(report)
    with cluster as client:
        crews = _crews(client, counts)
        total = len(sizes) * len(crews) * (repeats + 1)
        points, fingerprints = _measure(client, jobs, crews, repeats, _teller(total, progress))
        launch = _seconds_per_launch(client, widest(points)[0].crew)
    predictions, checks = [], []
    if usable := model.fittable(points):
        limit, reducers = load_settings().max_splits, partial(_reducers, job, usable[0])
        predictions = list(model.predict(usable, launch, reducers, limit))
        checks = list(model.check(usable, launch))
    warnings = list(find_warnings(points, fingerprints))
    name = points[0].typical.name
    result = SweepResult(name, points, recommend(points), warnings, predictions, checks)
    if report is not None:
        result.write_report(report)
    return result


def _several(given: Any, what: str) -> list[Any]:
    items = [given] if isinstance(given, str | int) else list(given)
    if not items:
        raise UsageError(f"The sweep has no {what} to try.\nGive at least one.")
    return items


def _count(given: Any, name: str = "A worker count") -> int:
    if not isinstance(given, int) or given < 1:
        raise UsageError(f"{name} cannot be {given!r}.\nGive a positive whole number.")
    return given


def _with_block_size(source: Any, size: int) -> Any:
    """A job, or the input of one, with every file in it cut at this size."""
    if isinstance(source, Job):
        return replace(source, input=_with_block_size(source.input, size))
    if isinstance(source, MultipleInputs):
        return MultipleInputs(
            (_with_block_size(one, size), mapper) for one, mapper in source.inputs
        )
    try:
        return source._with(block_size=size, min_split_size=1, max_split_size=None)
    except UsageError:
        raise UsageError(
            f"{type(source).__name__} has no block size to vary.\n"
            "Sweep a job that reads files through a FileInputFormat."
        ) from None


def _cluster(scheduler: Any, counts: Sequence[int] | None) -> AbstractContextManager[Client]:
    from dask.system import CPU_COUNT

    from mr_dask.cluster.connect import connect, current_scheduler
    from mr_dask.cluster.local import local_cluster

    if scheduler == "synchronous":
        raise UsageError("A sweep needs workers.\nLeave out the scheduler, or name a real one.")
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
    from mr_dask.cluster.connect import worker_hosts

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
            print(f"[{next(numbers)}/{total}] {line}", file=sys.stderr, flush=True)

    return tell


def _measure(
    client: Client,
    jobs: Mapping[int, Job],
    crews: Mapping[int, Crew],
    repeats: int,
    tell: Callable[[str], None],
) -> tuple[list[Point], dict[_Place, int]]:
    def run(place: _Place, output: Any, label: str) -> JobResult:
        size, workers = place
        result = _run(client, replace(jobs[size], output=output), crews[workers])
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
    points = []
    for (size, workers), results in runs.items():
        typical = sorted(results, key=lambda result: result.seconds)[(repeats - 1) // 2]
        points.append(Point(size, crews[workers], [one.seconds for one in results], typical))
    return points, fingerprints


def _run(client: Client, job: Job, crew: Crew) -> JobResult:
    running = job._submit(client, workers=crew.addresses)
    try:
        return running.wait_for_completion()
    except KeyboardInterrupt:
        running._stop()
        raise


def _reducers(job: Job, measured: Point, input_bytes: int) -> int:
    """How many the job would have on an input of this size."""
    shuffles = any(task.kind == "reduce" for task in measured.tasks)
    return (job.num_reducers or default_num_reducers(input_bytes)) if shuffles else 0


def _seconds_per_launch(client: Client, crew: Crew) -> float:
    """What a task costs when there is nothing to do but launch it."""
    nothing = IterableInputFormat([(0, 0)] * _EMPTY_TASKS, num_splits=_EMPTY_TASKS)
    job = Job(nothing, output=discarding(None), num_reducers=0)
    return _run(client, job, crew).seconds / _EMPTY_TASKS
