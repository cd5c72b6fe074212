"""Rows of ORC files, split by stripe."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, BinaryIO

from mr_dask.core.attempt import Attempt
from mr_dask.formats.common.columnar import (
    ColumnarFile,
    ColumnarInputFormat,
    ColumnarSplit,
    RowGroup,
    in_slices,
)
from mr_dask.storage.codecs.varints import read_varints

if TYPE_CHECKING:
    import pyarrow

# Fields of FileTail, of Footer and of StripeInformation, in the specification's orc_proto.proto.
_FOOTER = 2
_STRIPES = 3
_OFFSET, _DATA_LENGTH, _ROWS = 1, 3, 5


class OrcInputFormat(ColumnarInputFormat):
    """Each row is a record: its number in its file, from 0, and a dict.

    Subfolders and `columns` are as for ParquetInputFormat.
    """

    _kind = "ORC"

    def _read_schema(self, stream: BinaryIO) -> pyarrow.Schema:
        return _OrcFile(stream).schema

    def _open(
        self, split: ColumnarSplit, stream: BinaryIO, attempt: Attempt
    ) -> tuple[ColumnarFile, Sequence[RowGroup]]:
        file = _OrcFile(stream)
        # Some split has to meet a stripe that damage has put beyond the end.
        end = split.file.length
        return file, [stripe for stripe, middle in file.stripes if split.owns(min(middle, end))]


class _OrcFile:
    def __init__(self, stream: BinaryIO) -> None:
        import pyarrow.orc

        self._file = pyarrow.orc.ORCFile(stream)
        self.schema = self._file.schema
        # Each with the offset of its middle. pyarrow tells neither places nor rows.
        self.stripes: list[tuple[RowGroup, int]] = []
        footer, row = dict(_fields(self._file.reader.serialized_file_tail()))[_FOOTER], 0
        for stripe in (dict(_fields(it)) for field, it in _fields(footer) if field == _STRIPES):
            offset, size, rows = (stripe.get(it, 0) for it in (_OFFSET, _DATA_LENGTH, _ROWS))
            self.stripes.append(
                (RowGroup(len(self.stripes), offset, row, rows), offset + size // 2)
            )
            row += rows

    def batches(
        self, group: int, columns: Sequence[str] | None, size: int
    ) -> Iterator[pyarrow.RecordBatch]:
        import pyarrow

        if not (rows := self.stripes[group][0].rows):
            return iter(())
        if columns == []:  # pyarrow would give no rows.
            return in_slices(pyarrow.record_batch({"": pyarrow.nulls(rows)}).select([]), size)
        # It takes a name with a dot for a field of a struct.
        chosen = None if any("." in name for name in columns or ()) else columns
        return in_slices(self._file.read_stripe(group, chosen), size)


def _fields(message: bytes) -> Iterator[tuple[int, Any]]:
    """The numbers and values in a Protocol Buffers message that the ORC library has just made."""
    data = iter(message)
    varints = read_varints(data)
    for key in varints:
        number, wire_type = divmod(key, 8)
        if wire_type == 0:
            yield number, next(varints)
        else:
            size = next(varints) if wire_type == 2 else 8 if wire_type == 1 else 4
            yield number, bytes(islice(data, size))
