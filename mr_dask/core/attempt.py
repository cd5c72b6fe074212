"""The state of the attempt that this thread is running, shared by every layer that serves it."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from mr_dask.core.key_types import KeyTypes
from mr_dask.core.script_classes import ScriptClasses
from mr_dask.core.settings import Settings, load_settings
from mr_dask.core.sizes import MIB


class AttemptCancelled(BaseException):
    """Unwinds a cancelled attempt. No `except Exception` in user code can swallow it."""


@dataclass(eq=False)
class Attempt:
    """One try at one task."""

    run_id: str = "local"
    # As in a part file's name: m-00000 or r-00000.
    task_name: str = "m-00000"
    # Unique among the run's attempts, so that two of them never share a path.
    serial: int = 0
    settings: Settings = field(default_factory=load_settings)
    memory_budget: int = 64 * MIB
    # What storage and formats count, such as BYTES_READ.
    counters: Counter[str] = field(default_factory=Counter)
    # How much of the task's input has been read, in the unit of its split's length.
    bytes_done: int = 0
    # A reader sets this to tell the offset of the record that it gave out last.
    record_offset: Callable[[], int | None] | None = None
    # The same for the batch that it gave out last, by the number of a row.
    row_offset: Callable[[int], int | None] | None = None
    # For dividing. A reader may say that its records so far all start before `read_to`; what
    # stands for a record's offset when splits are cut; and how many records its split has. It
    # may pass over some of the `records_to_skip`, and take those off.
    read_to: int = sys.maxsize
    record_position: Callable[[], int] | None = None
    record_count: int | None = None
    records_to_skip: int = 0
    # The RecordWriter of its part file, if it writes only one.
    writer: Any = None
    # Work that moves no records, such as waiting on a command that is talking, adds to this.
    signs_of_life: int = 0
    # A local folder that is removed with the run.
    scratch: str | None = None
    # Records are unpickled with these, to be of the classes that the run's code names.
    classes: ScriptClasses = field(default_factory=ScriptClasses)
    # Where the classes and functions in those records were defined.
    unpickled_modules: set[str] = field(default_factory=set)
    # On a Dask worker: gives the value that its cluster holds under a key.
    gather: Callable[[Any], Any] | None = None
    key_types: KeyTypes = field(default_factory=KeyTypes)
    cancelled: bool = False

    def stop_if_cancelled(self) -> None:
        if self.cancelled:
            raise AttemptCancelled

    def skips(self, records: int) -> bool:
        """Whether the next so many are all an earlier piece's. If so, the reader passes them."""
        if skips := 0 < records <= self.records_to_skip:
            self.records_to_skip -= records
        return skips

    def note_batch(self, row_offset: Callable[[int], int | None]) -> None:
        """A reader is about to give out a batch, which no one offset describes."""
        self.record_offset, self.row_offset = None, row_offset

    @contextmanager
    def as_current(self) -> Iterator["Attempt"]:
        token = _current.set(self)
        try:
            yield self
        finally:
            _current.reset(token)


_current: ContextVar[Attempt] = ContextVar("attempt")


def current_attempt() -> Attempt:
    """This thread's attempt. Outside a task, a new one with the settings now configured."""
    return _current.get(None) or Attempt()
