"""`mr-dask run`."""

from typing import Annotated

import typer

from mr_dask.cli.options import (
    InputOptions,
    InputPaths,
    JobName,
    JobOptions,
    OutputOptions,
    RunOptions,
    SplitOptions,
)
from mr_dask.core.errors import UsageError


def run(
    job: JobName,
    # What a shell makes of an unquoted glob after --input.
    more_paths: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="PATH")] = None,
    *,
    paths: InputPaths = None,
    reading: InputOptions,
    splitting: SplitOptions,
    writing: OutputOptions,
    details: JobOptions,
    running: RunOptions,
) -> None:
    """Run a job.

    For example: mr-dask run wordcount --input 'books/*.txt' --output counts
    """
    if more_paths and not paths:
        raise UsageError(
            f"{more_paths[0]!r} follows no option.\nName paths with --input and --output."
        )

    from mr_dask.cli.jobs import build_job
    from mr_dask.cli.watch import watch

    inputs = [*(paths or ()), *(more_paths or ())]
    watch(build_job(job, inputs, reading, splitting, writing, details), running)
