"""The plain Python values that NumPy's, pandas' and Arrow's stand for."""

import datetime
import sys
from collections.abc import Iterator, ValuesView
from enum import Enum
from typing import Any

from mr_dask.core.errors import UsageError

_SCALARS = frozenset([type(None), bool, int, float, str, bytes, datetime.date, datetime.datetime])
_DAYS_OR_MORE = ("Y", "M", "W", "D")


class MapItems(list[tuple[Any, Any]]):
    """The pairs of an Arrow map: a list in every way, which is written as a map again.

    Stored pairs files hold this name.
    """

    __slots__ = ()


def plain(value: Any) -> Any:
    """`value` with Python's own types throughout, in a copy if it holds other values.

    A time that is finer than a microsecond has no such type and stays as it is, as does
    whatever is not known here.
    """
    if type(value) in _SCALARS:
        return value
    if isinstance(value, dict):
        return {name: plain(field) for name, field in value.items()}
    if isinstance(value, list):
        return (MapItems if isinstance(value, MapItems) else list)(map(plain, value))
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    if isinstance(value, set | frozenset | ValuesView):
        return list(map(plain, value))
    if isinstance(value, memoryview):
        return bytes(value)
    if is_plain_member(value):
        return plain(value.value)
    # Neither library is imported for this: a value of theirs cannot exist until they are.
    if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.generic | numpy.ndarray):
        return _from_numpy(value)
    if pandas := sys.modules.get("pandas"):
        if value is pandas.NaT or value is pandas.NA:
            return None
        if isinstance(value, pandas.Timestamp):
            return value if value.nanosecond else value.to_pydatetime()
        if isinstance(value, pandas.Timedelta):
            return value if value.nanoseconds else value.to_pytimedelta()
    for method in ("as_py", "tolist"):
        if hasattr(value, method):
            return plain(getattr(value, method)())
    return value


def is_plain_member(value: Any) -> bool:
    """Whether it is of an enum that is not also text or a number, and so is stored as its value."""
    return isinstance(value, Enum) and not isinstance(value, str | bytes | int | float)


def unabridged(value: Any) -> str:
    """`str(value)`, with NumPy's arrays whole. Refuses another library's that would be cut."""
    if (numpy := sys.modules.get("numpy")) is None:
        return str(value)
    with numpy.printoptions(threshold=sys.maxsize, linewidth=sys.maxsize, floatmode="unique"):
        text = str(value)
        for array in _arrays_in(value) if "..." in text else ():
            if not isinstance(array, numpy.ndarray | numpy.generic) and "..." in str(array):
                raise UsageError(
                    f"As text, a {type(array).__name__} has ... in place of some of its items.\n"
                    "Yield a list of them, or write JSON Lines or Parquet."
                )
    return text


def _arrays_in(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _arrays_in(item)
    elif hasattr(value, "__array__"):
        yield value


def _from_numpy(value: Any) -> Any:
    kind = value.dtype.kind
    if kind == "f" and value.dtype.itemsize > 8:
        return value.astype(float).tolist()
    if kind not in "MmO" and not value.dtype.names:
        return value.tolist()
    if value.ndim:
        return list(map(plain, value))
    if isinstance(value, sys.modules["numpy"].ndarray):
        value = value[()]
    if kind == "O":
        return plain(value)
    return tuple(map(plain, value)) if value.dtype.names else _from_numpy_time(value)


def _from_numpy_time(time: Any) -> Any:
    """NumPy's own `item` gives a bare number for nanoseconds, and for years past 9999."""
    if time != time:
        return None
    kind, unit = time.dtype.kind, sys.modules["numpy"].datetime_data(time.dtype)[0]
    coarse = time if kind == "M" and unit in _DAYS_OR_MORE else time.astype(f"{kind}8[us]")
    if coarse != time:
        return time
    if isinstance(item := coarse.item(), int):
        raise ValueError(f"{time} is outside the years 1 to 9999")
    return item
