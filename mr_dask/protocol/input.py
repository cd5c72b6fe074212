"""How a job reads: an InputFormat cuts its input into splits, and gives a reader for each.

The law of splits: however the input is cut, the splits' records, joined in order, equal those
of one unsplit read.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from mr_dask.core.context import TaskContext
from mr_dask.core.errors import UsageError

if TYPE_CHECKING:
    import dask.bag
    import pyarrow

    from mr_dask.protocol.file_split import FileSplit
    from mr_dask.protocol.planning.splitting import FileLayout
    from mr_dask.storage.location import Location

K = TypeVar("K")
V = TypeVar("V")
T = TypeVar("T")
R = TypeVar("R")


class InputSplit:
    """The input of one map task. It is pickled to reach its worker.

    Attributes:
        length: Its size, usually in bytes. The largest splits start first.
        hosts: The machines that hold it, best first.
        estimated: True if it only stands in for what a scan would find, in a plan to be shown.
    """

    length: int = 0
    hosts: Sequence[str] = ()
    estimated: bool = False

    def _describe(self) -> str:
        """A name for reports. Not the repr, which might hold anything."""
        return f"{type(self).__name__} of length {self.length:,}"

    def _host_bytes(self) -> Mapping[str, int]:
        """How much of `length` each host holds."""
        return dict.fromkeys(self.hosts, self.length)

    def _file_splits(self) -> Sequence[FileSplit]:
        """The parts of files that this split reads."""
        return ()


def _run_here(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    return [function(item) for item in items]


@dataclass(frozen=True)
class PlanContext:
    """What a format may use while it plans.

    Attributes:
        parallelism: How many tasks can run at once.
        estimate: True when the plan is only to be shown, so no file should be scanned.
    """

    parallelism: int = 1
    estimate: bool = False
    _runner: Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]] = field(
        default=_run_here, repr=False
    )
    # File formats note here how they cut each file, so that a plan can explain itself.
    _layouts: list[FileLayout] = field(default_factory=list, repr=False, compare=False)

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """`function` of each item, in order. Each call is a task on the cluster, if any."""
        return self._runner(function, list(items))


class RecordReader(ABC, Generic[K, V]):
    """Reads one split. A generator of pairs will do wherever one of these is expected."""

    def initialize(self, split: Any, context: TaskContext) -> None:
        """Called once, before the first record."""

    @abstractmethod
    def __iter__(self) -> Iterator[tuple[K, V]]: ...

    def get_progress(self) -> float:
        """The part of the split that has been read, from 0 to 1. Another thread calls this."""
        return 0.0

    def close(self) -> None:
        """Called once, even after a failure."""


class CursorRecordReader(RecordReader[K, V]):
    """A reader in Hadoop's style: advance, then ask for the key and the value."""

    @abstractmethod
    def next_key_value(self) -> bool:
        """Move to the next record. False when there is none."""

    @abstractmethod
    def get_current_key(self) -> K: ...

    @abstractmethod
    def get_current_value(self) -> V: ...

    def __iter__(self) -> Iterator[tuple[K, V]]:
        while self.next_key_value():
            yield self.get_current_key(), self.get_current_value()


class InputFormat(ABC, Generic[K, V]):
    """A source of records. It is pickled to reach the workers."""

    def __init_subclass__(cls, **options: Any) -> None:
        """A subclass with a reader of its own has other records than its parent's batches."""
        super().__init_subclass__(**options)
        readers = {"create_record_reader", "_create_batch_reader"}
        nearest = next(base for base in cls.__mro__ if readers & vars(base).keys())
        if "_create_batch_reader" not in vars(nearest):
            cls._create_batch_reader = InputFormat._create_batch_reader  # type: ignore[method-assign]

    @abstractmethod
    def get_splits(self, context: PlanContext) -> Sequence[InputSplit]:
        """The splits, in input order."""

    @abstractmethod
    def create_record_reader(
        self, split: Any, context: TaskContext
    ) -> RecordReader[K, V] | Iterable[tuple[K, V]]:
        """The records of one of this format's splits."""

    def to_bag(self, parallelism: int | None = None) -> dask.bag.Bag:
        """The pairs as a lazy `dask.bag`, with a partition for each split.

        The input is planned now, for `parallelism` tasks at once (default: this machine's cores).
        """
        from mr_dask.protocol.bag import to_bag

        return to_bag(self, parallelism)

    def _with(self, **changes: Any) -> Self:
        """A copy with other values for some of FileInputFormat's arguments."""
        raise UsageError(
            f"{type(self).__name__} has no {' or '.join(changes)} to set.\n"
            "Use a format that reads files, or leave that setting out."
        )

    def _locations(self) -> Sequence[Location]:
        """The paths that it was given."""
        return ()

    def _create_batch_reader(
        self, split: Any, context: TaskContext
    ) -> Iterable[pyarrow.RecordBatch] | None:
        """The same records as Arrow batches, or None to have them built from the pairs."""
        return None

    def _narrow(self, split: Any, start: int, length: int) -> InputSplit | None:
        """A cheap split of `length` bytes, `start` bytes into `split`, for sampling.

        None if the format cannot begin just anywhere; the sample then reads whole splits.
        """
        return None
