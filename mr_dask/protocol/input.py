"""How a job reads: an InputFormat cuts its input into splits, and gives a reader for each.

The law of splits: however the input is cut, the splits' records, joined in order, equal those
of one unsplit read.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Generic, Self

from mr_dask.core.context import TaskContext
from mr_dask.core.errors import UsageError
from mr_dask.core.sizes import Size
from mr_dask.protocol.file_split import file_splits
from mr_dask.protocol.planning.context import PlanContext

# Users' pickles name CursorRecordReader by this module.
from mr_dask.protocol.reading import CursorRecordReader as CursorRecordReader
from mr_dask.protocol.reading import K, RecordReader, V
from mr_dask.protocol.split import InputSplit
from mr_dask.storage.location import Location

if TYPE_CHECKING:
    import dask.bag
    import pyarrow

_LARGER_THAN_ANY_FILE = 1 << 62


class InputFormat(ABC, Generic[K, V]):
    """A source of records. It is pickled to reach the workers."""

    def __init_subclass__(cls, **options: Any) -> None:
        """A subclass with a reader of its own has other records than its parent's batches."""
        super().__init_subclass__(**options)
        readers = {"create_record_reader", "create_batch_reader"}
        nearest = next(base for base in cls.__mro__ if readers & vars(base).keys())
        if "create_batch_reader" not in vars(nearest):
            cls.create_batch_reader = InputFormat.create_batch_reader  # type: ignore[method-assign]

    @abstractmethod
    def get_splits(self, context: PlanContext) -> Sequence[InputSplit]:
        """The splits, in input order."""

    @abstractmethod
    def create_record_reader(
        self, split: Any, context: TaskContext
    ) -> RecordReader[K, V] | Iterable[tuple[K, V]]:
        """The records of one of this format's splits."""

    def create_batch_reader(
        self, split: Any, context: TaskContext
    ) -> Iterable[pyarrow.RecordBatch] | None:
        """The same records for a batch mapper, or None to have batches built from the pairs."""
        return None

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

    def _cut_at(self, size: Size = _LARGER_THAN_ANY_FILE) -> Self:
        """A copy whose splits have just this size. By default, each file is left whole."""
        return self._with(block_size=size, min_split_size=1, max_split_size=size)

    def _locations(self) -> Sequence[Location]:
        """The paths that it was given."""
        return ()

    def _borrowed_code(self) -> Sequence[Any]:
        """The classes and functions, perhaps a user's, that it calls on to read."""
        return ()

    def _narrow(self, split: Any, start: int, length: int) -> InputSplit | None:
        """A cheap split of `length` bytes, `start` bytes into `split`, for sampling.

        None if the format cannot begin just anywhere; the sample then reads whole splits.
        """
        return None


def input_locations(
    input_format: InputFormat[Any, Any], splits: Sequence[InputSplit] = ()
) -> Sequence[Location]:
    """The paths that the format was given, and the files that they led to."""
    files = (split.file._location for split in file_splits(splits) if not split.start)
    return [*input_format._locations(), *files]
