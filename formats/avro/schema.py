"""Infers an Avro schema from rows."""

import datetime
import itertools
import re
import uuid
from collections.abc import Iterator
from functools import lru_cache, reduce
from numbers import Integral, Real
from typing import Any, TypeAlias

# What is known of a field: nothing yet, a type's name, a list of one shape, or a dict of shapes.
Shape: TypeAlias = "str | list[Shape] | dict[str, Shape] | None"

_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_EXACT_IN_A_DOUBLE = 2**53
_HUGE_LONG = "a long beyond 2**53"
_TYPE_NAMES: dict[Any, str] = {
    bool: "boolean",
    Integral: "long",
    Real: "double",
    str: "string",
    bytes | bytearray: "bytes",
    datetime.date: "date",
    datetime.time: "time-micros",
    uuid.UUID: "uuid",
}
_STORED_AS = {
    "date": "int",
    "time-micros": "long",
    "timestamp-micros": "long",
    "local-timestamp-micros": "long",
    "uuid": "string",
}


def shape_of(value: Any) -> Shape:
    """Raises TypeError for a value that has no Avro type."""
    if value is None:
        return None
    if isinstance(value, dict):
        return {_field_name(name): shape_of(field) for name, field in value.items()}
    if isinstance(value, list | tuple):
        return [reduce(widest, map(shape_of, value), None)]
    if isinstance(value, datetime.datetime):
        return "timestamp-micros" if value.tzinfo else "local-timestamp-micros"
    name = _type_name(value.__class__)
    if name == "time-micros" and value.tzinfo:
        raise TypeError("Avro has no time with a zone")
    return _HUGE_LONG if name == "long" and abs(int(value)) > _EXACT_IN_A_DOUBLE else name


@lru_cache(4096)
def _field_name(name: object) -> str:
    # fastavro would write any name, and Java's reader then refuse the file.
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise TypeError(f"{name!r} is not a field name of ASCII letters, digits and _")
    return name


@lru_cache
def _type_name(kind: type) -> str:
    for base, name in _TYPE_NAMES.items():
        if issubclass(kind, base):
            return name
    raise TypeError(f"no type can be inferred for a {kind.__name__}")


def widest(a: Shape, b: Shape, name: str = "a list") -> Shape:
    """The shape that holds the values of both. Raises TypeError if there is none."""
    if a == b or b is None:
        return a
    if a is None:
        return b
    if isinstance(a, dict) and isinstance(b, dict):
        return a | {field: widest(a.get(field), b[field], repr(field)) for field in b}
    if isinstance(a, list) and isinstance(b, list):
        return [widest(a[0], b[0], name)]
    for wider in ("double", _HUGE_LONG):
        if [a, b] in (["long", wider], [wider, "long"]):
            return wider
    kinds = (shape if isinstance(shape, str) else type(shape).__name__ for shape in (a, b))
    raise TypeError(f"{name} mixes {' and '.join(kinds)}")


def schema_of(row: Shape) -> Any:
    return _type_of(row or {}, itertools.count())


def _type_of(shape: Shape, serials: Iterator[int]) -> Any:
    def nullable(part: Shape) -> Any:
        return "null" if part is None else ["null", _type_of(part, serials)]

    if isinstance(shape, list):
        return {"type": "array", "items": nullable(shape[0])}
    if isinstance(shape, dict):
        return {
            "type": "record",
            "name": f"Row{next(serials) or ''}",
            "fields": [{"name": n, "type": nullable(s), "default": None} for n, s in shape.items()],
        }
    if shape == _HUGE_LONG:
        return "long"
    return {"type": _STORED_AS[shape], "logicalType": shape} if shape in _STORED_AS else shape
