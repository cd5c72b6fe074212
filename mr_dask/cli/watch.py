"""Running a job for someone who is watching: progress, then results, a summary and a report."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mr_dask.cli.head_start import FORK_SERVER
from mr_dask.cli.options import RunOptions
from mr_dask.cli.terminal import print_pairs, show, tell
from mr_dask.cluster.client.deployment import Deployment
from mr_dask.compile import compile_job
from mr_dask.core.errors import JobFailedError, OutputError, UsageError
from mr_dask.job import Job
from mr_dask.protocol.checkpoint import Checkpoint
from mr_dask.result import JobResult
from mr_dask.running import RunningJob, run_to_end
from mr_dask.views.following import shares_terminal_with_stdout
from mr_dask.views.summary import summary_text

_REFRESH_SECONDS = 0.15


def watch(job: Job, options: RunOptions, storage_options: Mapping[str, Any] | None = None) -> None:
    """Run `job` as the options say. What has no output is printed."""
    if options.preview:
        show(str(job.preview(options.preview)))
    else:
        present(lambda: _run(job, options, _checkpoint(options, storage_options)), options)


def detach(job: Job, options: RunOptions, storage_options: Mapping[str, Any] | None = None) -> None:
    if options.workers or options.report:
        raise UsageError(
            "--detach takes neither --workers nor --report.\n"
            "Name a cluster with --scheduler, and give --report to `mr-dask wait`."
        )
    checkpoint = _checkpoint(options, storage_options)
    show(job.submit(options.scheduler, checkpoint=checkpoint, detach=True).id)


def present(wait_for_result: Callable[[], JobResult], options: RunOptions) -> None:
    if options.report:
        _check_report_path(options.report)
    try:
        result = wait_for_result()
    except JobFailedError as error:
        if error.result:
            try:
                _write_report(error.result, options)
            except OutputError as lesser:
                tell(str(lesser))
        raise
    try:
        print_pairs(result.records)
    finally:
        if not options.quiet:
            tell(summary_text(result))
        _write_report(result, options)


def _checkpoint(options: RunOptions, storage: Mapping[str, Any] | None) -> Checkpoint | None:
    path = options.checkpoint
    return None if path is None else Checkpoint(path, storage_options=storage)


def _run(job: Job, options: RunOptions, checkpoint: Checkpoint | None) -> JobResult:
    deployment = Deployment(
        options.scheduler,
        is_watched=not options.quiet,
        local_workers=options.workers,
        stdout_is_taken=job.output is None or (not options.quiet and shares_terminal_with_stdout()),
        fork_server=FORK_SERVER,
    )
    with deployment.head_start():
        program = compile_job(job, checkpoint)
        # A debugger needs the terminal to itself.
        if options.quiet or deployment.is_synchronous:
            return run_to_end(program, deployment)
        return _follow(RunningJob(program, deployment))


def _follow(running: RunningJob) -> JobResult:
    try:
        return show_progress(running)
    except KeyboardInterrupt:
        # It may have come while we were drawing, and so not have reached the job.
        running.cancel()
        return running.wait_for_completion()


def show_progress(running: RunningJob) -> JobResult:
    # Loading rich need not hold up the cluster.
    from mr_dask.views.displays import progress_display

    link = None
    with progress_display(tell, time.monotonic()) as display:
        while True:
            # The job's own error may be a TimeoutError too, so its state says when it has ended.
            with suppress(TimeoutError):
                running.wait_for_completion(timeout=_REFRESH_SECONDS)
            progress = running.progress
            if not link and (link := progress.dashboard_link):
                tell(f"Dashboard: {link}")
            display(progress)
            if progress.state in ("done", "failed", "cancelled"):
                return running.wait_for_completion()


def _check_report_path(path: Path) -> None:
    """Before the run, which may be long."""
    if path.suffix.lower() not in (".html", ".htm") or not path.parent.is_dir() or path.is_dir():
        raise UsageError(
            f"--report cannot be {path}.\nName a .html file in a local folder that exists."
        )


def _write_report(result: JobResult, options: RunOptions) -> None:
    if options.report:
        result.write_report(options.report)
        if not options.quiet:
            tell(f"Report: {options.report}")
