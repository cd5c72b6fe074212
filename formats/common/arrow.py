"""Python rows as Arrow tables, refusing what Arrow would silently change."""

import datetime
import decimal
import numbers
import uuid
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy
import pyarrow
from pyarrow import types

from mr_dask.core.plain import MapItems, plain
from mr_dask.formats.common.arrow_types import as_schema, is_list, retyped
from mr_dask.formats.common.from_arrow import python_values
from mr_dask.formats.common.rows import pair_to_row
from mr_dask.formats.common.shapes import (
    FOREIGN,
    PYTHON,
    ZONED,
    ColumnError,
    Shape,
    columns_of,
    in_column,
    shape_of,
    shape_of_columns,
)

# What pyarrow raises when values do not fit a type.
MISFITS = (pyarrow.ArrowException, OverflowError, TypeError, ValueError)

_FIXED_TYPES = {
    None: pyarrow.null(),
    "bool": pyarrow.bool_(),
    "float": pyarrow.float64(),
    "str": pyarrow.string(),
    "bytes": pyarrow.binary(),
    "date": pyarrow.date32(),
    "time": pyarrow.time64("us"),
    "UUID": pyarrow.uuid(),
}
_PLAIN_TYPES = {
    *(type(None), bool, int, float, decimal.Decimal, str, bytes, uuid.UUID, list, tuple, dict),
    *(datetime.date, datetime.datetime, datetime.time, datetime.timedelta, MapItems),
    *(numpy.dtype(code).type for code in "bhilqBHILQefd"),
}


def table_of_pairs(pairs: Iterable[tuple[Any, Any]]) -> pyarrow.Table:
    """The table that Parquet output would hold. Raises ColumnError."""
    return inferred_table([pair_to_row(key, value) for key, value in pairs])[0]


def inferred_table(rows: Sequence[dict[str, Any]]) -> tuple[pyarrow.Table, Shape]:
    """The narrowest table that holds the rows, and their shape. Raises ColumnError."""
    columns = columns_of(rows)
    shape = shape_of_columns(columns)
    arrays = [in_column(n, array_of, columns[n], child) for n, child in shape.children.items()]
    return _table(arrays, as_schema(arrow_type(shape)), len(rows)), shape


def typed_table(rows: Sequence[dict[str, Any]], schema: pyarrow.Schema) -> pyarrow.Table:
    """The rows under a schema of the user's. Raises ColumnError."""
    columns, nulls = columns_of(rows), [None] * len(rows)
    arrays = [in_column(f.name, _typed_array, columns.pop(f.name, nulls), f.type) for f in schema]
    for name in columns:
        raise ColumnError(name, "it is not in the schema")
    return _table(arrays, schema, len(rows))


def conform(table: pyarrow.Table, schema: pyarrow.Schema) -> pyarrow.Table:
    """`table` under `schema`, which stands for a shape at least as wide as that of its rows."""
    if table.schema == schema:
        return table
    columns = dict(zip(table.schema.names, table.columns, strict=True))
    arrays = [
        in_column(field.name, _widened, columns[field.name], field.type)
        if field.name in columns
        else pyarrow.nulls(len(table), field.type)
        for field in schema
    ]
    return _table(arrays, schema, len(table))


def arrow_type(shape: Shape) -> pyarrow.DataType:
    children = {name: arrow_type(child) for name, child in shape.children.items()}
    unit = "ns" if shape.has_nanoseconds else "us"
    if len(sources := shape.sources - {FOREIGN}) == 1 and PYTHON not in sources:
        return pyarrow.from_numpy_dtype(numpy.dtype(min(sources)))
    match shape.kind:
        case "int":
            return pyarrow.int64() if shape.high < 2**63 else pyarrow.uint64()
        case "Decimal":
            of_width = pyarrow.decimal128 if shape.precision <= 38 else pyarrow.decimal256
            return of_width(shape.precision, shape.scale)
        case "timedelta":
            return pyarrow.duration(unit)
        case "list":
            return pyarrow.list_(children["item"])
        case "map":  # Keys cannot be null, even where there are none.
            keys = children["key"] if shape.children["key"].kind else pyarrow.string()
            return pyarrow.map_(keys, children["value"])
        case "dict":
            return pyarrow.struct(children)
    if shape.kind in ("datetime", ZONED):
        return pyarrow.timestamp(unit, shape.zone)
    return _FIXED_TYPES[shape.kind]


def array_of(values: Sequence[Any], shape: Shape | None = None) -> pyarrow.Array:
    """The values under their narrowest type. Raises one of MISFITS."""
    shape = shape or shape_of(values)
    if any(FOREIGN in part.sources or len(part.sources) > 1 for part in shape.walk()):
        values = plain(values)
    return _converted(values, arrow_type(shape))


def _table(arrays: list[Any], schema: pyarrow.Schema, length: int) -> pyarrow.Table:
    if not arrays:  # Only this way does a table with no columns have rows.
        return pyarrow.Table.from_struct_array(pyarrow.array([{}] * length, pyarrow.struct([])))
    return pyarrow.Table.from_arrays(arrays, schema=schema)


def _converted(values: Sequence[Any], kind: pyarrow.DataType) -> pyarrow.Array:
    # pyarrow takes no UUID inside a list or a struct.
    stored = retyped(kind, lambda leaf: leaf.storage_type if leaf == pyarrow.uuid() else leaf)
    if stored == kind:
        return pyarrow.array(values, kind)
    return pyarrow.array(_uuids_as_bytes(values), stored).cast(kind)


def _uuids_as_bytes(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _uuids_as_bytes(field) for name, field in value.items()}
    if isinstance(value, list | tuple):
        return (tuple if isinstance(value, tuple) else list)(map(_uuids_as_bytes, value))
    return value.bytes if isinstance(value, uuid.UUID) else value


def _widened(column: pyarrow.ChunkedArray, kind: pyarrow.DataType) -> Any:
    """Arrow has no cast to a map or a short decimal, and gives some nested nulls a wrong length."""
    try:
        (widened := column.cast(kind)).validate()
    except pyarrow.ArrowException:
        return _converted(python_values(column), kind)
    return widened


class _NotPlainError(Exception):
    """Some value has to go through `plain` before it can be judged."""


def _typed_array(values: list[Any], wanted: pyarrow.DataType) -> pyarrow.Array:
    try:
        _refuse_losses(values, wanted, is_plain=False)
    except _NotPlainError:
        _refuse_losses(values := plain(values), wanted, is_plain=True)
    return _converted(values, wanted)


def _refuse_losses(values: list[Any], wanted: pyarrow.DataType, is_plain: bool) -> None:
    """Arrow would drop a fraction, a time of day or a field to make these values fit."""
    kinds = set(map(type, values))
    if not is_plain and kinds - _PLAIN_TYPES and not _are_rows_of(values, wanted):
        raise _NotPlainError
    if types.is_integer(wanted) and not kinds <= {int, type(None)}:
        for number in filter(lambda number: number % 1, _only(numbers.Number, values)):
            raise ValueError(f"{number} is not a whole number")
    elif types.is_date(wanted) and any(issubclass(kind, datetime.datetime) for kind in kinds):
        raise TypeError("a datetime is not a date")
    elif types.is_struct(wanted):
        for name, column in columns_of(list(_only(dict, values))).items():
            if (index := wanted.get_field_index(name)) < 0:
                raise ValueError(f"its field {name!r} is not in the schema")
            _refuse_losses(column, wanted[index].type, is_plain)
    elif types.is_map(wanted):
        maps = list(map(dict, _only(dict | list, values)))
        _refuse_losses(list(chain.from_iterable(maps)), wanted.key_type, is_plain)
        _refuse_losses([v for pairs in maps for v in pairs.values()], wanted.item_type, is_plain)
    elif is_list(wanted):
        if any(_only(str, values)):
            raise TypeError("text is not a list")
        items = list(chain.from_iterable(_only(list | tuple, values)))
        _refuse_losses(items, wanted.value_type, is_plain)


def _are_rows_of(values: list[Any], wanted: pyarrow.DataType) -> bool:
    """Are these NumPy's rows, of numbers that lose no fraction? Arrow copies those whole."""
    item = wanted.value_type if is_list(wanted) else pyarrow.null()
    kinds = "f" if types.is_floating(item) else "iu" if types.is_integer(item) else ""
    rows = (value for value in values if value is not None)
    return all(type(r) is numpy.ndarray and r.ndim == 1 and r.dtype.kind in kinds for r in rows)


def _only(kind: Any, values: list[Any]) -> Iterator[Any]:
    return (value for value in values if isinstance(value, kind))
