"""`mr-dask run`."""

from typing import Annotated, Any

import typer
from typer.core import TyperCommand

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


class RunCommand(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Typer would show the hidden paths too, as if they could stand without --input."""
        return ["JOB", "[OPTIONS]"]


def run(
    job: JobName,
    # What a shell makes of an unquoted glob after --input.
    more_paths: Annotated[list[str] | None, typer.Argument(hidden=True)] = None,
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
