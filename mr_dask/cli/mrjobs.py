"""From an MRJob class and the command's options to a Job."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mr_dask.cli.formats import build_output, input_arguments
from mr_dask.cli.options import InputOptions, OutputOptions, SplitOptions, flag_of, given
from mr_dask.core.errors import UsageError
from mr_dask.job import Job
from mr_dask.mrjobs.chain import chain_of, steps_of
from mr_dask.mrjobs.classes import JobClass
from mr_dask.mrjobs.inputs import input_of
from mr_dask.protocol.file_input import FileInputFormat

_READING = {"recursive", "compression", "storage_options"}
_WRITING = {"output", "overwrite", "output_compression"}


def build_mrjob(
    found: JobClass,
    arguments: Sequence[str],
    paths: Sequence[str],
    reading: InputOptions,
    splitting: SplitOptions,
    writing: OutputOptions,
    settings: dict[str, Any],
) -> Job:
    """mrjob's own way to name the input and the output works too, among its `arguments`."""
    unfit = [*given(reading).keys() - _READING, *given(writing).keys() - _WRITING]
    if unfit := sorted(set(unfit) - ({"output_format"} if writing.is_null else set())):
        raise UsageError(
            f"{flag_of(unfit[0])} does not apply to an MRJob, whose protocols read and write its "
            "lines.\nLeave it out."
        )
    job = found.instance(arguments)
    steps = steps_of(job)
    if not (paths := [*paths, *job.options.args]) or "-" in paths:
        raise UsageError(
            "The job has no input files, and cannot read stdin.\n"
            "Give a file, folder or glob with --input."
        )
    source = input_of(steps[0], paths, input_arguments(FileInputFormat, reading, splitting))
    writing = replace(writing, output=writing.output or job.options.output_dir)
    if writing.output and not writing.is_null:
        writing = replace(writing, output_format="text", allow_line_breaks=True)
    output = build_output(writing, reading.storage_options)
    chain = chain_of(found, job, steps, source, combine=splitting.combine, **settings)
    return replace(chain, output=output)
