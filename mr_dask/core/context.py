"""What user code can know about, and tell, the task that runs it."""

import operator
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from mr_dask.core.attempt import Attempt, current_attempt
from mr_dask.core.errors import InputError, UsageError, describe_place
from mr_dask.core.showing import brief

T = TypeVar("T")

# An error may quote its whole record, and the client keeps those of all the bad ones.
_MAX_ERROR_LENGTH = 1_000


@dataclass(frozen=True)
class BadRecord:
    """A record that was skipped under `max_bad_records`."""

    path: str | None
    offset: int | None
    error: str

    def __str__(self) -> str:
        place = describe_place(self.path or "input", self.offset)
        return self.error if place in self.error else f"{place}: {self.error}"


class RunCache:
    """Values that the threads of one worker process load once per run."""

    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.RLock] = {}

    def get(self, key: Hashable, load: Callable[[], T]) -> T:
        if key not in self._values:
            with self._locks.setdefault(key, threading.RLock()):
                if key not in self._values:
                    self._values[key] = self._load(key, load)
        return cast(T, self._values[key])

    def clear(self) -> None:
        self._values.clear()

    def _load(self, key: Hashable, load: Callable[[], T]) -> T:
        return load()


@dataclass(eq=False)
class StepState:
    """The engine's side of a TaskContext. Each step of an attempt has its own."""

    attempt: Attempt = field(default_factory=current_attempt)
    files: Mapping[str, str] = field(default_factory=dict)
    cache: RunCache = field(default_factory=RunCache)
    max_bad_records: int = 0
    counters: Counter[str] = field(default_factory=Counter)
    bad_records: list[BadRecord] = field(default_factory=list)
    # By name, what takes a pair for each of the job's side outputs.
    side_outputs: Mapping[str, Callable[[tuple[Any, Any]], None]] = field(default_factory=dict)
    # "split" or "partition", once the user's code has asked for one.
    asked_for: str | None = None
    # Each of those, and "max_bad_records" once that is used up. A copy adds to the same set.
    known: set[str] = field(default_factory=set)
    # Whether a bad record at this offset is for another piece of a divided task to note.
    disowns: Callable[[int | None], bool] | None = None


class _Noted:
    """A field of a TaskContext that code can use to tell one task from another."""

    def __init__(self, default: Any) -> None:
        self._default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, context: Any, owner: type | None = None) -> Any:
        if context is None:
            return self._default
        context._step.asked_for = self._name
        context._step.known.add(self._name)
        return context.__dict__[self._name]

    def __set__(self, context: Any, value: Any) -> None:
        context.__dict__[self._name] = value


@dataclass(eq=False, kw_only=True)
class TaskContext:
    """The running task, as `task_context()` gives it to user code.

    Attributes:
        split: The split being read, or None after a shuffle.
        path: The file being read, or None.
        partition: The task's number among its job's maps or reducers.
        attempt: 0 on the first try.
    """

    split: Any = _Noted(None)
    path: str | None = None
    partition: int = _Noted(0)  # type: ignore[assignment]
    attempt: int = 0
    _step: StepState = field(default_factory=StepState, repr=False)

    def increment(self, name: str, by: int = 1) -> None:
        """Add to a counter. Only the winning attempt of each task counts."""
        if not isinstance(name, str):
            raise UsageError(f"A counter's name cannot be {brief(name)}.\nGive a string.")
        self._step.counters[name] += operator.index(by)

    def write(self, name: str, key: Any, value: Any) -> None:
        """Give a pair to one of the job's `side_outputs`. Only the winning attempt's are kept."""
        if not isinstance(name, str) or name not in self._step.side_outputs:
            known = ", ".join(sorted(self._step.side_outputs)) or "none"
            raise UsageError(
                f"The job has no side output named {brief(name)} (it has: {known}).\n"
                "Add it with Job(side_outputs={name: format}). In a Join, make the side such a job."
            )
        self._step.side_outputs[name]((key, value))

    def file(self, name: str) -> str:
        """The local path of the one of the job's `files` that has this base name."""
        if name not in self._step.files:
            known = ", ".join(sorted(self._step.files)) or "none"
            raise UsageError(
                f"The job has no file named {name!r} (it has: {known}).\n"
                "Add it with Job(files=[...]) (--file), and ask for it by its base name."
            )
        return self._step.files[name]

    def cached(self, key: Hashable, load: Callable[[], T]) -> T:
        """The result of `load()`, which is called once per worker process and run."""
        return self._step.cache.get(key, load)

    def bad_record(self, error: Exception | str, *, offset: int | None = None) -> None:
        """Note a record that is being skipped, or raise once `max_bad_records` is used up.

        `offset` defaults to that of the record read last.
        """
        record_offset = self._step.attempt.record_offset
        # Later in a chain, the file that this task reads is another job's.
        if offset is None and record_offset and (self.path or split_of(self) is not None):
            offset = record_offset()
        if self._step.disowns and self._step.disowns(offset):
            return
        if isinstance(error, str):
            error = InputError(f"{describe_place(self.path or 'input', offset)}: {error}")
        if len(self._step.bad_records) >= self._step.max_bad_records:
            self._step.known.add("max_bad_records")
            note = too_many_bad_records(self._step.max_bad_records)
            # Raised inside a mapper, the error comes here again as that record's.
            if self._step.max_bad_records and note not in getattr(error, "__notes__", ()):
                error.add_note(note)
            raise error
        text = "\n".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())])
        self._step.bad_records.append(BadRecord(self.path, offset, text[:_MAX_ERROR_LENGTH]))
        self._step.counters["BAD_RECORDS"] += 1


def state_of(context: TaskContext) -> StepState:
    return context._step


def split_of(context: TaskContext) -> Any:
    """For our own code, whose asking must not keep a task from being divided."""
    return vars(context)["split"]


def partition_of(context: TaskContext) -> int:
    return int(vars(context)["partition"])


def attempt_of(context: TaskContext) -> Attempt:
    """How a reader or writer gets the settings, memory budget and scratch folder of its task."""
    return context._step.attempt


def too_many_bad_records(allowance: int) -> str:
    return (
        f"There are more than {allowance:,} bad records.\n"
        "Mend them, or raise max_bad_records (--max-bad-records)."
    )


current_context: ContextVar[TaskContext] = ContextVar("task_context")


def task_context() -> TaskContext:
    """The context of the task that is calling this mapper, reducer, reader or writer."""
    if (context := current_context.get(None)) is None:
        raise UsageError(
            "task_context() was called outside a task.\n"
            "Call it from a mapper, reducer, reader or writer, on the thread that runs it."
        )
    return context


@contextmanager
def using_context(context: TaskContext) -> Iterator[TaskContext]:
    token = current_context.set(context)
    try:
        yield context
    finally:
        current_context.reset(token)
