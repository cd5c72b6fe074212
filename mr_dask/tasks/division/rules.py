"""Which stages may be divided, as far as their jobs show before they run."""

import inspect
from collections.abc import Iterator
from functools import partial
from typing import Any

from mr_dask.core.functions import BatchMapper, PipeMapper, PipeReducer
from mr_dask.core.why_whole import DIVIDE_IS_OFF, ONE_REDUCER
from mr_dask.protocol.input import InputFormat
from mr_dask.tasks.division.guard import is_ours
from mr_dask.tasks.program import Program, Stage
from mr_dask.tasks.sinks import OutputSink, SampleSink, ShuffleSink
from mr_dask.tasks.sources import SplitSource


def why_whole(program: Program, stage: Stage) -> str | None:
    """A clause for the user, if the stage's tasks must be left whole."""
    if isinstance(stage.sink, SampleSink):
        return "it takes a sample"
    if any(program.jobs[step.job].divide is False for step in stage.steps):
        return DIVIDE_IS_OFF
    return next(filter(None, _doubts(program, stage)), None)


def _doubts(program: Program, stage: Stage) -> Iterator[str | None]:
    for role, function in _functions_in_doubt(program, stage):
        yield _why_stateful(role, function)
    for place, step in enumerate(stage.steps):
        job = program.jobs[step.job]
        if job.divide is None and step.kind == "reduce" and job.num_reducers == 1:
            yield ONE_REDUCER
        if job.divide is None and place and isinstance(step.function, BatchMapper):
            yield "a batch mapper later in its chain would get other batches"
    for sink in stage.sinks:
        shows_pieces = isinstance(sink, OutputSink) and not sink.hides_pieces
        if shows_pieces and program.jobs[sink.job].divide is None:
            yield "its output is not files"


def roots_to_watch(program: Program, stage: Stage) -> list[Any] | None:
    """The user's objects that might keep state. None if the user has vouched for them all."""
    if all(program.jobs[step.job].divide for step in stage.steps):
        return None
    roots = [function for _, function in _functions_in_doubt(program, stage)]
    if isinstance(stage.source, SplitSource) and not program.jobs[stage.steps[0].job].divide:
        wrapped = getattr(stage.source.format, "format", stage.source.format)
        # Ours keep none, and one may hold all of its input.
        borrowed = wrapped._borrowed_code() if isinstance(wrapped, InputFormat) else ()
        if not all(map(is_ours, [type(stage.source.format), type(wrapped), *borrowed])):
            roots.append(stage.source.format)
    return roots


def _functions_in_doubt(program: Program, stage: Stage) -> Iterator[tuple[str, Any]]:
    for step in stage.steps:
        if not program.jobs[step.job].divide:
            yield "mapper" if step.kind == "map" else "reducer", step.function
    if isinstance(stage.sink, ShuffleSink) and not program.jobs[stage.sink.job].divide:
        yield "combiner", stage.sink.combiner
        yield "partitioner", stage.sink.partitioner


def _why_stateful(role: str, function: Any) -> str | None:
    """A reason, if this is of a kind that is made to keep state across a task."""
    while isinstance(function, BatchMapper) or type(function) is partial:
        function = function.function if isinstance(function, BatchMapper) else function.func
    if isinstance(function, PipeMapper | PipeReducer):
        return f"its {role} is a command, which may keep state"
    is_plain = inspect.isfunction(function) or inspect.isbuiltin(function)
    if function is None or is_plain or is_ours(type(function)):
        return None
    owner = type(getattr(function, "__self__", function)).__name__
    return f"its {role} is an object of the class {owner}, which may keep state"
