"""What a Parquet file's footer says, worked out once for all the splits that a worker reads."""

import threading
from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterator, Sequence
from typing import BinaryIO

import pyarrow.parquet

from mr_dask.formats.common.columnar import RowGroup
from mr_dask.protocol.file_split import FileSplit
from mr_dask.storage.status import FileStatus

# Splits are handed out in order, so a worker's threads are in one file, or at the turn of two.
_KEPT_FOOTERS = 2


class Footer:
    def __init__(self, stream: BinaryIO, length: int) -> None:
        self.metadata = pyarrow.parquet.read_metadata(stream)
        self._groups: list[RowGroup] = []
        self._middles: list[int] = []
        for group, middle in _row_groups(self.metadata):
            self._groups.append(group)
            self._middles.append(min(middle, length))
        # For each filter, the numbers of the groups that their statistics do not rule out.
        self.possible_groups: dict[Hashable, set[int]] = {}

    def groups_of(self, split: FileSplit) -> Sequence[RowGroup]:
        """Those whose middle is in the split."""
        first, last = split._record_starts()
        return self._groups[bisect_left(self._middles, first) : bisect_right(self._middles, last)]


_kept: dict[tuple[str, FileStatus], Footer] = {}
_lock = threading.Lock()


def footer_of(split: FileSplit, stream: BinaryIO, run_id: str) -> Footer:
    """Parsing it for each split would take time as the square of the row groups."""
    if split.length >= split.file.length or split.file._version is None:
        return Footer(stream, split.file.length)
    key = run_id, split.file
    if (footer := _kept.get(key)) is None:
        footer = Footer(stream, split.file.length)
        with _lock:
            _kept[key] = footer
            if len(_kept) > _KEPT_FOOTERS:
                del _kept[next(iter(_kept))]
    return footer


def _row_groups(metadata: pyarrow.parquet.FileMetaData) -> Iterator[tuple[RowGroup, int]]:
    """Each that has rows, and the offset of its middle.

    Offsets are summed from sizes, since some writers record them wrongly or out of order.
    """
    offset, row = len(b"PAR1"), 0
    for number in range(metadata.num_row_groups):
        group = metadata.row_group(number)
        chunks = map(group.column, range(group.num_columns))
        size = sum(max(chunk.total_compressed_size, 0) for chunk in chunks)
        if group.num_rows:
            yield RowGroup(number, offset, row, group.num_rows), offset + size // 2
        offset, row = offset + size, row + group.num_rows
