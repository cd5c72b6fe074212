"""Rows of Parquet files, split by row group."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Unpack

from mr_dask.core.context import TaskContext, attempt_of
from mr_dask.core.errors import InputError, describe_place
from mr_dask.formats.common.rows import parse_columns
from mr_dask.formats.parquet.hive import (
    PLACEHOLDER,
    FolderColumn,
    folder_columns,
    stored_folder_types,
)
from mr_dask.protocol.file_input import FileInputFormat, FileOptions, Paths
from mr_dask.protocol.file_split import FileSplit
from mr_dask.protocol.planning.context import PlanContext
from mr_dask.protocol.reading import ChainedReader

if TYPE_CHECKING:
    import pyarrow

_ROWS_PER_RUN = 1024
_ROWS_PER_BATCH = 65_536


@dataclass(frozen=True, kw_only=True)
class ParquetSplit(FileSplit):
    folder_columns: Mapping[str, FolderColumn] = field(default_factory=dict, compare=False)
    # The types that the chosen columns have in other files, should this one lack them.
    column_types: Mapping[str, pyarrow.DataType] = field(
        default_factory=dict, compare=False, repr=False
    )


class ParquetInputFormat(FileInputFormat[int, dict[str, Any]]):
    """Each row is a record: its number in its file, from 0, and a dict.

    Subfolders are read too, and one named `year=2026` gives its rows a column `year`.

    Args:
        columns: The columns to read, in this order. One that a file lacks is None. Default: all.
    """

    def __init__(
        self, paths: Paths, columns: Sequence[str] | None = None, **options: Unpack[FileOptions]
    ) -> None:
        # In a name like x.parquet.gzip, the suffix is that of the codec inside the file.
        defaults: FileOptions = {"recursive": True, "compression": None}
        super().__init__(paths, **(defaults | options))
        self.columns = parse_columns(columns)

    def get_splits(self, context: PlanContext) -> Sequence[FileSplit]:
        found = super().get_splits(context)
        columns = folder_columns({split.path for split in found}, self._locations())
        splits = [s._with_type(ParquetSplit, folder_columns=columns[s.path]) for s in found]
        if not (self.columns and splits):
            return splits
        types = _find_columns(self.columns, splits)
        return [replace(split, column_types=types) for split in splits]

    def create_record_reader(
        self, split: ParquetSplit, context: TaskContext
    ) -> Iterable[tuple[int, dict[str, Any]]]:
        from mr_dask.formats.common.record_batches import runs_of_rows

        return ChainedReader(
            records
            for first_row, batch in self._batches(split, context, _ROWS_PER_RUN)
            for records in runs_of_rows(batch, first_row, split.path, context)
        )

    def create_batch_reader(
        self, split: ParquetSplit, context: TaskContext
    ) -> Iterator[pyarrow.RecordBatch]:
        return (batch for _, batch in self._batches(split, context, _ROWS_PER_BATCH))

    def _batches(
        self, split: ParquetSplit, context: TaskContext, size: int
    ) -> Iterator[tuple[int, pyarrow.RecordBatch]]:
        """Each batch, after the number of its first row."""
        from mr_dask.formats.parquet.footer import footer_of
        from mr_dask.formats.parquet.reader import GroupReader

        attempt = attempt_of(context)
        with split.open() as stream:
            with _explaining(split.path, None):
                footer = footer_of(split, stream, attempt.run_id)
                reader = GroupReader(stream, footer.metadata)
                stored = self._stored_columns(reader.schema.names, split.path)
                constants = self._constant_columns(reader.schema, split)
            groups = footer.groups_of(split)
            counts = [footer.metadata.row_group(group).num_rows for group, _, _ in groups]
            attempt.record_count = sum(counts)
            for (group, offset, row), count in zip(groups, counts, strict=True):
                if attempt.skips(count):
                    continue
                attempt.record_offset = offset.__int__
                with _explaining(split.path, offset):
                    for batch in reader.batches(group, stored, size):
                        attempt.stop_if_cancelled()
                        if not attempt.skips(len(batch)):
                            yield row, self._completed(batch, constants)
                        row += len(batch)

    def _stored_columns(self, names: Sequence[str], path: str) -> list[str] | None:
        known = set(names)
        if self.columns:
            return [name for name in self.columns if name in known]
        if len(known) < len(names):
            raise InputError(
                f"{path}: some of its columns share a name: {', '.join(names)}.\n"
                "Choose the others with columns=[...] (--columns)."
            )
        return [] if names == [PLACEHOLDER] else None

    def _constant_columns(
        self, schema: pyarrow.Schema, split: ParquetSplit
    ) -> dict[str, pyarrow.Scalar]:
        """The columns that the file does not store: its folders', and nulls for the missing."""
        import pyarrow

        constants = {
            name: pyarrow.scalar(None, split.column_types.get(name)) for name in self.columns or ()
        }
        stored = set(schema.names)
        constants |= _folder_values(schema, split)
        return {name: value for name, value in constants.items() if name not in stored}

    def _completed(
        self, batch: pyarrow.RecordBatch, constants: Mapping[str, pyarrow.Scalar]
    ) -> pyarrow.RecordBatch:
        import pyarrow

        if constants:
            added = [pyarrow.repeat(value, len(batch)) for value in constants.values()]
            fields = [pyarrow.field(name, value.type) for name, value in constants.items()]
            schema = pyarrow.schema([*batch.schema, *fields], batch.schema.metadata)
            batch = pyarrow.record_batch([*batch.columns, *added], schema=schema)
        return batch.select(self.columns) if self.columns else batch


def _folder_values(schema: pyarrow.Schema, split: ParquetSplit) -> dict[str, pyarrow.Scalar]:
    import pyarrow

    values, types = {}, stored_folder_types(schema.metadata, split.path)
    for name, column in split.folder_columns.items():
        value, example = column.read(types.get(name))
        is_huge = isinstance(value, int) and value >= 2**63
        values[name] = pyarrow.scalar(value, "uint64" if is_huge else pyarrow.scalar(example).type)
    return values


def _find_columns(
    columns: Sequence[str], splits: Sequence[ParquetSplit]
) -> dict[str, pyarrow.DataType]:
    """Reads footers until it has seen each column, since one that no file has is a mistake."""
    from mr_dask.formats.parquet.reader import read_schema

    files = list({split.path: split for split in splits}.values())
    known: dict[str, pyarrow.DataType] = {}
    # The files that sort last are the likeliest to have a column that was added.
    for split in [files[-1], *files[:-1]]:
        with split.open() as stream, _explaining(split.path, None):
            schema = read_schema(stream)
            folders = {name: value.type for name, value in _folder_values(schema, split).items()}
        known = dict(zip(schema.names, schema.types, strict=True)) | folders | known
        if not (missing := [name for name in columns if name not in known]):
            return {name: known[name] for name in columns}
    others = ", nor has any other file" if len(files) > 1 else ""
    raise InputError(
        f"{files[0].path} has no column {missing[0]!r}{others}.\nChoose from: {', '.join(known)}."
    )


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
