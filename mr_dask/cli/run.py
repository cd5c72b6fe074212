"""`mr-dask run`."""

from mr_dask.cli.options import (
    Detach,
    InputOptions,
    InputPaths,
    JobName,
    JobOptions,
    MorePaths,
    OutputOptions,
    RunOptions,
    SplitOptions,
    all_paths,
)


def run(
    job: JobName,
    more_paths: MorePaths = None,
    *,
    paths: InputPaths = None,
    reading: InputOptions,
    splitting: SplitOptions,
    writing: OutputOptions,
    details: JobOptions,
    running: RunOptions,
    is_detached: Detach = False,
) -> None:
    """Run a job.

    For example: mr-dask run wordcount --input 'books/*.txt' --output counts

    FILE.py may hold an MRJob, whose own arguments follow `--`.
    """
    from mr_dask.cli.formats import parse_storage_options
    from mr_dask.cli.jobs import build_job
    from mr_dask.cli.watch import detach, watch

    inputs = all_paths(paths, more_paths)
    start = detach if is_detached and not running.preview else watch
    built = build_job(job, inputs, reading, splitting, writing, details)
    start(built, running, parse_storage_options(reading.storage_options or ()))
