"""Rows of Parquet files, split by row group."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Unpack

from mr_dask.core.context import TaskContext, attempt_of
from mr_dask.core.errors import InputError, describe_place
from mr_dask.formats.common.rows import parse_columns
from mr_dask.formats.parquet.hive import FolderColumn, folder_columns
from mr_dask.protocol.file_input import FileInputFormat, FileOptions, Paths
from mr_dask.protocol.file_split import FileSplit
from mr_dask.protocol.planning.context import PlanContext
from mr_dask.protocol.reading import ChainedReader

if TYPE_CHECKING:
    import pyarrow
    import pyarrow.parquet

_ROWS_PER_RUN = 1024
_ROWS_PER_BATCH = 65_536


@dataclass(frozen=True, kw_only=True)
class ParquetSplit(FileSplit):
    folder_columns: Mapping[str, FolderColumn] = field(default_factory=dict, compare=False)


class ParquetInputFormat(FileInputFormat[int, dict[str, Any]]):
    """Each row is a record: its number in its file, from 0, and a dict.

    Subfolders are read too, and one named `year=2026` gives its rows a column `year`.

    Args:
        columns: The columns to read, in this order. Default: all.
    """

    def __init__(
        self, paths: Paths, columns: Sequence[str] | None = None, **options: Unpack[FileOptions]
    ) -> None:
        # In a name like x.parquet.gzip, the suffix is that of the codec inside the file.
        defaults: FileOptions = {"recursive": True, "compression": None}
        super().__init__(paths, **(defaults | options))
        self.columns = parse_columns(columns)

    def get_splits(self, context: PlanContext) -> Sequence[FileSplit]:
        splits = super().get_splits(context)
        columns = folder_columns({split.path for split in splits}, self._locations())
        return [
            split._with_type(ParquetSplit, folder_columns=columns[split.path]) for split in splits
        ]

    def create_record_reader(
        self, split: ParquetSplit, context: TaskContext
    ) -> Iterable[tuple[int, dict[str, Any]]]:
        return ChainedReader(
            _records(split, first_row, batch)
            for first_row, batch in self._batches(split, context, _ROWS_PER_RUN)
        )

    def _create_batch_reader(
        self, split: ParquetSplit, context: TaskContext
    ) -> Iterator[pyarrow.RecordBatch]:
        return (batch for _, batch in self._batches(split, context, _ROWS_PER_BATCH))

    def _batches(
        self, split: ParquetSplit, context: TaskContext, size: int
    ) -> Iterator[tuple[int, pyarrow.RecordBatch]]:
        """Each batch, after the number of its first row."""
        import pyarrow.parquet

        attempt = attempt_of(context)
        with split.open() as stream:
            with _explaining(split.path, None):
                file = pyarrow.parquet.ParquetFile(
                    stream, pre_buffer=False, page_checksum_verification=True
                )
                stored = self._stored_columns(file.schema_arrow.names, split)
            for group, offset, row in _owned_groups(file.metadata, split):
                attempt.record_offset = offset.__int__
                with _explaining(split.path, offset):
                    for batch in file.iter_batches(size, [group], stored, use_threads=False):
                        attempt.stop_if_cancelled()
                        yield row, self._completed(batch, split)
                        row += len(batch)

    def _stored_columns(self, names: Sequence[str], split: ParquetSplit) -> list[str] | None:
        if self.columns is None:
            if len(set(names)) < len(names):
                raise InputError(
                    f"{split.path}: some of its columns share a name: {', '.join(names)}.\n"
                    "Choose the others with columns=[...] (--columns)."
                )
            return None
        known = [*names, *split.folder_columns]
        if missing := [name for name in self.columns if name not in known]:
            raise InputError(
                f"{split.path} has no column {missing[0]!r}.\nChoose from: {', '.join(known)}."
            )
        return [name for name in self.columns if name in names]

    def _completed(self, batch: pyarrow.RecordBatch, split: ParquetSplit) -> pyarrow.RecordBatch:
        import pyarrow

        for name, column in split.folder_columns.items():
            if name not in batch.schema.names:
                value = pyarrow.scalar(column.value, column.arrow_type)
                batch = batch.append_column(name, pyarrow.repeat(value, len(batch)))
        return batch.select(self.columns) if self.columns else batch


def _records(
    split: FileSplit, first_row: int, batch: pyarrow.RecordBatch
) -> Iterator[tuple[int, dict[str, Any]]]:
    try:
        return enumerate(batch.to_pylist(), first_row)
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{split.path}: a row from {first_row:,} on has no Python value: {error}\n"
            "Leave it out of columns=[...] (--columns), or read it with a @batch_mapper."
        ) from None


def _owned_groups(
    metadata: pyarrow.parquet.FileMetaData, split: FileSplit
) -> Iterator[tuple[int, int, int]]:
    """The number, offset and first row of each row group whose middle is in the split.

    Offsets are summed from sizes, since some writers record them wrongly or out of order.
    """
    offset, row = len(b"PAR1"), 0
    for number in range(metadata.num_row_groups):
        group = metadata.row_group(number)
        chunks = map(group.column, range(group.num_columns))
        size = sum(max(chunk.total_compressed_size, 0) for chunk in chunks)
        if group.num_rows and split.owns(min(offset + size // 2, split.file.length)):
            yield number, offset, row
        offset, row = offset + size, row + group.num_rows


@contextmanager
def _explaining(path: str, offset: int | None) -> Iterator[None]:
    import pyarrow

    try:
        yield
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
        # Arrow reports damage as an OSError too. One from storage names the file, and is retried.
        if isinstance(error, OSError) and (error.errno or path in str(error)):
            raise
        raise InputError(
            f"{describe_place(path, offset)}: this cannot be read as Parquet: "
            f"{' '.join(str(error).split())}\n"
            "Get an intact copy, or leave out files of other kinds with a glob such as *.parquet."
        ) from None
