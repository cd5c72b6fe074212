"""A chain of jobs as the workers see it: stages, whose tasks each run a row of steps."""

from dataclasses import dataclass
from typing import Any, Literal

from mr_dask.core.functions import AnyReducer
from mr_dask.protocol.input import InputFormat
from mr_dask.protocol.output import OutputFormat


@dataclass(frozen=True)
class JobParts:
    """What a job asks for, apart from its input, mapper and reducer."""

    name: str
    output: OutputFormat[Any, Any] | None
    combiner: AnyReducer | None
    partitioner: Any
    num_reducers: int | None
    group_prefix: int
    files: tuple[str, ...]
    max_attempts: int
    speculative: bool
    max_bad_records: int


@dataclass(frozen=True)
class Step:
    """One job's mapper or reducer. It is not `counted` where it only repeats another stage's.

    A job that reads several inputs has a `branch` of maps for each.
    """

    job: int
    kind: Literal["map", "reduce"]
    function: Any
    branch: int = 0
    counted: bool = True


@dataclass(frozen=True)
class Stage:
    """Tasks that read a format's splits, or the shuffle of the job with this number.

    Their last step's pairs go to that step's job: into its shuffle, into the sample that sets its
    partitions' boundaries, or out as its result.
    """

    source: InputFormat[Any, Any] | int
    steps: tuple[Step, ...]
    sink: Literal["shuffle", "sample", "result"]

    @property
    def job(self) -> int:
        return self.steps[-1].job


@dataclass(frozen=True)
class Program:
    """Jobs and stages each come after those that they read."""

    jobs: tuple[JobParts, ...]
    stages: tuple[Stage, ...]

    def feeding(self, job: int, sink: str) -> list[int]:
        """The numbers of the stages that write this job's shuffle, or its sample."""
        return [
            number
            for number, stage in enumerate(self.stages)
            if stage.job == job and stage.sink == sink
        ]
