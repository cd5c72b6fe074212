"""Drives a format's reader through its life, whichever style it is written in."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager

from mr_dask.core.context import TaskContext
from mr_dask.protocol.input import InputFormat, InputSplit, K, RecordReader, V


@contextmanager
def open_reader(
    input_format: InputFormat[K, V], split: InputSplit, context: TaskContext
) -> Iterator[Iterable[tuple[K, V]]]:
    """The split's reader, initialised, and closed on the way out."""
    context.path = getattr(split, "path", None)
    reader = input_format.create_record_reader(split, context)
    if isinstance(reader, RecordReader):
        with closing(reader):
            reader.initialize(split, context)
            yield reader
    elif isinstance(reader, Generator):
        with closing(reader):
            yield reader
    else:
        yield reader
