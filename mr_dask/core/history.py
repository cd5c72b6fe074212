"""Plain records of what a run is doing and has done."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypeAlias

from mr_dask.core.context import BadRecord

TaskKind: TypeAlias = Literal["scan", "sample", "map", "reduce"]
RunState: TypeAlias = Literal[
    "starting", "planning", "running", "committing", "done", "failed", "cancelled"
]


@dataclass(frozen=True)
class TaskAttempt:
    """One try at one task.

    A chained job's mapper runs inside a task of the job before it. Both jobs list that task,
    with its whole time, but each of its bytes and phases is given once.

    Attributes:
        index: The task's number among its job's tasks of this kind.
        status: "won", "failed", "lost" (with its worker or its input), or "discarded" (cancelled,
            beaten by another attempt, or run again later).
        start: Seconds since the run began; `end` likewise.
        source: What it read, in words.
        input_bytes: The split's length, or the bytes shuffled to a reducer.
        phases: Seconds spent in each of "map", "sort", "fetch", "merge" and "reduce". Reading is
            part of "map", and writing the output is part of "map" or "reduce". The first piece
            of a divided part file may also "wait" for the others, with no core.
        heaviest_keys: A reducer's keys with the most values, as (repr of the key, values).
    """

    kind: TaskKind
    index: int
    attempt: int
    status: Literal["won", "failed", "lost", "discarded"]
    worker: str
    start: float
    end: float
    source: str
    input_bytes: int = 0
    cpu_seconds: float = 0
    phases: Mapping[str, float] = field(default_factory=dict)
    counters: Mapping[str, int] = field(default_factory=dict)
    heaviest_keys: Sequence[tuple[str, int]] = ()
    error: str | None = None
    # An earlier job of the chain lists the same task.
    _is_guest: bool = field(default=False, repr=False)
    # Which of its task's pieces it ran, counting from 0, and how many there came to be.
    _piece: int = field(default=0, repr=False)
    _pieces: int = field(default=1, repr=False)
    # A clause, if it had finished and its task still had to run again.
    _why_repeated: str | None = field(default=None, repr=False)
    # A clause, if its task could not be divided.
    _why_whole: str | None = field(default=None, repr=False)


def without_guests(attempts: Iterable[TaskAttempt]) -> list[TaskAttempt]:
    """For sums over a chain, in which a task that two jobs share must count once."""
    return [attempt for attempt in attempts if not attempt._is_guest]


@dataclass(frozen=True)
class StageProgress:
    """How far one job's maps, or its reducers, have come."""

    job: str
    kind: TaskKind
    tasks_done: int
    tasks_total: int
    bytes_done: int
    # For reducers this grows until the maps have ended.
    bytes_total: int
    _running: int = field(default=0, repr=False)
    # How often a task that had finished was run again.
    _repeats: int = field(default=0, repr=False)


@dataclass(frozen=True)
class Progress:
    """A snapshot of a running job."""

    state: RunState
    stages: Sequence[StageProgress] = ()
    workers: int = 0
    dashboard_link: str | None = None


@dataclass(frozen=True)
class StepSample:
    """In a preview: how many pairs one step gave, and the reprs of the first few."""

    title: str
    count: int
    pairs: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class JobHistory:
    """A finished job. In a chain the fields are the last job's, and `stages` has every job's.

    Attributes:
        seconds: From the start of planning to the end of the commit, for the whole chain.
        counters: A counter that was never incremented reads as 0.
        records: The pairs of a job without an `output`, by partition and then by key.
        tasks: Each task's winning attempt, maps first, in input order.
        attempts: Every attempt, in order of launch.
        bad_records: Those skipped under `max_bad_records`, in input order.
        error: Why the run failed, in the result that a JobFailedError carries.
    """

    name: str
    seconds: float
    counters: Counter[str]
    output_files: list[str] = field(default_factory=list)
    records: list[tuple[Any, Any]] = field(default_factory=list, repr=False)
    tasks: list[TaskAttempt] = field(default_factory=list, repr=False)
    attempts: list[TaskAttempt] = field(default_factory=list, repr=False)
    bad_records: list[BadRecord] = field(default_factory=list, repr=False)
    error: str | None = None
    # How many tasks the cluster could run at once, at its largest.
    _slots: int = field(default=1, repr=False)
    # With a checkpoint: why the tasks that ran were not found in it.
    _not_reused: Sequence[str] | None = field(default=None, repr=False)
    _earlier: Sequence[Self] = field(default=(), repr=False)

    @property
    def stages(self) -> list[Self]:
        """The result of each job in the chain, ending with this one."""
        return [*self._earlier, self]
