"""Running one job at several block sizes and worker counts."""

import warnings
from collections.abc import Iterable
from typing import Any

from mr_dask.core.errors import OutputError, UsageError
from mr_dask.core.sizes import Size, parse_size
from mr_dask.job import Job
from mr_dask.protocol.file_input import AUTO
from mr_dask.protocol.planning.splitting import parse_count
from mr_dask.storage.location import PathLike
from mr_dask.tuning.result import SweepResult, check_report_folder

# As the default, this very tuple stands for sizes that fit the input.
BLOCK_SIZES = ("1MiB", "8MiB", "32MiB", "128MiB")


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
    """Time `job` at each block size on each number of workers, without division and with it.

    The job's output is never written. Its mapper and reducer run `repeats + 1` times per point.

    Args:
        block_sizes: Sizes, or "auto". Left out: "auto", and up to four sizes that fit the input,
            from about 64 splits for each core to one for each file, and at most 1 GiB.
        workers: Default: one, and all there are.
        scheduler: As for `Job.run`. Some of its workers are used, and it is never resized.
        repeats: Timed runs per point, after one that warms up and compares the results.
        report: A folder for sweep.html, sweep.json and the plots.
        progress: Print a line on stderr after each run.
    """
    # Every worker imports this module with the package, and none needs these.
    from mr_dask.tuning.advice import find_warnings, recommend
    from mr_dask.tuning.measuring import measure, open_cluster
    from mr_dask.tuning.model import forecast
    from mr_dask.tuning.sizes import with_block_size

    if not isinstance(job, Job):
        raise UsageError(f"A sweep cannot run a {type(job).__name__}.\nGive it a Job.")
    sizes = None if block_sizes is BLOCK_SIZES else _parse_sizes(_several(block_sizes, "size"))
    counts = None
    if workers is not None:
        counts = sorted({parse_count(one, "A worker count") for one in _several(workers, "count")})
    repeats = parse_count(repeats, "repeats")
    # A missing file, or a size without its unit, is refused at once.
    with_block_size(job, sizes[0] if sizes else AUTO).plan()
    if report is not None:
        check_report_folder(report)
    with open_cluster(scheduler, counts) as client:
        measured = measure(client, job, sizes, counts, repeats, progress)
    whole = [point for point in measured.points if not point.divided]
    divided = [point for point in measured.points if point.divided]
    result = SweepResult(
        whole[0].typical.name,
        whole,
        recommend(whole, divided),
        list(find_warnings(measured.points, measured.fingerprints)),
        *forecast(whole, measured.seconds_per_launch, job.num_reducers),
        divided,
    )
    if report is not None:
        try:
            result.write_report(report)
        except OutputError as error:  # The measurements may have taken hours.
            warnings.warn(str(error), stacklevel=2)
    return result


def _parse_sizes(given: list[Any]) -> list[Size]:
    """In rising order, and then "auto"."""
    fixed = [size for size in given if size != AUTO]
    sizes = sorted({parse_size(size, "A block size") for size in fixed})
    return [*sizes, AUTO] if len(fixed) < len(given) else [*sizes]


def _several(given: Any, what: str) -> list[Any]:
    items = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not items:
        raise UsageError(f"The sweep has no {what} to try.\nGive at least one.")
    return items
