"""What the driver tells an attempt, and what the attempt tells the driver."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from mr_dask.core.context import BadRecord
from mr_dask.storage.location import Location
from mr_dask.tasks.checkpoint.piece import Piece
from mr_dask.tasks.sampling import SampleSize
from mr_dask.tasks.shuffle.map_output import MapOutput
from mr_dask.tasks.spec import Bounds, TaskSpec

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
class Assignment:
    """One attempt's work.

    Attributes:
        stage: None for a scan, which calls the function published as `shared` on its input.
        numbers: The task's number among the maps or reducers of each step's job.
        shared: For a reducer, the name under which its ShuffleLocations are published.
        shuffle_id: Under this name the worker keeps the output, if it is for a shuffle.
        stands_for: In a large shuffle, for how many maps it tells its partitions' sizes, or 0.
        pieces_wanted: It is asked from the start to give up so many pieces.
        checkpoint: Where it is to store its output; or, given `stored` pieces, to find it.
        alone: It needs a new process, since its pieces have changed its state in the workers.
    """

    serial: int
    attempt: int
    task: TaskSpec
    stage: int | None = None
    numbers: Sequence[int] = ()
    shared: str = ""
    shuffle_id: str = ""
    stands_for: int = 1
    is_divided: bool = False
    pieces_wanted: int = 0
    alone: bool = False
    sample_size: SampleSize = field(default_factory=SampleSize)
    checkpoint: Location | None = None
    stored: Sequence[Piece] = ()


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


@dataclass(frozen=True)
class Indivisible:
    """A piece found that its task keeps state, and so should not have been divided."""

    summary: str


@dataclass(frozen=True)
class Cut:
    """A running attempt has `kept` part of its task, and `given` up the rest, in order.

    Each piece that was given up is expected to be this `share` of the task's size before the cut.
    """

    kept: Bounds
    given: Sequence[Bounds]
    share: float


@dataclass(frozen=True)
class DivisionState:
    """All that an attempt has answered when asked to divide. A later one says all of an earlier.

    Attributes:
        answers: How many times it has answered.
        seconds_left: At its latest answer, after any cut.
        why_whole: Why it will not divide, for the user.
    """

    answers: int = 0
    cuts: tuple[Cut, ...] = ()
    seconds_left: float = 0
    why_whole: str | None = None


NOT_ASKED = DivisionState()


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
        partition_bytes: The size of the partition that it reduced, if it fetched all of it.
        outputs: What its worker is to serve, by shuffle.
        stored: What holds its output in the checkpoint.
        seams: Digests of the records before its start and before its stop, which the pieces on
            either side must share.
    """

    serial: int
    problem: Failure | MissingInput | Indivisible | None = None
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
    partition_bytes: int | None = None
    outputs: dict[str, MapOutput] = field(default_factory=dict)
    division: DivisionState = NOT_ASKED
    seams: tuple[object, object] = None, None
    stored: Sequence[Piece] = ()


@dataclass(frozen=True)
class Vitals:
    """A running attempt's progress.

    Attributes:
        beats: Changes for as long as it is doing anything.
        result_bytes: How much it has gathered to return to the client.
        waits: How often it has stopped, to go on only when the driver tells it to.
    """

    beats: int = 0
    bytes_done: int = 0
    result_bytes: int = 0
    waits: int = 0
    division: DivisionState = NOT_ASKED
