"""What the driver tells an attempt, and what the attempt tells the driver."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mr_dask.core.context import BadRecord
from mr_dask.tasks.sampling import SampleSize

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
class Holding:
    """The map outputs in one bin of one worker: each one's serial, and its place in input order."""

    worker: str
    bin: str
    ranks: Mapping[int, int]


@dataclass(frozen=True)
class Assignment:
    """One attempt's work.

    Attributes:
        stage: None for a scan, which calls the function published as `shared` on `source`.
        numbers: The task's number among the maps or reducers of each step's job.
        source: The splits to read.
        shared: For a reducer, the name under which its shuffle's Holdings are published.
        bin: Where the worker keeps the output, if it is for a shuffle.
    """

    serial: int
    attempt: int
    stage: int | None
    numbers: Sequence[int]
    source: Any = ()
    shared: str = ""
    bin: str = ""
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
    """A reducer could not get map output: one that is corrupt, or all that a worker holds."""

    summary: str
    serial: int | None = None
    worker: str | None = None


@dataclass(frozen=True)
class MapOutput:
    """A map's runs in a file: five numbers for each, as shuffle_store.py lays them out."""

    file: str
    runs: Sequence[int]


@dataclass
class Outcome:
    """How an attempt ended. Without a `problem`, it succeeded.

    Attributes:
        start: On the worker's monotonic clock; `end` likewise.
        result: A writer's receipt, encoded records, a sample, or what a scan returned.
        counters: One for each step; `bad_records` likewise.
        checksum: Of the output for a shuffle.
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
    result: Any = None
    checksum: int = 0
    partition_sizes: tuple[Sequence[int], Sequence[int]] = ((), ())
    map_output: MapOutput | None = None


@dataclass(frozen=True)
class Vitals:
    """A running attempt's progress. `beats` changes for as long as it is doing anything."""

    beats: int = 0
    bytes_done: int = 0
