"""From the command's JOB and options to a Job. An option overrides what a job's file says."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, takewhile
from pathlib import Path
from typing import Any

from mr_dask import formats
from mr_dask.cli.built_in import BUILT_IN_JOBS, built_in_parts
from mr_dask.cli.formats import (
    build_input,
    build_output,
    input_arguments,
    output_arguments,
    parameter_names,
    with_evident_format,
)
from mr_dask.cli.job_file import load_job_file
from mr_dask.cli.options import InputOptions, JobOptions, OutputOptions, SplitOptions, given
from mr_dask.core.errors import UsageError
from mr_dask.description import places_in_chain, rewrite_chain, with_outputs
from mr_dask.job import Job
from mr_dask.mrjobs.classes import JobClass
from mr_dask.protocol.file_input import FileInputFormat, FileOptions
from mr_dask.protocol.file_output import FileOutputFormat

_FILE_ARGUMENTS = ("paths", *FileOptions.__annotations__)


def build_job(
    name: str,
    paths: Sequence[str] | None,
    reading: InputOptions,
    splitting: SplitOptions,
    writing: OutputOptions,
    details: JobOptions,
) -> Job:
    settings = given(details)
    if details.divide is False:
        settings["divide"] = False
    if details.resources:
        settings["resources"] = _parse_resources(details.resources)
    sides = _side_outputs(settings.pop("side_outputs", ()), writing, reading.storage_options)
    if settings.pop("pattern", None) is not None and name != "grep":
        raise UsageError("--pattern applies only to grep.\nLeave it out.")
    found = None if name in BUILT_IN_JOBS else load_job_file(name)
    paths, arguments = _apart_from_arguments(paths)
    if isinstance(found, JobClass):
        from mr_dask.cli.mrjobs import build_mrjob

        if sides:
            raise UsageError("An MRJob has no side outputs.\nLeave out --side-output.")
        return build_mrjob(found, arguments, paths, reading, splitting, writing, settings)
    paths += arguments  # Only an MRJob has any of its own.
    stem = Path(name).stem
    if isinstance(found, Job):
        reducers = settings.pop("num_reducers", found.num_reducers)
        found = _changed_throughout(found, **settings)
        if writing.overwrite and (sides or places_in_chain(found).folders):
            found = with_outputs(found, _overwriting)
            # Or it would be refused for having no files to apply to.
            has_files = writing.output or isinstance(found.output, FileOutputFormat)
            writing = replace(writing, overwrite=bool(has_files and not writing.is_null))
        return replace(
            found,
            input=_changed_input(found.input, paths, reading, splitting),
            output=_changed_output(found.output, writing, reading.storage_options),
            name=found.name or stem,
            num_reducers=reducers,
            side_outputs={**found.side_outputs, **sides},
        )
    if sides and not writing.output:
        writing = replace(writing, overwrite=False)
    reading = with_evident_format(paths, reading)
    parts = found or built_in_parts(name, details.pattern, reading)
    return Job(
        input=build_input(paths, reading, splitting),
        output=build_output(writing, reading.storage_options),
        name=stem,
        side_outputs=sides,
        **parts | settings,
    )


def job_to_plan(
    name: str | None, paths: Sequence[str] | None, reading: InputOptions, splitting: SplitOptions
) -> Job:
    if name is None:
        paths = list(chain(*_apart_from_arguments(paths)))
        return Job(build_input(paths, with_evident_format(paths, reading), splitting))
    return build_job(name, paths, reading, splitting, OutputOptions(), JobOptions())


def _apart_from_arguments(paths: Sequence[str] | None) -> tuple[list[str], list[str]]:
    """The words before `--`, and those after it."""
    words = iter(paths or ())
    return list(takewhile("--".__ne__, words)), list(words)


def _parse_resources(given: Sequence[str]) -> dict[str, float]:
    try:
        return {name: float(amount) for name, amount in (each.split("=") for each in given)}
    except ValueError:
        raise UsageError("A --resource lacks its name or its amount.\nWrite it as GPU=1.") from None


def _side_outputs(
    given: Sequence[str], writing: OutputOptions, storage_options: Sequence[str] | None
) -> dict[str, Any]:
    """Each is of the format that its folder's suffix names."""
    sides = {}
    for name, _, path in (each.partition("=") for each in given):
        if not (name and path):
            raise UsageError(
                "A --side-output lacks its name or its folder.\nWrite it as NAME=PATH."
            )
        options = OutputOptions(output=path, overwrite=writing.overwrite)
        sides[name] = build_output(options, storage_options)
    return sides


def _overwriting(output: Any) -> Any:
    is_files = isinstance(output, FileOutputFormat)
    return _changed_output(output, OutputOptions(overwrite=True), None) if is_files else output


def _changed_throughout(last: Job, files: Sequence[str] = (), **settings: Any) -> Job:
    return rewrite_chain(last, lambda job: replace(job, files=(*job.files, *files), **settings))


def _changed_input(
    old: Any, paths: Sequence[str] | None, reading: InputOptions, splitting: SplitOptions
) -> Any:
    if not (paths or given(reading) or given(splitting)):
        return old
    if isinstance(old, Job):
        return replace(old, input=_changed_input(old.input, paths, reading, splitting))
    if isinstance(old, formats.MultipleInputs | formats.Join):
        if paths:
            raise UsageError(
                "This job has several inputs, so --input cannot say which to replace.\n"
                "Set them in the job's file."
            )
        change = partial(_changed_input, paths=None, reading=reading, splitting=splitting)
        return rewrite_chain(Job(old), lambda same: same, change).input
    if isinstance(old, formats.CombineFileInputFormat):
        # Here --max-split-size bounds the shared splits.
        inner = _changed_input(old.format, paths, reading, replace(splitting, combine=False))
        return formats.CombineFileInputFormat(inner, splitting.max_split_size or old.max_split_size)
    if reading.input_format:
        return build_input(paths or getattr(old, "paths", None), reading, splitting)
    kind = type(old) if isinstance(old, FileInputFormat) else FileInputFormat
    changes = input_arguments(kind, reading, splitting) | ({"paths": paths} if paths else {})
    shared = {name: changes.pop(name) for name in _FILE_ARGUMENTS if name in changes}
    new = _made_again(old, changes) if changes else old
    new = new._with(**shared) if shared else new
    return formats.CombineFileInputFormat(new) if splitting.combine else new


def _changed_output(old: Any, writing: OutputOptions, storage_options: Sequence[str] | None) -> Any:
    if not given(writing):
        return old
    if not isinstance(old, FileOutputFormat) or writing.is_null:
        return build_output(writing, storage_options)
    if writing.output_format:
        return build_output(replace(writing, output=writing.output or old._url), storage_options)
    changes = output_arguments(type(old), writing, storage_options)
    place: dict[str, Any] = {
        "path": writing.output or old._url,
        "storage_options": old._storage_options,
    }
    if changes.keys() - {"overwrite", "storage_options"}:
        return _made_again(old, place | changes)
    # These need no constructor but the base class's, so they suit a user's own format too.
    new = copy.copy(old)
    kept = {name: getattr(old, name) for name in ("overwrite", "compression", "partition_by")}
    FileOutputFormat.__init__(new, **kept | place | changes)
    return new


def _made_again(old: Any, changes: Mapping[str, Any]) -> Any:
    """A format like `old`, which must keep each argument in an attribute of the same name."""
    try:
        kept = {name: getattr(old, name) for name in parameter_names(type(old)) - changes.keys()}
    except AttributeError:
        raise UsageError(
            f"The command cannot change the options of this job's {type(old).__name__}.\n"
            "Set them in the job's file."
        ) from None
    return type(old)(**kept, **changes)
