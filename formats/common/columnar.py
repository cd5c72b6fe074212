"""What Parquet, ORC and Arrow files share: groups of rows, and columns from folders."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, Protocol, Unpack

from mr_dask.core.attempt import Attempt
from mr_dask.core.context import TaskContext, attempt_of
from mr_dask.core.errors import InputError, describe_place
from mr_dask.formats.common.rows import parse_columns
from mr_dask.formats.parquet.hive import PLACEHOLDER, FolderColumn, folder_columns, folder_values
from mr_dask.protocol.file_input import FileInputFormat, FileOptions, Paths
from mr_dask.protocol.file_split import FileSplit
from mr_dask.protocol.planning.context import PlanContext
from mr_dask.protocol.reading import ChainedReader

if TYPE_CHECKING:
    import pyarrow

    from mr_dask.formats.parquet.filters import RowFilter

_ROWS_PER_RUN = 1024
_ROWS_PER_BATCH = 65_536


@dataclass(frozen=True, kw_only=True)
class ColumnarSplit(FileSplit):
    folder_columns: Mapping[str, FolderColumn] = field(default_factory=dict, compare=False)
    # The types that the chosen columns have in other files, should this one lack them.
    column_types: Mapping[str, pyarrow.DataType] = field(
        default_factory=dict, compare=False, repr=False
    )
    row_filter: RowFilter | None = field(default=None, compare=False, repr=False)
    # The number of its first row, for a file whose footer does not tell.
    first_row: int | None = None


class RowGroup(NamedTuple):
    """A row group, a stripe, or a run of batches. Its offset and rows are None if not known."""

    number: int
    offset: int | None
    first_row: int
    rows: int | None


class ColumnarFile(Protocol):
    schema: pyarrow.Schema

    def batches(
        self, group: int, columns: Sequence[str] | None, size: int
    ) -> Iterator[pyarrow.RecordBatch]:
        """Of at most `size` rows, with at least these columns."""


class ColumnarInputFormat(FileInputFormat[int, dict[str, Any]]):
    _kind: str
    # In a name like x.parquet.gzip, the suffix is that of the codec inside the file.
    _default_compression: str | None = None

    def __init__(
        self, paths: Paths, columns: Sequence[str] | None = None, **options: Unpack[FileOptions]
    ) -> None:
        defaults: FileOptions = {"recursive": True, "compression": self._default_compression}
        super().__init__(paths, **(defaults | options))
        self.columns = parse_columns(columns)

    @abstractmethod
    def _read_schema(self, stream: BinaryIO) -> pyarrow.Schema: ...

    @abstractmethod
    def _open(
        self, split: ColumnarSplit, stream: BinaryIO, attempt: Attempt
    ) -> tuple[ColumnarFile, Sequence[RowGroup]]:
        """The file, and the groups that are the split's."""

    def get_splits(self, context: PlanContext) -> Sequence[ColumnarSplit]:
        found = super().get_splits(context)
        columns = folder_columns({split.path for split in found}, self._locations())
        splits = [s._with_type(ColumnarSplit, folder_columns=columns[s.path]) for s in found]
        if not (self.columns and splits):
            return splits
        types = self._find_columns(last_first(splits))
        return [replace(split, column_types=types) for split in splits]

    def create_record_reader(
        self, split: ColumnarSplit, context: TaskContext
    ) -> Iterable[tuple[int, dict[str, Any]]]:
        from mr_dask.formats.common.record_batches import runs_of_rows

        return ChainedReader(
            records
            for numbers, batch in self._batches(split, context, _ROWS_PER_RUN)
            for records in runs_of_rows(batch, numbers, split.path, context)
        )

    def create_batch_reader(
        self, split: ColumnarSplit, context: TaskContext
    ) -> Iterator[pyarrow.RecordBatch]:
        return (batch for _, batch in self._batches(split, context, _ROWS_PER_BATCH))

    def _batches(
        self, split: ColumnarSplit, context: TaskContext, size: int
    ) -> Iterator[tuple[Sequence[int], pyarrow.RecordBatch]]:
        """Each batch, after the numbers of its rows."""
        attempt, row_filter = attempt_of(context), split.row_filter
        with split.open() as stream:
            with self._explaining(split.path, None):
                file, groups = self._open(split, stream, attempt)
                stored = self._stored_columns(file.schema.names, split)
                constants = self._constant_columns(file.schema, split)
            if not row_filter:
                attempt.record_count = sum(group.rows or 0 for group in groups)
            for group, offset, row, count in groups:
                if count and not row_filter and attempt.skips(count):
                    continue
                attempt.record_offset = None if offset is None else offset.__int__
                with self._explaining(split.path, offset):
                    for batch in file.batches(group, stored, size):
                        attempt.stop_if_cancelled()
                        attempt.signs_of_life += 1
                        numbers: Sequence[int] = range(row, row := row + len(batch))
                        batch = _with_constants(batch, constants)
                        if row_filter:
                            numbers, batch = row_filter.apply(batch, numbers, split.path)
                        if numbers and not attempt.skips(len(numbers)):
                            yield numbers, batch.select(self.columns) if self.columns else batch

    def _stored_columns(self, names: Sequence[str], split: ColumnarSplit) -> list[str] | None:
        known = set(names)
        if self.columns:
            tested = split.row_filter.types if split.row_filter else ()
            return [name for name in dict.fromkeys([*self.columns, *tested]) if name in known]
        if len(known) < len(names):
            raise InputError(
                f"{split.path}: some of its columns share a name: {', '.join(names)}.\n"
                "Choose the others with columns=[...] (--columns)."
            )
        return [] if names == [PLACEHOLDER] else None

    def _constant_columns(
        self, schema: pyarrow.Schema, split: ColumnarSplit
    ) -> dict[str, pyarrow.Scalar]:
        """The columns that the file does not store: its folders', and nulls for the missing."""
        import pyarrow

        constants = {
            name: pyarrow.scalar(None, split.column_types.get(name)) for name in self.columns or ()
        }
        stored = set(schema.names)
        constants |= folder_values(schema, split.folder_columns, split.path)
        return {name: value for name, value in constants.items() if name not in stored}

    def _schemas(
        self, files: Iterable[ColumnarSplit]
    ) -> Iterator[tuple[dict[str, pyarrow.DataType], pyarrow.Schema]]:
        """After each file's footer: the columns seen so far, and that file's own schema."""
        known: dict[str, pyarrow.DataType] = {}
        for split in files:
            with split.open() as stream, self._explaining(split.path, None):
                schema = self._read_schema(stream)
                values = folder_values(schema, split.folder_columns, split.path)
            folders = {name: value.type for name, value in values.items()}
            known = dict(zip(schema.names, schema.types, strict=True)) | folders | known
            yield known, schema

    def _find_columns(self, files: Sequence[ColumnarSplit]) -> dict[str, pyarrow.DataType]:
        """Reads footers until it has seen each column, since one that no file has is a mistake."""
        for known, _ in self._schemas(files):
            if not (missing := [name for name in self.columns or () if name not in known]):
                return {name: known[name] for name in self.columns or ()}
        raise no_such_column(missing[0], files, known)

    @contextmanager
    def _explaining(self, path: str, offset: int | None) -> Iterator[None]:
        import pyarrow

        try:
            yield
        except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
            # Damage is an OSError too. One from storage names the file, and is retried.
            if isinstance(error, OSError) and (error.errno or path in str(error)):
                raise
            raise InputError(
                f"{describe_place(path, offset)}: this cannot be read as {self._kind}: "
                f"{' '.join(str(error).split())}\nGet an intact copy, or leave out files of other "
                f"kinds with a glob such as *.{self._kind.lower()}."
            ) from None


def last_first(splits: Sequence[ColumnarSplit]) -> list[ColumnarSplit]:
    """One for each file. The last is the likeliest to have a column that was added."""
    files = list({split.path: split for split in splits}.values())
    return [*files[-1:], *files[:-1]]


def no_such_column(name: str, files: Sequence[ColumnarSplit], known: Iterable[str]) -> InputError:
    others = ", nor has any other file" if len(files) > 1 else ""
    return InputError(
        f"{min(file.path for file in files)} has no column {name!r}{others}.\n"
        f"Choose from: {', '.join(known)}."
    )


def in_slices(batch: pyarrow.RecordBatch, size: int) -> Iterator[pyarrow.RecordBatch]:
    rows = len(batch)
    return (batch.slice(start, min(size, rows - start)) for start in range(0, rows, size))


def _with_constants(
    batch: pyarrow.RecordBatch, constants: Mapping[str, pyarrow.Scalar]
) -> pyarrow.RecordBatch:
    import pyarrow

    if not constants:
        return batch
    added = [pyarrow.repeat(value, len(batch)) for value in constants.values()]
    fields = [pyarrow.field(name, value.type) for name, value in constants.items()]
    schema = pyarrow.schema([*batch.schema, *fields], batch.schema.metadata)
    return pyarrow.record_batch([*batch.columns, *added], schema=schema)
