"""A chain of jobs as the workers see it: stages, whose tasks each run a row of steps."""

import decimal
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from mr_dask.core.context import TaskContext
from mr_dask.core.resources import Resources
from mr_dask.protocol.checkpoint import Checkpoint
from mr_dask.protocol.input import InputFormat
from mr_dask.protocol.output import OutputFormat
from mr_dask.tasks.sinks import Sink
from mr_dask.tasks.sources import Source, SplitSource
from mr_dask.tasks.steps import Chunks


@dataclass(frozen=True)
class JobParts:
    """What a job asks for, apart from its input, its functions and its shuffle."""

    name: str
    output: OutputFormat[Any, Any] | None
    num_reducers: int | None
    files: tuple[str, ...]
    max_attempts: int
    speculative: bool
    max_bad_records: int
    divide: bool | None
    side_outputs: Mapping[str, OutputFormat[Any, Any]]
    resources: Resources
    mapper_threads: int


@dataclass(frozen=True)
class Step:
    """One job's mapper or reducer. It is not `counted` where it only repeats another stage's.

    A job that reads several inputs has a `branch` of maps for each. In a preview, its pairs pass
    through a `tap`.
    """

    job: int
    kind: Literal["map", "reduce"]
    function: Any
    branch: int = 0
    counted: bool = True
    tap: Callable[[Chunks, TaskContext], Chunks] | None = None

    def tapped(self, chunks: Chunks, context: TaskContext) -> Chunks:
        return self.tap(chunks, context) if self.tap else chunks


@dataclass(frozen=True)
class Stage:
    """Tasks that read one source, and run the same steps.

    Each sink takes the pairs of its job's step here, or what that writes to a side output. They
    are in the order of those steps.
    """

    source: Source
    steps: tuple[Step, ...]
    sinks: tuple[Sink, ...]

    @property
    def sink(self) -> Sink:
        """That of the last step."""
        return self.sinks[-1]

    def place_of(self, sink: Sink) -> int:
        """Which step feeds it."""
        return next(place for place, step in enumerate(self.steps) if step.job == sink.job)


def _decimal_context() -> decimal.Context:
    (context := decimal.getcontext().copy()).clear_flags()
    return context


@dataclass(frozen=True)
class Program:
    """Jobs and stages each come after those that they read."""

    jobs: tuple[JobParts, ...]
    stages: tuple[Stage, ...]
    checkpoint: Checkpoint | None = None
    # The caller's. A worker's threads would otherwise round by the default one.
    decimal_context: decimal.Context = field(default_factory=_decimal_context)

    @property
    def formats(self) -> list[InputFormat[Any, Any]]:
        """Each input format that is read, once."""
        sources = (stage.source for stage in self.stages if isinstance(stage.source, SplitSource))
        return list({id(source.format): source.format for source in sources}.values())

    @property
    def outputs(self) -> dict[tuple[int, str | None], OutputFormat[Any, Any]]:
        """By job, and by name for a side output. The last job's own comes last."""
        return {
            (number, name): output
            for number, job in enumerate(self.jobs)
            for name, output in [*job.side_outputs.items(), (None, job.output)]
            if output is not None
        }

    def formats_and_outputs(self) -> list[Any]:
        """All of the user's objects that the driver calls."""
        return [*self.formats, *self.outputs.values()]

    def with_formats_and_outputs(self, others: list[Any]) -> "Program":
        new = dict(zip(map(id, self.formats_and_outputs()), others, strict=True))
        stages = (
            replace(stage, source=SplitSource(new[id(stage.source.format)]))
            if isinstance(stage.source, SplitSource)
            else stage
            for stage in self.stages
        )
        jobs = (
            replace(
                job,
                output=new.get(id(job.output)),
                side_outputs={name: new[id(each)] for name, each in job.side_outputs.items()},
            )
            for job in self.jobs
        )
        return replace(self, jobs=tuple(jobs), stages=tuple(stages))
