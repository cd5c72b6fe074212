"""Record readers, and their life from first to last, whichever style they are written in."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from itertools import chain
from typing import Any, Generic, Protocol, TypeVar

from mr_dask.core.attempt import current_attempt
from mr_dask.core.context import TaskContext, attempt_of, using_context
from mr_dask.core.errors import UsageError
from mr_dask.core.functions import Pair
from mr_dask.protocol.split import InputSplit

K = TypeVar("K")
V = TypeVar("V")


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


class Readable(Protocol):
    """As much of an InputFormat as reading needs."""

    def create_record_reader(self, split: Any, context: TaskContext) -> Iterable[Any]: ...


@contextmanager
def open_reader(
    input_format: Readable, split: InputSplit, context: TaskContext
) -> Iterator[Iterable[Pair]]:
    """The split's reader, initialised, and closed on the way out."""
    context.path = getattr(split, "path", None)
    reader = input_format.create_record_reader(split, context)
    if reader is None:
        raise UsageError(
            f"{type(input_format).__name__}.create_record_reader returned None.\n"
            "Yield the split's (key, value) pairs, or return a RecordReader."
        )
    if isinstance(reader, RecordReader):
        with closing(reader):
            reader.initialize(split, context)
            yield reader
    else:
        with closing_if_generator(reader):
            yield reader


def closing_if_generator(records: object) -> AbstractContextManager[object]:
    return closing(records) if isinstance(records, Generator) else nullcontext()


def read_split(input_format: Readable, split: InputSplit, partition: int = 0) -> list[Pair]:
    """All of a split's pairs, outside any job."""
    context = TaskContext(split=split, partition=partition)
    with (
        attempt_of(context).as_current(),
        using_context(context),
        open_reader(input_format, split, context) as reader,
    ):
        return list(reader)


class ChainedReader(RecordReader[K, V]):
    """Joins runs of records, with no Python call for each record."""

    def __init__(self, runs: Generator[Iterable[tuple[K, V]], None, None]) -> None:
        self.runs = runs

    def __iter__(self) -> Iterator[tuple[K, V]]:
        return chain.from_iterable(self.runs)

    def close(self) -> None:
        self.runs.close()


def with_offsets(records: Iterable[tuple[K, V]]) -> Iterator[tuple[tuple[K, V], int | None]]:
    """Each record of a reader, with its offset if the reader tells it."""
    attempt = current_attempt()
    for record in records:
        yield record, attempt.record_offset() if attempt.record_offset else None
