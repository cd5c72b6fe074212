"""How a job writes: each attempt has a writer, and a committer publishes the winners' work."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from typing import Any, BinaryIO, Generic, TypeAlias, TypeVar

from mr_dask.core.context import TaskContext
from mr_dask.storage.location import Location

K = TypeVar("K")
V = TypeVar("V")
# Has the workers call a picklable function on each item, as far as they can.
OnWorkers: TypeAlias = Callable[[Callable[[Any], None], Sequence[Any]], None]


class RecordWriter(ABC, Generic[K, V]):
    """Writes the pairs of one attempt."""

    @abstractmethod
    def write(self, key: K, value: V) -> None: ...

    def close(self) -> None:
        """Called once, after the last pair."""

    def _write_all(self, pairs: Iterable[tuple[K, V]]) -> None:
        for key, value in pairs:
            self.write(key, value)

    def _continuation(self) -> "Callable[[BinaryIO], RecordWriter[K, V]] | None":
        """A picklable maker of writers whose bytes can follow this one's, through `_append`."""
        return None

    def _append(self, data: bytes) -> None:
        raise NotImplementedError


class OutputCommitter:
    """The client's side of one run's output. This one has nothing to claim or publish."""

    def claim(self, inputs: Sequence[Location]) -> None:
        """Before any work: take the destination, or refuse it and leave nothing behind."""

    def check_inputs(self, inputs: Sequence[Location]) -> None:
        """After planning: refuse a destination that holds any of the files that were found."""

    def visibility_check(self) -> Callable[[], None] | None:
        """A picklable call that raises on a worker that cannot reach the claimed destination."""
        return None

    def _borrow_workers(self, receipts: Sequence[Any], on_workers: OnWorkers) -> bool:
        """Before the commit: whether it will use them, so that they must be kept."""
        return False

    def commit(self, receipts: Sequence[Any], counters: Mapping[str, int]) -> list[str]:
        """Publish the winning attempts' work, given in task order. Returns the files' URLs."""
        return []

    def stop_waiting(self) -> None:
        """From another thread, as the job is cancelled: wait no longer for a store that is down."""

    def release(self) -> None:
        """Last, however the run ended: give up the claim and remove what was not published."""


class OutputFormat(ABC, Generic[K, V]):
    """A destination for pairs. It is pickled to reach the workers."""

    # Whether each piece of a divided task may have its own writer, with no one the wiser.
    _keeps_nothing = False

    @abstractmethod
    def create_record_writer(self, context: TaskContext) -> RecordWriter[K, V]:
        """The writer for one attempt."""

    def _create_committer(self, run_id: str) -> OutputCommitter:
        return OutputCommitter()

    def _write_attempt(self, pairs: Iterable[tuple[K, V]], context: TaskContext) -> Any:
        """Write all of one attempt's pairs. Returns a small, picklable receipt for the commit."""
        with closing(self.create_record_writer(context)) as writer:
            writer._write_all(pairs)
        return None
