"""What the tracker knows: stages, their tasks, each try at a task, and the workers."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal, TypeAlias

from mr_dask.core.history import TaskKind
from mr_dask.core.resources import Resources
from mr_dask.driver.tracker.backlog import Backlog
from mr_dask.tasks.messages import NOT_ASKED, DivisionState, Outcome, Vitals
from mr_dask.tasks.shuffle.locations import Place
from mr_dask.tasks.spec import TaskSpec

Status: TypeAlias = Literal["running", "won", "failed", "lost", "discarded"]
# In place of a worker's name, for the map output that no worker could take over.
SCHEDULER = "the scheduler"


@dataclass(eq=False, repr=False)
class StageState:
    """A stage can run once the stages that it `needs` are complete.

    Attributes:
        shuffles: Its output stays on the workers, and so can be lost.
        joins_pieces: A divided task's first piece ends last, with the output of the others.
        why_whole: Why its tasks are not to be divided.
        resources: What each of its tasks needs of a worker, beside a slot.
        missing: How many of its tasks have no output now.
        generation: How often its output has been dropped. Each has its own `shuffle_id`.
        starts_early: Its attempts may begin to fetch while lost map output is being made again.
        early: Those that have, and are yet to be told where the rest is.
        moves: A task, each time that its output was made, handed over or lost.
        repeats: How often a task that had finished was run again.
        recent: The latest winners' seconds, each with its task's size.
    """

    number: int
    kind: TaskKind
    needs: Sequence[StageState] = ()
    shuffles: bool = False
    max_attempts: int = 1
    speculative: bool = False
    joins_pieces: bool = False
    why_whole: str | None = None
    resources: Resources = field(default_factory=dict)
    divisions: list[Division] = field(default_factory=list)
    keys_used: int = 0
    tasks: list[TaskState] = field(default_factory=list)
    consumers: list[StageState] = field(default_factory=list)
    backlog: Backlog[TaskState] = field(default_factory=Backlog)
    missing: int = 0
    generation: int = 0
    starts_early: bool = True
    early: dict[AttemptState, None] = field(default_factory=dict)
    moves: list[TaskState] = field(default_factory=list)
    repeats: int = 0
    recent: deque[tuple[float, int]] = field(default_factory=lambda: deque(maxlen=32))
    # For progress: these count the tasks that have a winner, even if its output is gone.
    tasks_done: int = 0
    size_done: int = 0
    size: int = 0

    def __post_init__(self) -> None:
        for need in self.needs:
            need.consumers.append(self)

    def add_part(self, task_input: Any, size: int = 0, hosts: Sequence[str] = ()) -> None:
        """Add the task for the next split or partition."""
        part = len(self.tasks)
        self.add_task(TaskSpec(part, task_input, (part,), part), size, hosts)

    def add_task(self, spec: TaskSpec, size: int, hosts: Sequence[str]) -> TaskState:
        """At any time, even while the stage runs."""
        task = TaskState(self, spec, spec.key, size, hosts)
        self.keys_used += 1
        self.tasks.append(task)
        self.backlog.add(task)
        self.missing += 1
        self.size += size
        return task

    def by_rank(self) -> list[TaskState]:
        return sorted(self.tasks, key=lambda task: task.spec.rank)

    @property
    def lacks_input(self) -> bool:
        return any(need.missing for need in self.needs)

    @property
    def is_being_mended(self) -> bool:
        """All its tasks have finished once, and those whose output was lost are running again."""
        is_waiting = self.backlog or self.early
        return self.shuffles and self.tasks_done == len(self.tasks) and not is_waiting

    @property
    def waiting_readers(self) -> dict[WorkerState, AttemptState]:
        """On each worker, a reducer that began without some of this stage's output."""
        return {attempt.worker: attempt for each in self.consumers for attempt in each.early}

    @property
    def reads_shuffle(self) -> bool:
        return any(need.shuffles for need in self.needs)

    @property
    def shuffle_id(self) -> str:
        return f"shuffle-{self.number}-{self.generation}"


@dataclass(eq=False, repr=False, slots=True)
class TaskState:
    """A split to map, a partition to reduce, or a piece of one.

    Attributes:
        winner: Kept for its counters and digest even when `has_output` is no longer true.
        avoid: Workers on which it has failed or waited in vain, and the hosts of the former.
        cut_off_on: Workers on which it could not reach its input, each with the one not reached.
        losses: Attempts and outputs that were lost through no known fault of its own.
        suspect: It was on a worker that died, so it may be what kills workers.
        deaths: Workers that were lost while it ran in their own process.
        why_whole: Why it would not divide, the last time that it was asked.
        alone: It was divided and should not have been, so it needs a process with fresh state.
        has_failed: For good, unless an earlier piece shows that it should not have been a piece.
    """

    stage: StageState
    spec: TaskSpec
    key: int
    size: int
    hosts: Sequence[str]
    winner: AttemptState | None = None
    has_output: bool = False
    running: tuple[AttemptState, ...] = ()
    failures: tuple[AttemptState, ...] = ()
    avoid: frozenset[str] = frozenset()
    cut_off_on: tuple[tuple[WorkerState, WorkerState], ...] = ()
    launches: int = 0
    losses: int = 0
    last_loss: str | None = None
    recalls: int = 0
    suspect: bool = False
    deaths: int = 0
    division: Division | None = None
    why_whole: str | None = None
    alone: bool = False
    has_failed: bool = False

    @property
    def is_stored(self) -> bool:
        """Its output can be copied back from a checkpoint. Pieces that are joined leave less."""
        is_joined = self.division and self.stage.joins_pieces
        return bool(self.winner and self.winner.outcome and self.winner.outcome.stored) and (
            not is_joined
        )

    @property
    def whereabouts(self) -> tuple[Place, int] | None:
        """Where its output is, and under which serial."""
        if self.has_output and self.winner:
            return (self.winner.holder.name, self.stage.shuffle_id), self.winner.serial
        return None

    @property
    def later_pieces(self) -> Sequence[TaskState]:
        """Those whose output this one takes in."""
        takes_in = self.stage.joins_pieces and self.spec.is_first_piece
        return self.division.pieces[1:] if self.division and takes_in else ()


@dataclass(eq=False, repr=False)
class Division:
    """A divided task: what it was, and its pieces by rank, whose bounds tile it exactly."""

    whole: TaskSpec
    size: int
    pieces: list[TaskState]
    cuts: int = 0


@dataclass(frozen=True)
class Request:
    """An attempt has been asked to give up so many pieces, and has not answered."""

    pieces: int
    time: float


@dataclass(eq=False, repr=False, slots=True)
class AttemptState:
    """An attempt, as the driver sees it. A `quarantined` one runs in a process of its own."""

    serial: int
    task: TaskState
    number: int
    worker: WorkerState
    quarantined: bool
    start: float
    end: float = 0
    status: Status = "running"
    # None until its worker says that it has begun.
    vitals: Vitals | None = None
    last_change: float = 0
    recalled: bool = False
    waits_ended: int = 0
    # Its own work is done, and it has been told to take in later pieces or to send its records.
    is_ending: bool = False
    request: Request | None = None
    division: DivisionState = NOT_ASKED
    # When it last answered a request to divide.
    answered: float = 0
    outcome: Outcome | None = None
    error: str | None = None
    # Why its task ran again, though it had won.
    why_repeated: str | None = None
    # If its output was handed over: to whom, and the last serial that had been given out by then.
    moved_to: WorkerState | None = None
    moved_after: int = 0

    @property
    def holder(self) -> WorkerState:
        return self.moved_to or self.worker

    def was_in_place_for(self, reader: AttemptState) -> bool:
        """Whether its output was already where it is now, when the reader was launched."""
        return max(self.serial, self.moved_after) < reader.serial


@dataclass(frozen=True)
class Pause:
    """Dask has paused a worker. It `lasts` if nothing there is likely to free any memory."""

    reason: str
    lasts: bool


@dataclass(eq=False, repr=False)
class WorkerState:
    name: str
    slots: int
    hosts: Sequence[str]
    last_heard: float
    resources: Resources = field(default_factory=dict)
    running: dict[int, AttemptState] = field(default_factory=dict)
    # The serials of the running attempts that are waiting for the driver, and so hold no slot.
    waiting: set[int] = field(default_factory=set)
    outputs: set[TaskState] = field(default_factory=set)
    # Since when it has wanted a task that is local to it, and found none.
    waiting_since: float | None = None
    # How often it was dropped because others could not fetch from it.
    strikes: int = 0
    # The hosts, or the workers of its own host, that could not reach it.
    accusers: set[str] = field(default_factory=set)
    # It could not reach map output that another worker could.
    is_cut_off: bool = False
    pause: Pause | None = None
    is_retiring: bool = False

    @property
    def takes_work(self) -> bool:
        return not (self.pause or self.is_retiring)

    @property
    def host(self) -> str:
        return self.hosts[0] if self.hosts else self.name

    @property
    def in_slots(self) -> list[AttemptState]:
        """The attempts that should be under way, as opposed to waiting or queued."""
        active = (each for each in self.running.values() if each.serial not in self.waiting)
        return list(islice(active, self.slots))

    @property
    def free_slots(self) -> int:
        return self.slots * self.takes_work - len(self.running) + len(self.waiting)

    def room_for(self, stage: StageState) -> int:
        """How many more of its tasks could start now."""
        room = self.free_slots
        for name, amount in stage.resources.items():
            active = (each for each in self.running.values() if each.serial not in self.waiting)
            used = sum(each.task.stage.resources.get(name, 0) for each in active)
            # Ten tenths must fit in one, though the floats say otherwise.
            room = min(room, int((self.resources.get(name, 0) - used) / amount + 1e-9))
        return room
