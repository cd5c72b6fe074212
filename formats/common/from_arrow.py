"""Arrow's values as Python's, the same with pandas installed as without."""

from collections.abc import Callable, Iterator
from typing import Any

import pyarrow
from pyarrow import types

from mr_dask.core.plain import MapItems, plain
from mr_dask.formats.common.arrow_types import is_list, retyped
from mr_dask.kernel.rows import rows_of_columns


def python_rows(batch: pyarrow.RecordBatch) -> Iterator[dict[str, Any]]:
    """Raises as `python_values` does, before it gives any row."""
    columns = list(map(python_values, batch.columns))
    return rows_of_columns(tuple(batch.schema.names), columns, batch.num_rows)


def python_values(array: pyarrow.Array | pyarrow.ChunkedArray) -> list[Any]:
    """Raises ValueError or OverflowError for a value that Python has no type for."""
    values = _with_plain_times(array)
    mark = _map_marker(array.type)
    return list(map(mark, values)) if mark else values


def _with_plain_times(array: pyarrow.Array | pyarrow.ChunkedArray) -> list[Any]:
    """Wherever pandas is installed, Arrow gives its types for every time in nanoseconds."""
    values: list[Any]
    if (coarse := retyped(array.type, _in_microseconds)) == array.type:
        values = array.to_pylist()
        return values
    try:
        values = array.cast(coarse).to_pylist()
    except pyarrow.ArrowInvalid:
        # Only the values that need them keep pandas' types. It has none for a time of day.
        checked = retyped(array.type, lambda t: _in_microseconds(t) if types.is_time(t) else t)
        values = plain(array.cast(checked).to_pylist())
    return values


def _in_microseconds(kind: pyarrow.DataType) -> pyarrow.DataType:
    if getattr(kind, "unit", None) != "ns":
        return kind
    if types.is_timestamp(kind):
        return pyarrow.timestamp("us", kind.tz)
    return pyarrow.duration("us") if types.is_duration(kind) else pyarrow.time64("us")


def _map_marker(kind: pyarrow.DataType) -> Callable[[Any], Any] | None:
    """What makes MapItems of the maps in a value of this type. None if it has no maps."""
    if types.is_map(kind):
        if not (mark := _map_marker(kind.item_type)):
            return lambda pairs: None if pairs is None else MapItems(pairs)
        return lambda pairs: None if pairs is None else MapItems((k, mark(v)) for k, v in pairs)
    if is_list(kind) and (mark_item := _map_marker(kind.value_type)):
        return lambda items: items and list(map(mark_item, items))
    if types.is_struct(kind):
        marks = [(field.name, found) for field in kind if (found := _map_marker(field.type))]
        if marks:
            return lambda row: row and row | {name: mark(row[name]) for name, mark in marks}
    return None
