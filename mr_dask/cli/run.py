"""`mr-dask run`."""

from mr_dask.cli.options import (
    InputOptions,
    InputPaths,
    JobName,
    JobOptions,
    OutputOptions,
    RunOptions,
    SplitOptions,
)


def run(
    job: JobName,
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
    from mr_dask.cli.jobs import build_job
    from mr_dask.cli.watch import watch

    watch(build_job(job, paths, reading, splitting, writing, details), running)
