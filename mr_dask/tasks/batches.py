"""The columns that a batch mapper yields, as pairs."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy
import pyarrow
from pyarrow import types

from mr_dask.core.errors import UsageError
from mr_dask.core.functions import Pair
from mr_dask.core.keys import Descending
from mr_dask.core.plain import plain
from mr_dask.core.showing import brief
from mr_dask.formats.common.from_arrow import python_values
from mr_dask.kernel.columns import Column, Kind

_ARROW_TIMES = {"M8[D]", *(f"{kind}8[{unit}]" for kind in "Mm" for unit in ("s", "ms", "us", "ns"))}

_STRINGS = pyarrow.string(), pyarrow.large_string(), pyarrow.string_view()
_BINARIES = pyarrow.binary(), pyarrow.large_binary(), pyarrow.binary_view()
_WITHOUT_VIEWS = {pyarrow.string_view(): "large_string", pyarrow.binary_view(): "large_binary"}
# For each family of Arrow types, the kernel's name for it and the one member that it reads.
_READ_IN_PLACE = [
    (lambda t: t in _STRINGS, Kind.STRINGS, "large_string"),
    (lambda t: t in _BINARIES, Kind.BINARIES, "large_binary"),
    (types.is_integer, Kind.INTEGERS, "int64"),
    (types.is_boolean, Kind.BOOLEANS, "int64"),
    (types.is_floating, Kind.REALS, "float64"),
    (types.is_date32, Kind.DATES, "int32"),
    (lambda t: types.is_timestamp(t) and not t.tz, Kind.DATETIMES, "timestamp[us]"),
]


@dataclass(frozen=True)
class _Constant:
    value: Any


class ColumnPairs:
    """Keys and values as a batch mapper yielded them."""

    def __init__(self, keys: Any, values: Any) -> None:
        self._keys, self._values = _normalise(keys, is_key=True), _normalise(values, is_key=False)
        lengths = {*_lengths(self._keys), *_lengths(self._values)}
        if len(lengths) != 1:
            found = " and ".join(f"{length:,}" for length in sorted(lengths))
            problem = f"arrays of {found} items" if lengths else brief((keys, values))
            raise UsageError(
                f"The batch mapper yielded {problem}.\nYield (keys, values) as arrays of one "
                "length; the values may also be one scalar."
            )
        self.length: int = lengths.pop()

    def columns(self) -> tuple[Column, Column]:
        return _column(self._keys, self.length), _column(self._values, self.length)

    def __iter__(self) -> Iterator[Pair]:
        keys, values = _objects(self._keys, self.length), _objects(self._values, self.length)
        return zip(keys, values, strict=True)


def _normalise(data: Any, is_key: bool) -> Any:
    """An Arrow array, a list, a _Constant, or a tuple or Descending of these."""
    if isinstance(data, tuple):
        return tuple.__new__(_kind_of(data), (_normalise(field, is_key) for field in data))
    if isinstance(data, Descending):
        field = Descending(_normalise(data.value, is_key))
        if is_key:
            return field
        length = max(_lengths(field), default=None)
        return _Constant(data) if length is None else list(_objects(field, length))
    if isinstance(data, pyarrow.RecordBatch | pyarrow.Table):
        data = data.to_struct_array()
    # Through NumPy, pandas would make floats of integers that have nulls among them.
    if hasattr(getattr(data, "array", data), "__arrow_array__"):
        data = pyarrow.array(data)
    if isinstance(data, pyarrow.ChunkedArray):
        data = data.combine_chunks()
    if isinstance(data, pyarrow.Array):
        return _from_arrow(data, is_key)
    if isinstance(data, pyarrow.Scalar):
        return _Constant(python_values(pyarrow.repeat(data, 1))[0])
    if hasattr(data, "__array__"):
        return _from_numpy(numpy.asanyarray(data), is_key)
    return list(data) if isinstance(data, list | range | Iterator) else _Constant(data)


def _kind_of(fields: tuple[Any, ...]) -> Any:
    return type(fields) if hasattr(fields, "_fields") else tuple


def _from_arrow(array: pyarrow.Array, is_key: bool) -> Any:
    if types.is_dictionary(array.type):
        # Arrow cannot take from views.
        words = array.dictionary
        array = words.cast(_WITHOUT_VIEWS.get(words.type, words.type)).take(array.indices)
    if is_key and types.is_struct(array.type):
        fields = _normalise(tuple(array.flatten()), is_key)
        if not array.null_count:
            return fields
        rows = zip(_objects(fields, len(array)), array.is_valid().to_pylist(), strict=True)
        return [row if is_valid else None for row, is_valid in rows]
    return array


def _from_numpy(array: Any, is_key: bool) -> Any:
    if not array.ndim:
        [item] = _objects(_from_numpy(array.reshape(1), is_key), 1)
        return _Constant(item)
    # tolist() gives plain numbers for nanoseconds, and Arrow lacks the coarser units of time.
    if array.ndim > 1 or not (array.dtype.kind in "biuf" or array.dtype.str[1:] in _ARROW_TIMES):
        return array.tolist() if array.dtype.kind == "O" else plain(array)
    # A copy, since the mapper may fill the same array again while this one is held back.
    native = array.astype(array.dtype.newbyteorder("="))
    return _from_arrow(pyarrow.array(native), is_key)


def _lengths(data: Any) -> Iterator[int]:
    if isinstance(data, tuple):
        for field in data:
            yield from _lengths(field)
    elif isinstance(data, Descending):
        yield from _lengths(data.value)
    elif not isinstance(data, _Constant):
        yield len(data)


def _objects(data: Any, length: int) -> Iterable[Any]:
    if isinstance(data, tuple) and data:
        rows = zip(*(_objects(field, length) for field in data), strict=True)
        return rows if type(data) is tuple else [tuple.__new__(type(data), row) for row in rows]
    if isinstance(data, Descending):
        return map(Descending, _objects(data.value, length))
    if isinstance(data, _Constant | tuple):
        return itertools.repeat(getattr(data, "value", ()), length)
    return data if isinstance(data, list) else python_values(data)


def _column(data: Any, length: int) -> Column:
    if type(data) is tuple or (isinstance(data, tuple) and not data):
        return Column(Kind.TUPLES, [_column(field, length) for field in data], length)
    if isinstance(data, Descending):
        return Column(Kind.REVERSED, _column(data.value, length), length)
    if isinstance(data, _Constant):
        return Column(Kind.CONSTANT, data.value, length)
    if isinstance(data, pyarrow.Array) and length and (column := _in_place(data, length)):
        return column
    return Column(Kind.OBJECTS, _objects(data, length), length)


def _in_place(array: pyarrow.Array, length: int) -> Column | None:
    if types.is_struct(array.type) and not array.null_count:
        names = [_Constant(field.name) for field in array.type]
        fields = itertools.chain.from_iterable(zip(names, array.flatten(), strict=True))
        return Column(Kind.DICTS, [_column(field, length) for field in fields], length)
    for is_member, kind, wide_type in _READ_IN_PLACE:
        if is_member(array.type):
            try:
                array = array.cast(wide_type)
            except pyarrow.ArrowInvalid:  # Too large for int64, or finer than a microsecond.
                return None
            return Column(kind, array.cast("int64") if kind == Kind.DATES else array, length)
    return None
