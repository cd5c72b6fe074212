"""`mr-dask jobs`, `wait`, `logs` and `cancel`: for the jobs that are on a cluster."""

import json
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mr_dask.cli.options import RunOptions
from mr_dask.cli.terminal import print_bytes, show, tell
from mr_dask.core.errors import JobCancelledError, JobFailedError
from mr_dask.views.progress import progress_line
from mr_dask.views.wording import aligned, format_seconds, one_line

if TYPE_CHECKING:
    from mr_dask.cluster.messages import JobStatus

_LISTING_VERSION = 1

JobId = Annotated[str, typer.Argument(metavar="ID", help="As `run --detach` or `jobs` printed it.")]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Its address or file. Default: Dask's scheduler-address."),
]


def jobs(
    scheduler: Scheduler = None,
    as_json: Annotated[bool, typer.Option("--json", metavar="", help="Print JSON.")] = False,
) -> None:
    """List a cluster's jobs."""
    from mr_dask.cluster.client.jobs import ClusterJobs

    statuses = ClusterJobs(scheduler).statuses().values()
    if as_json:
        show(json.dumps({"version": _LISTING_VERSION, "jobs": list(map(_as_json, statuses))}))
    elif statuses:
        rows = [("ID", "NAME", "DRIVER", "STATE", "TIME", "PROGRESS"), *map(_as_row, statuses)]
        show(aligned(rows, str.ljust))
    else:
        tell("The scheduler knows no jobs.")


def wait(
    id: JobId,
    scheduler: Scheduler = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write a page about the run.")
    ] = None,
    quiet: Annotated[
        bool, typer.Option("--quiet", "-q", metavar="", help="Show no progress or summary.")
    ] = False,
) -> None:
    """Wait for a detached job, and show its results. Ctrl-C leaves it running."""
    from mr_dask.cli.watch import present, show_progress
    from mr_dask.detached import find_job

    running = find_job(id, scheduler)
    try:
        present(
            running.wait_for_completion if quiet else lambda: show_progress(running),
            RunOptions(report=report, quiet=quiet),
        )
    except JobCancelledError as error:  # By someone else, so this command was not interrupted.
        raise JobFailedError(str(error)) from None


def logs(id: JobId, scheduler: Scheduler = None) -> None:
    """Print what a detached job has printed and logged so far."""
    from mr_dask.detached import find_job

    print_bytes([find_job(id, scheduler)._log()])


def cancel(id: JobId, scheduler: Scheduler = None) -> None:
    """Stop a job, unless it is already committing."""
    from mr_dask.detached import find_job

    running = find_job(id, scheduler)
    state = running.progress.state
    running.cancel()
    is_stoppable = state in ("starting", "planning", "running")
    tell(f"The job {id} was told to stop." if is_stoppable else f"The job {id} is already {state}.")


def _as_row(status: "JobStatus") -> tuple[str, ...]:
    return (
        status.id,
        one_line(status.name, 30),
        "detached" if status.detached else "client",
        status.progress.state,
        format_seconds(max((status.ended or time.time()) - status.submitted, 0)),
        progress_line(status.progress),
    )


def _as_json(status: "JobStatus") -> dict[str, Any]:
    def when(seconds: float | None) -> str | None:
        return datetime.fromtimestamp(seconds, UTC).isoformat() if seconds else None

    return {
        "id": status.id,
        "name": status.name,
        "detached": status.detached,
        "state": status.progress.state,
        "submitted": when(status.submitted),
        "ended": when(status.ended),
        "workers": status.progress.workers,
        "stages": [
            {name.lstrip("_"): value for name, value in vars(stage).items()}
            for stage in status.progress.stages
        ],
    }
