"""`mr-dask sweep`."""

from pathlib import Path
from typing import Annotated

import typer

from mr_dask.cli.options import (
    InputOptions,
    InputPaths,
    JobName,
    JobOptions,
    MorePaths,
    OutputOptions,
    SplitOptions,
    all_paths,
    warn_of_missing_unit,
)
from mr_dask.cli.terminal import show, tell
from mr_dask.core.errors import UsageError


def sweep(
    job: JobName,
    more_paths: MorePaths = None,
    *,
    block_sizes: Annotated[
        str | None,
        typer.Option(metavar="SIZE,...", help="Sizes, or auto. Default: some that fit the input."),
    ] = None,
    workers: Annotated[
        str | None, typer.Option(metavar="N,...", help="Default: one, and all there are.")
    ] = None,
    repeats: Annotated[int, typer.Option(metavar="N", min=1, help="Timed runs per point.")] = 3,
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Use some of its workers. Default: this machine."),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A folder for sweep.html and sweep.json.")
    ] = None,
    quiet: Annotated[
        bool, typer.Option("--quiet", "-q", metavar="", help="Show no progress.")
    ] = False,
    combine: Annotated[
        bool, typer.Option("--combine", metavar="", help="Let small files share a split.")
    ] = False,
    paths: InputPaths = None,
    reading: InputOptions,
    details: JobOptions,
) -> None:
    """Time a job at several block sizes and worker counts, without division and with it.

    For example: mr-dask sweep wordcount --input big.txt --block-sizes 1MiB,8MiB --workers 1,2
    """
    from mr_dask.cli.jobs import build_job
    from mr_dask.tuning import sweep as tuning
    from mr_dask.tuning.result import check_report_folder
    from mr_dask.tuning.text import tables

    inputs = all_paths(paths, more_paths)
    sizes = [] if block_sizes is None else [size.strip() for size in block_sizes.split(",")]
    for size in sizes:
        warn_of_missing_unit(size)
    if report:
        check_report_folder(report)
    result = tuning.sweep(
        build_job(job, inputs, reading, SplitOptions(combine=combine), OutputOptions(), details),
        sizes or tuning.BLOCK_SIZES,
        None if workers is None else _counts(workers),
        scheduler=scheduler,
        repeats=repeats,
        progress=not quiet,
    )
    try:
        for warning in result.warnings:
            tell(f"Warning: {warning}")
        show(tables(result))
    finally:  # Even if the table's reader has left.
        if report:
            result.write_report(report)
            if not quiet:
                tell(f"Report: {report / 'sweep.html'}")


def _counts(text: str) -> list[int]:
    try:
        return [int(count) for count in text.split(",")]
    except ValueError:
        raise UsageError(f"--workers cannot be {text!r}.\nGive whole numbers, as 1,2,4.") from None
