"""Drives a format's reader through its life, whichever style it is written in."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from itertools import chain

from mr_dask.core.attempt import current_attempt
from mr_dask.core.context import TaskContext, using_context
from mr_dask.core.errors import UsageError
from mr_dask.protocol.input import InputFormat, InputSplit, K, RecordReader, V


@contextmanager
def open_reader(
    input_format: InputFormat[K, V], split: InputSplit, context: TaskContext
) -> Iterator[Iterable[tuple[K, V]]]:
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


def read_split(
    input_format: InputFormat[K, V], split: InputSplit, partition: int = 0
) -> list[tuple[K, V]]:
    """All of a split's pairs, outside any job."""
    context = TaskContext(split=split, partition=partition)
    with (
        current_attempt().as_current(),
        using_context(context),
        open_reader(input_format, split, context) as reader,
    ):
        return list(reader)


class ChainedReader(RecordReader[K, V]):
    """Joins runs of records, with no Python call for each record."""

    def __init__(self, runs: Generator[Iterable[tuple[K, V]], None, None]) -> None:
        self._runs = runs

    def __iter__(self) -> Iterator[tuple[K, V]]:
        return chain.from_iterable(self._runs)

    def close(self) -> None:
        self._runs.close()


def with_offsets(records: Iterable[tuple[K, V]]) -> Iterator[tuple[tuple[K, V], int | None]]:
    """Each record of a reader, with its offset if the reader tells it."""
    attempt = current_attempt()
    for record in records:
        yield record, attempt.record_offset() if attempt.record_offset else None
