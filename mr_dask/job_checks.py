"""Catches mistakes in a Job when it is made, rather than on a worker."""

from __future__ import annotations

import inspect
import itertools
import math
import os
from collections import Counter
from collections.abc import Mapping
from typing import Any

from mr_dask.aggregators.base import Aggregator
from mr_dask.aggregators.sides import folds_in_maps
from mr_dask.core.errors import UsageError
from mr_dask.core.functions import BatchMapper, Mapper, PipeMapper, PipeReducer, Reducer
from mr_dask.core.showing import brief
from mr_dask.core.sizes import is_whole_number
from mr_dask.description import JobDescription, inputs_of, is_join, places_in_chain
from mr_dask.output_checks import check_apart
from mr_dask.protocol.input import InputFormat
from mr_dask.protocol.output import OutputFormat
from mr_dask.storage.location import locate, redact

MAX_REDUCERS = 100_000
MAX_MAPPER_THREADS = 1024

_MAPPERS = Mapper, BatchMapper, PipeMapper
_REDUCERS = Reducer, PipeReducer, Aggregator


def resolve_files(files: Any) -> tuple[str, ...]:
    """Local paths become absolute, so the job means the same wherever it is run from."""
    given = [files] if isinstance(files, str | os.PathLike) else files
    paths = [os.fspath(path) for path in given]
    paths = list(dict.fromkeys(path if "://" in path else locate(path).path for path in paths))
    for name, count in Counter(locate(path).name for path in paths).items():
        if count > 1:
            raise UsageError(f"Two of the job's files are named {name!r}.\nRename one of them.")
    return tuple(paths)


def check_job(job: JobDescription) -> None:
    _check_inputs(job)
    _check_function("reducer", job.reducer, "key, values", _REDUCERS)
    _check_function("combiner", job.combiner, "key, values", _REDUCERS)
    _check_aggregators(job.combiner, job.reducer)
    _check_function("partitioner", job.partitioner, "key, num_reducers", ())
    if not isinstance(job.output, OutputFormat | None):
        _refuse("output", job.output, 'Give a format, such as TextOutputFormat("counts").')
    _check_side_outputs(job.side_outputs)
    check_apart(places_in_chain(job))
    _check_resources(job.resources)
    _check_count("mapper_threads", job.mapper_threads, 1, MAX_MAPPER_THREADS)
    if not isinstance(job.name, str | None):
        _refuse("name", job.name, "Give a string.")
    if not isinstance(job.divide, bool | None):
        _refuse("divide", job.divide, "Give True, False or None.")
    _check_count("max_attempts", job.max_attempts, 1)
    _check_count("max_bad_records", job.max_bad_records, 0)
    if job.group_prefix is not None:
        _check_count("group_prefix", job.group_prefix, 1, 1_000)
    if job.num_reducers is not None:
        _check_count("num_reducers", job.num_reducers, 0, MAX_REDUCERS)
    for part in ("reducer", "combiner", "partitioner", "group_prefix"):
        if job.num_reducers == 0 and getattr(job, part) is not None:
            raise UsageError(
                f"With no reducers there is no shuffle, so the {part} would never be used.\n"
                "Leave out either that or num_reducers=0 (--reducers 0)."
            )


def _check_inputs(job: JobDescription) -> None:
    for source, mapper in inputs_of(job):
        if is_join(source):
            _check_inputs(source)
        elif not isinstance(source, InputFormat | JobDescription):
            _refuse("input", source, 'Give a format, such as TextInputFormat("books/*.txt").')
        _check_function("mapper", mapper, "key, value", _MAPPERS)
        if isinstance(mapper, PipeMapper) and job.mapper_threads != 1:
            _refuse("mapper_threads", job.mapper_threads, "Leave it out for a command.")


def _check_side_outputs(given: Any) -> None:
    remedy = 'Give formats by name, as {"removed": JsonLinesOutputFormat("removed")}.'
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        _refuse("side_outputs", given, remedy)
    for name, output in given.items():
        if not isinstance(output, OutputFormat):
            _refuse(f"side output {name!r}", output, remedy)


def _check_resources(given: Any) -> None:
    def is_valid(name: Any, amount: Any) -> bool:
        return isinstance(name, str) and isinstance(amount, int | float) and 0 < amount < math.inf

    if not isinstance(given, Mapping) or not all(itertools.starmap(is_valid, given.items())):
        _refuse("resources", given, 'Give positive amounts by name, as {"GPU": 1}.')


def _check_not_async(role: str, given: Any) -> None:
    inner = (getattr(given, name, None) for name in ("function", "map", "reduce", "__call__"))
    for function in (given, *inner):
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            waiting = ", and give the job mapper_threads=32 to wait for many records at once"
            raise UsageError(
                f"The job's {role} is an `async def`, which nothing would await.\n"
                f"Make it a plain function{waiting if role == 'mapper' else ''}."
            )


def _check_function(role: str, given: Any, arguments: str, classes: tuple[type, ...]) -> None:
    _check_not_async(role, given)
    if given is None or isinstance(given, classes):
        return
    if isinstance(given, type):
        _refuse(role, given, f"Give an instance, not the class: {given.__name__}().")
    remedy = f"Give a function that takes ({arguments})."
    if isinstance(given, _MAPPERS + _REDUCERS):
        _refuse(role, given, remedy)
    try:
        inspect.signature(given).bind(None, None)
    except TypeError:
        _refuse(role, given, remedy)
    except ValueError:  # Some compiled functions do not say what they take.
        return


def _check_aggregators(combiner: Any, reducer: Any) -> None:
    if folds_in_maps(combiner):
        raise UsageError(
            f"The job's combiner cannot be {_name_of(combiner)}: of the aggregators, only a bare "
            "Sum(), Min() or Max() can.\n"
            "Give it as the reducer alone, which also folds in the maps."
        )
    if folds_in_maps(reducer) and combiner is not None:
        raise UsageError(
            f"The reducer {_name_of(reducer)} takes no combiner, since it folds in the maps by "
            "itself.\nLeave the combiner out."
        )


def _name_of(aggregator: Aggregator) -> str:
    kind = type(aggregator)
    return f"{kind.__name__}()" if kind.__repr__ is object.__repr__ else repr(aggregator)


def _check_count(name: str, given: Any, least: int, most: int | None = None) -> None:
    if not is_whole_number(given) or given < least or (most and given > most):
        bounds = f"from {least} to {most:,}" if most else f"of at least {least}"
        _refuse(name, given, f"Give a whole number {bounds}.")


def _refuse(name: str, given: Any, remedy: str) -> None:
    text = redact(given) if isinstance(given, str) else given
    shown = getattr(given, "__qualname__", None) or brief(text)
    if inspect.isfunction(given):
        shown += f"({', '.join(inspect.signature(given).parameters)})"
    raise UsageError(f"The job's {name} cannot be {shown}.\n{remedy}")
