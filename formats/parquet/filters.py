"""pyarrow's filters, applied to folders, then to row groups, and then to rows."""

import math
import pickle
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, BinaryIO, TypeAlias

import numpy
import pyarrow
import pyarrow.compute
import pyarrow.dataset
import pyarrow.parquet
from pyarrow import types as kinds
from pyarrow.compute import Expression

from mr_dask.core.errors import InputError, UsageError
from mr_dask.core.showing import brief
from mr_dask.formats.common.arrow_types import leaves, retyped
from mr_dask.formats.parquet.hive import FolderColumn, folder_values

Types: TypeAlias = Mapping[str, pyarrow.DataType]
Values: TypeAlias = Mapping[str, pyarrow.Scalar]
# By path, and then by name.
Folders: TypeAlias = Mapping[str, Mapping[str, FolderColumn]]

_OPERATORS = ("=", "==", "!=", "<", "<=", ">", ">=", "in", "not in")
_MISFITS = (pyarrow.ArrowException, TypeError, ValueError, OverflowError)
_ROW = "mr-dask row"
_FORMAT = pyarrow.dataset.ParquetFileFormat()


class MissingColumnError(Exception):
    """Holds its name."""


@dataclass(frozen=True, eq=False)
class RowFilter:
    """An expression, and the types of the columns that it tests. One that a file lacks is null."""

    expression: Expression
    types: Types

    def key(self) -> bytes:
        return pickle.dumps(self.expression)

    def possible_files(self, folders: Folders, sample: pyarrow.Schema) -> set[str]:
        """The paths that their folders do not rule out, if their files are like the sample."""

        @cache
        def is_possible(*columns: tuple[str, FolderColumn]) -> bool:
            return self._may_match(folder_values(sample, dict(columns), "A file"))

        # A file's own column hides a folder's of the same name.
        tested = self.types.keys() - set(sample.names)
        return {
            path
            for path, columns in folders.items()
            if is_possible(*(item for item in columns.items() if item[0] in tested))
        }

    def possible_groups(
        self, stream: BinaryIO, stored: pyarrow.Schema, folders: Values, path: str
    ) -> set[int]:
        """The numbers of the row groups that their statistics do not rule out."""
        constants = {
            name: folders[name] if name in folders else pyarrow.scalar(None, kind)
            for name, kind in self.types.items()
            if name not in stored.names
        }
        schema = pyarrow.schema([*stored, *((n, value.type) for n, value in constants.items())])
        with _explaining(path):
            _check_fits(self.expression, schema)
        fragment = _FORMAT.make_fragment(stream, partition_expression=_stating(constants))
        # Statistics leave NaN out, so going by them, as pyarrow does, would lose such rows.
        if not any(self._nan_may_match(it) for it in stored if it.name in self.types):
            fragment = fragment.subset(self.expression, schema)
        return {group.id for group in fragment.row_groups}

    def _nan_may_match(self, column: pyarrow.Field) -> bool:
        if kinds.is_floating(column.type):
            return self._may_match({column.name: pyarrow.scalar(math.nan).cast(column.type)})
        return any(kinds.is_floating(it.type) for it in leaves(pyarrow.nulls(0, column.type)))

    def _may_match(self, values: Values) -> bool:
        """Whether a row with these values could, whatever its others are."""
        schema = pyarrow.schema({**self.types, **{n: value.type for n, value in values.items()}})
        # A value of an unexpected type is judged when its file is read.
        with suppress(*_MISFITS):
            nothing = pyarrow.py_buffer(b"")
            fragment = _FORMAT.make_fragment(nothing, partition_expression=_stating(values))
            files = pyarrow.dataset.FileSystemDataset([fragment], schema, _FORMAT)
            return bool(list(files.get_fragments(self.expression)))
        return True

    def apply(
        self, batch: pyarrow.RecordBatch, numbers: Sequence[int], path: str
    ) -> tuple[Sequence[int], pyarrow.RecordBatch]:
        """Of rows with consecutive numbers, those that match."""
        fields = [it.with_type(retyped(it.type, _without_views)) for it in batch.schema]
        if (schema := pyarrow.schema(fields, batch.schema.metadata)) != batch.schema:
            batch = batch.cast(schema)
        columns = {
            name: batch[name] if name in batch.schema.names else pyarrow.nulls(len(batch), kind)
            for name, kind in self.types.items()
        }
        table = pyarrow.table(columns | {_ROW: numpy.arange(len(batch))})
        with _explaining(path):
            rows = numpy.sort(table.filter(self.expression)[_ROW].to_numpy())
        if len(rows) == len(batch):
            return numbers, batch
        return (rows + numbers[0]).tolist(), batch.take(rows)


def check_filters(filters: Any) -> None:
    def is_test(test: Any) -> bool:
        if not (isinstance(test, list | tuple) and len(test) == 3 and test[1] in _OPERATORS):
            return False
        is_many = hasattr(test[2], "__len__") and not isinstance(test[2], str | bytes)
        return isinstance(test[0], str) and is_many == test[1].endswith("in")

    with suppress(TypeError, LookupError):
        if isinstance(filters, Expression) or all(
            tests and all(map(is_test, tests)) for tests in _alternatives(filters)
        ):
            return
    raise UsageError(
        f"filters cannot be {brief(filters)}.\nGive a list such as "
        f"[('year', '>=', 2026), ('city', 'in', ['Oslo'])], with any of {', '.join(_OPERATORS)}."
    )


def bind(filters: Any, known: Types) -> RowFilter:
    try:
        if isinstance(filters, Expression):
            expression, names = filters, _names_in(filters, known)
        else:
            alternatives = _alternatives(filters)
            names = [name for tests in alternatives for name, _, _ in tests]
            if missing := [name for name in names if name not in known]:
                raise MissingColumnError(missing[0])
            expression = pyarrow.parquet.filters_to_expression(
                [[(n, how, _typed(value, known[n])) for n, how, value in it] for it in alternatives]
            )
        types = {name: known[name] for name in names}
        _check_fits(expression, pyarrow.schema(types))
    except _MISFITS as error:
        raise UsageError(
            f"filters do not fit the columns' types: {str(error).splitlines()[0]}\n"
            "Compare each column with a value of its own type."
        ) from None
    return RowFilter(expression, types)


def likely_matches(filters: Any, folders: Folders) -> set[str]:
    """The paths that seem possible before any file has been opened."""
    nothing = pyarrow.schema([])
    examples = {name: column for columns in folders.values() for name, column in columns.items()}
    known = {name: value.type for name, value in folder_values(nothing, examples, "").items()}
    if not isinstance(filters, Expression):
        filters = [[test for test in it if test[0] in known] for it in _alternatives(filters)]
    if isinstance(filters, Expression) or all(filters):
        with suppress(MissingColumnError, UsageError):
            return bind(filters, known).possible_files(folders, nothing)
    return set(folders)


def _alternatives(filters: Any) -> Any:
    return [filters] if isinstance(filters[0][0], str) else filters


def _typed(value: Any, kind: pyarrow.DataType) -> Any:
    """Text stands for a value of the column's type, since a shell has nothing else."""
    kind = kind.value_type if kinds.is_dictionary(kind) else kind
    if not (kinds.is_primitive(kind) or kinds.is_decimal(kind)) or kinds.is_null(kind):
        return value
    if isinstance(value, str):
        return pyarrow.scalar(value).cast(kind)
    if isinstance(value, list | tuple | set) and all(isinstance(each, str) for each in value):
        return pyarrow.array(sorted(value), pyarrow.string()).cast(kind)
    return value


def _names_in(expression: Expression, known: Types) -> list[str]:
    """An expression does not list its columns, but says which one it misses."""

    def missing(names: Sequence[str]) -> str | None:
        try:
            _check_fits(expression, pyarrow.schema({name: known[name] for name in names}))
        except pyarrow.ArrowInvalid as error:
            if found := re.match(r"No match for (.*?\)) in", str(error)):
                return re.sub(r"^FieldRef\.Name\((.*)\)$", r"\1", found[1])
            raise
        return None

    text = str(expression)
    names = [name for name in known if name in text]
    if absent := missing(names):
        raise MissingColumnError(absent)
    return [name for name in names if missing([other for other in names if other != name])]


def _without_views(kind: pyarrow.DataType) -> pyarrow.DataType:
    """Arrow cannot pick rows from those."""
    if kinds.is_string_view(kind):
        return pyarrow.large_string()
    return pyarrow.large_binary() if kinds.is_binary_view(kind) else kind


def _check_fits(expression: Expression, schema: pyarrow.Schema) -> None:
    pyarrow.Table.from_batches([], schema).filter(expression)


def _stating(values: Values) -> Expression:
    statement = pyarrow.compute.scalar(True)
    for name, value in values.items():
        column = pyarrow.compute.field(name)
        statement &= column == value if value.is_valid else column.is_null()
    return statement


@contextmanager
def _explaining(path: str) -> Iterator[None]:
    try:
        yield
    except _MISFITS as error:
        raise InputError(
            f"{path}: filters do not fit this file's columns: {str(error).splitlines()[0]}\n"
            "Leave the file out, or test that column in the mapper."
        ) from None
