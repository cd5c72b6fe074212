"""The one table of Python's types, from which every format's schema is inferred.

A shape sums up some values. `widest` joins two shapes into the one that all their values would
have had together, and what it refuses stays refused whatever else is added. So neither a schema
nor a refusal depends on where the rows were cut into chunks and parts.
"""

import datetime
import decimal
import numbers
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial, reduce
from itertools import chain, repeat
from operator import attrgetter, itemgetter
from typing import Any

from mr_dask.core.plain import MapItems, plain
from mr_dask.core.showing import brief

EXACT_IN_A_FLOAT = 2**53
_MAX_DECIMAL_DIGITS = 76
PYTHON, FOREIGN = "python", "foreign"

# A subclass stands above its base.
_KINDS: dict[Any, str] = {
    bool: "bool",
    numbers.Integral: "int",
    numbers.Real: "float",
    decimal.Decimal: "Decimal",
    str: "str",
    bytes | bytearray | memoryview: "bytes",
    datetime.datetime: "datetime",
    datetime.date: "date",
    datetime.time: "time",
    datetime.timedelta: "timedelta",
    uuid.UUID: "UUID",
    MapItems: "map",
    list | tuple: "list",
    dict: "dict",
}
ZONED = "datetime with a zone"


class ColumnError(ValueError):
    """The values of one column fit no type, or not the one asked for."""

    def __init__(self, name: object, cause: object) -> None:
        if isinstance(cause, ColumnError):
            name, cause = f"{name}.{cause.name}", cause.cause
        super().__init__(f"the column {name!r} cannot hold its values ({cause})")
        self.name: object = name
        self.cause: object = cause


@dataclass(frozen=True)
class Shape:
    """What a type must be to hold some values.

    Attributes:
        kind: One of `_KINDS`, ZONED, or None if every value is null.
        children: A dict's fields; a list's "item"; a map's "key" and "value".
        sources: PYTHON, the names of NumPy's number types, and FOREIGN for what needs `plain`.
        low: The least of the ints and zero.
        high: The greatest of the ints and zero.
        digits: The most that an int or a Decimal has before its point.
        scale: The most that a Decimal has after it.
        zone: The one that all times share, or else UTC.
    """

    kind: str | None = None
    children: Mapping[str, "Shape"] = field(default_factory=dict)
    sources: frozenset[str] = frozenset()
    low: int = 0
    high: int = 0
    digits: int = 0
    scale: int = 0
    zone: str | None = None
    has_nanoseconds: bool = False

    def __post_init__(self) -> None:
        if self.low < -(2**63) or self.high >= (2**63 if self.low < 0 else 2**64):
            raise ValueError("its integers do not fit in 64 bits")
        if self.kind == "float" and max(-self.low, self.high) > EXACT_IN_A_FLOAT:
            raise ValueError("it mixes float and int beyond 2**53")
        if self.digits + self.scale > _MAX_DECIMAL_DIGITS:
            raise ValueError(f"its decimals need over {_MAX_DECIMAL_DIGITS} digits")

    @property
    def precision(self) -> int:
        return max(self.digits + self.scale, 1)

    def walk(self) -> Iterator["Shape"]:
        yield self
        for child in self.children.values():
            yield from child.walk()


NULL = Shape()
_PYTHON = frozenset([PYTHON])
_FOREIGN = Shape(sources=frozenset([FOREIGN]))


def columns_of(rows: Sequence[dict[Any, Any]]) -> dict[Any, list[Any]]:
    """Every field of any row is a column, and is null in the rows that lack it."""
    names = dict.fromkeys(chain.from_iterable(rows))
    return {name: list(map(dict.get, rows, repeat(name))) for name in names}


def shape_of_columns(columns: Mapping[Any, Sequence[Any]]) -> Shape:
    for name in columns:
        if not isinstance(name, str):
            raise ColumnError(name, "its name is not text")
    return Shape("dict", {name: in_column(name, shape_of, v) for name, v in columns.items()})


def in_column(name: object, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call the function, and blame the column for values that it refuses."""
    try:
        return function(*arguments)
    except (TypeError, ValueError, ArithmeticError, NotImplementedError) as error:
        raise ColumnError(name, error) from None


def shape_of(values: Sequence[Any]) -> Shape:
    """Raises TypeError or ValueError if no one type holds the values unchanged."""
    types = dict.fromkeys(map(type, values))
    shape = NULL
    for kind in types:
        if kind is not type(None):
            alike = values if len(types) == 1 else [v for v in values if type(v) is kind]
            shape = widest(shape, _measure_of(kind)(alike))
    return shape


def widest(a: Shape, b: Shape) -> Shape:
    """The shape of the values of both. Raises TypeError or ValueError if there is none."""
    if a is NULL or b is NULL:
        return b if a is NULL else a
    if a == b:
        return a
    if {a.kind, b.kind} == {"map", "list"}:
        pairs, other = (a, b) if a.kind == "map" else (b, a)
        return pairs if other.children["item"].kind is None else widest(as_lists(pairs), other)
    children = dict(a.children)
    kind = _wider_kind(a.kind, b.kind)
    for name, child in b.children.items():
        join = partial(in_column, name, widest) if kind == "dict" else widest
        children[name] = join(children.get(name, NULL), child)
    return Shape(
        kind,
        children,
        a.sources | b.sources,
        min(a.low, b.low),
        max(a.high, b.high),
        max(a.digits, b.digits),
        max(a.scale, b.scale),
        "UTC" if a.zone and b.zone and a.zone != b.zone else a.zone or b.zone,
        a.has_nanoseconds or b.has_nanoseconds,
    )


def widest_of(shapes: Iterable[Shape]) -> Shape:
    return reduce(widest, shapes, NULL)


def as_lists(pairs: Shape) -> Shape:
    """A map's shape, if each of its pairs is taken for a list of two items."""
    return _list_of(_list_of(widest_of(pairs.children.values())))


def _wider_kind(a: str | None, b: str | None) -> str | None:
    if a is None or b is None or a == b:
        return a or b
    if {a, b} in ({"int", "float"}, {"int", "Decimal"}):
        return b if a == "int" else a
    raise TypeError("it mixes {} and {}".format(*sorted([a, b])))


@lru_cache(maxsize=256)
def _measure_of(kind: type) -> Callable[[Sequence[Any]], Shape]:
    """What gives the shape of values that all have this type."""
    import numpy

    if kind is numpy.ndarray:
        return _of_arrays
    if issubclass(kind, numpy.number) and _is_arrows_too(numpy.dtype(kind)):
        return lambda values: _of_numbers(numpy.dtype(kind), [numpy.array(values, kind)])
    # The times of pandas and NumPy pass for Python's own, and for integers.
    if not hasattr(kind, "to_numpy") and not issubclass(kind, numpy.generic):
        for base, name in _KINDS.items():
            if issubclass(kind, base):
                return _MEASURES.get(name) or partial(_of_kind, name)
    return _of_foreign


def _of_kind(kind: str, values: Sequence[Any]) -> Shape:
    return Shape(kind, sources=_PYTHON)


def _of_foreign(values: Sequence[Any]) -> Shape:
    converted, shapes = [], [_FOREIGN]
    for value, result in zip(values, map(plain, values), strict=True):
        if type(result) is not type(value):
            converted.append(result)
        elif shape := _of_fine_time(value):
            shapes.append(replace(shape, has_nanoseconds=True))
        else:
            raise TypeError(f"no type can be inferred for a {type(value).__name__}")
    return widest_of([*shapes, shape_of(converted)])


def _of_fine_time(time: Any) -> Shape | None:
    """`plain` leaves a time as it is only if it has nanoseconds."""
    import numpy

    if isinstance(time, datetime.datetime):
        return _of_datetimes([time])
    if isinstance(time, numpy.datetime64):
        return Shape("datetime")
    return Shape("timedelta") if isinstance(time, datetime.timedelta | numpy.timedelta64) else None


def _of_arrays(arrays: Sequence[Any]) -> Shape:
    """Rows of numbers keep their type, and are not gone through in Python."""
    shapes = []
    for dtype, ndim in dict.fromkeys(map(attrgetter("dtype", "ndim"), arrays)):
        alike = [array for array in arrays if array.dtype == dtype and array.ndim == ndim]
        is_row = ndim == 1 and _is_arrows_too(dtype)
        shapes.append(_list_of(_of_numbers(dtype, alike)) if is_row else _of_foreign(alike))
    return widest_of(shapes)


def _is_arrows_too(dtype: Any) -> bool:
    return bool(dtype.kind in "iuf" and dtype.isnative and dtype.itemsize <= 8)


def _of_numbers(dtype: Any, arrays: Sequence[Any]) -> Shape:
    import numpy

    shape = Shape("float")
    if dtype.kind != "f":
        joined = numpy.concatenate(arrays)
        shape = _of_ints([joined.min(initial=0), joined.max(initial=0)])
    return replace(shape, sources=frozenset([dtype.name]))


def _of_ints(values: Sequence[Any]) -> Shape:
    low, high = min(int(min(values)), 0), max(int(max(values)), 0)
    digits = len(str(min(max(-low, high), 2**64)))
    return Shape("int", {}, _PYTHON, low, high, digits)


def _of_decimals(values: Sequence[Any]) -> Shape:
    if not all(map(decimal.Decimal.is_finite, values)):
        raise ValueError("a Decimal is NaN or infinite")
    digits = max(map(decimal.Decimal.adjusted, values)) + 1
    scale = -min(map(itemgetter(2), map(decimal.Decimal.as_tuple, values)))
    return Shape("Decimal", {}, _PYTHON, digits=max(digits, 0), scale=max(int(scale), 0))


def _of_datetimes(values: Sequence[Any]) -> Shape:
    zones = list(map(attrgetter("tzinfo"), values))
    if zones.count(zones[0]) == len(zones):
        del zones[1:]
    names = set(map(_zone_name, zones))
    return widest_of(Shape(ZONED if name else "datetime", {}, _PYTHON, zone=name) for name in names)


def _zone_name(zone: datetime.tzinfo | None) -> str | None:
    """As Arrow spells it. One that Arrow has no name for counts as UTC."""
    if zone is None:
        return None
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):  # zoneinfo's, or pytz's.
        return str(name)
    minutes, rest = divmod((zone.utcoffset(None) or datetime.timedelta()).total_seconds(), 60)
    if rest or not minutes:
        return "UTC"
    return "{}{:02}:{:02}".format("-" if minutes < 0 else "+", *divmod(abs(int(minutes)), 60))


def _of_times(values: Sequence[Any]) -> Shape:
    if any(map(attrgetter("tzinfo"), values)):
        raise TypeError("no type holds a time with a zone")
    return Shape("time", sources=_PYTHON)


def _of_maps(values: Sequence[Any]) -> Shape:
    pairs = list(chain.from_iterable(values))
    for pair in pairs:
        if not isinstance(pair, tuple) or len(pair) != 2 or pair[0] is None:
            raise TypeError(f"a map holds {brief(pair)}, which is not a key and a value")
    keys, items = (shape_of(list(map(itemgetter(side), pairs))) for side in (0, 1))
    return Shape("map", {"key": keys, "value": items})


def _list_of(item: Shape) -> Shape:
    return Shape("list", {"item": item})


_MEASURES: dict[str, Callable[[Sequence[Any]], Shape]] = {
    "int": _of_ints,
    "Decimal": _of_decimals,
    "datetime": _of_datetimes,
    "time": _of_times,
    "map": _of_maps,
    "list": lambda values: _list_of(shape_of(list(chain.from_iterable(values)))),
    "dict": lambda values: shape_of_columns(columns_of(values)),
}
