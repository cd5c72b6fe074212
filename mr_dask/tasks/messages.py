"""What the driver tells an attempt, and what the attempt tells the driver."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mr_dask.core.context import BadRecord
from mr_dask.tasks.sampling import SampleSize
from mr_dask.tasks.shuffle.map_output import MapOutput
from mr_dask.tasks.spec import TaskSpec

# The names under which the driver publishes values for all attempts to share.
PROGRAM = "program"


def files_of(job: int) -> str:
    return f"files-{job}"


def routing_of(job: int) -> str:
    return f"routing-{job}"


@dataclass(frozen=True)
class Routing:
    """A shuffle's number of partitions and, for a total order, their boundaries."""

    partitions: int
    boundaries: Sequence[bytes] = ()


@dataclass(frozen=True)
class MapLocations:
    """One stage's map outputs on one worker: each one's serial, and its place in input order."""

    worker: str
    shuffle_id: str
    ranks: Mapping[int, int]


@dataclass(frozen=True)
class Assignment:
    """One attempt's work.

    Attributes:
        stage: None for a scan, which calls the function published as `shared` on its input.
        numbers: The task's number among the maps or reducers of each step's job.
        shared: For a reducer, the name under which its shuffle's MapLocations are published.
        shuffle_id: Under this name the worker keeps the output, if it is for a shuffle.
    """

    serial: int
    attempt: int
    task: TaskSpec
    stage: int | None = None
    numbers: Sequence[int] = ()
    shared: str = ""
    shuffle_id: str = ""
    sample_size: SampleSize = field(default_factory=SampleSize)


@dataclass(frozen=True)
class Failure:
    """Why an attempt failed, in one line and in full.

    If `final`, another would fail alike. If `crashed`, it took its process with it. `step` is
    the place in its stage of the step to blame.
    """

    summary: str
    details: str
    final: bool = False
    crashed: bool = False
    step: int = 0


@dataclass(frozen=True)
class MissingInput:
    """A reducer could not get map output: one that is corrupt, or all that a worker holds.

    If that worker was `unreachable`, the fault may lie at either end.
    """

    summary: str
    serial: int | None = None
    worker: str | None = None
    unreachable: bool = False


@dataclass
class Outcome:
    """How an attempt ended. Without a `problem`, it succeeded.

    Attributes:
        start: On the worker's monotonic clock; `end` likewise.
        results: What each sink gave: a writer's receipt, encoded records or a sample. For a scan,
            what it returned.
        counters: One for each step; `bad_records` likewise.
        digest: Of the pairs that went into a shuffle, however they were spilled and combined.
        partition_sizes: The partition of each run of that output, and the bytes in each.
    """

    serial: int
    problem: Failure | MissingInput | None = None
    start: float = 0
    end: float = 0
    cpu_seconds: float = 0
    phases: dict[str, float] = field(default_factory=dict)
    counters: Sequence[Counter[str]] = ()
    bad_records: Sequence[Sequence[BadRecord]] = ()
    heaviest_keys: Sequence[tuple[str, int]] = ()
    results: list[Any] = field(default_factory=list)
    digest: int = 0
    partition_sizes: tuple[Sequence[int], Sequence[int]] = ((), ())
    map_output: MapOutput | None = None


@dataclass(frozen=True)
class Vitals:
    """A running attempt's progress.

    Attributes:
        beats: Changes for as long as it is doing anything.
        result_bytes: How much it has gathered to return to the client.
        waiting: It will not go on until the driver tells it to.
    """

    beats: int = 0
    bytes_done: int = 0
    result_bytes: int = 0
    waiting: bool = False
