"""Rows of Arrow IPC files, also called Feather, split by batch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, BinaryIO

from mr_dask.core.attempt import Attempt
from mr_dask.formats.common.columnar import (
    ColumnarFile,
    ColumnarInputFormat,
    ColumnarSplit,
    RowGroup,
    in_slices,
)
from mr_dask.protocol.file_split import FileSplit
from mr_dask.protocol.planning.context import PlanContext
from mr_dask.storage.status import FileStatus

if TYPE_CHECKING:
    import pyarrow

_MAGIC = b"ARROW1"


class ArrowInputFormat(ColumnarInputFormat):
    """Each row is a record: its number in its file, from 0, and a dict.

    Subfolders and `columns` are as for ParquetInputFormat. A file in the stream layout, which has
    no list of its batches, is not split.
    """

    _kind = "Arrow"
    _default_compression = "infer"

    def is_splittable(self, file: FileStatus) -> bool:
        if file.compression:
            return False
        # A file that will not be cut is not worth a read.
        if self.max_split_size is None and file.length <= self._sizes(file)[1]:
            return True
        with FileSplit(file, 0, 0).open() as stream:
            return _lists_batches(stream)

    def get_splits(self, context: PlanContext) -> Sequence[ColumnarSplit]:
        splits = list(super().get_splits(context))
        # The footer does not count rows, so each split's are counted for the one after it.
        later = [place for place, split in enumerate(splits) if split.start]
        if later and not context.estimate:
            counts = context.map(self._count_rows, [splits[place - 1] for place in later])
            for place, count in zip(later, counts, strict=True):
                first_row = (splits[place - 1].first_row or 0) + count
                splits[place] = replace(splits[place], first_row=first_row)
        return splits

    def _count_rows(self, split: ColumnarSplit) -> int:
        with split.open() as stream, self._explaining(split.path, None):
            return _ArrowFile(stream, split).count_rows()

    def _read_schema(self, stream: BinaryIO) -> pyarrow.Schema:
        return _open_reader(stream).schema

    def _open(
        self, split: ColumnarSplit, stream: BinaryIO, attempt: Attempt
    ) -> tuple[ColumnarFile, Sequence[RowGroup]]:
        first_row = split.first_row
        if first_row is None:
            before = replace(split, start=0, length=split.start)
            first_row = split.start and _ArrowFile(stream, before).count_rows()
        return _ArrowFile(stream, split), [RowGroup(0, None, first_row, None)]


class _ArrowFile:
    """A split's batches, which are taken to be evenly spread, as one group."""

    def __init__(self, stream: BinaryIO, split: FileSplit) -> None:
        self._stream = stream
        reader = _open_reader(stream)
        self.schema = reader.schema
        self._numbers = None
        if (count := getattr(reader, "num_record_batches", None)) is not None:
            edges = (count * edge // split.file.length for edge in (split.start, split.end))
            self._numbers = range(count) if split.whole else range(*edges)
        elif split.start:
            self._numbers = range(0)

    def count_rows(self) -> int:
        """Some column has to be read, and one of fixed width is likely to be small."""
        from pyarrow.types import is_primitive

        narrow = [field.name for field in self.schema if is_primitive(field.type)]
        return sum(map(len, self._read((narrow or self.schema.names)[:1])))

    def batches(
        self, group: int, columns: Sequence[str] | None, size: int
    ) -> Iterator[pyarrow.RecordBatch]:
        for batch in self._read(columns):
            # Buffers are used as they are stored, so damage could crash the worker.
            batch.validate(full=True)
            yield from in_slices(batch.select([]) if columns == [] else batch, size)

    def _read(self, columns: Sequence[str] | None) -> Iterator[pyarrow.RecordBatch]:
        wanted = [place for place, name in enumerate(self.schema.names) if name in (columns or ())]
        reader = _open_reader(self._stream, wanted)
        if self._numbers is None:
            return (batch for batch in reader)
        return (reader.get_batch(number) for number in self._numbers)


def _lists_batches(stream: BinaryIO) -> bool:
    stream.seek(0)
    magic = stream.read(len(_MAGIC))
    stream.seek(0)
    return magic == _MAGIC


def _open_reader(stream: BinaryIO, fields: Sequence[int] = ()) -> Any:
    """Of these fields, or of all."""
    from pyarrow import ipc

    options = ipc.IpcReadOptions(use_threads=False, included_fields=list(fields))
    return (ipc.open_file if _lists_batches(stream) else ipc.open_stream)(stream, options=options)
