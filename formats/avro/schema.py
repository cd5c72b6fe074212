"""The Avro schema for rows of a shape."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from mr_dask.formats.common.shapes import PYTHON, ZONED, Shape, as_lists, in_column

_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_TYPES: dict[str | None, Any] = {
    "bool": "boolean",
    "int": "long",
    "float": "double",
    "str": "string",
    "bytes": "bytes",
    "date": {"type": "int", "logicalType": "date"},
    "time": {"type": "long", "logicalType": "time-micros"},
    "datetime": {"type": "long", "logicalType": "local-timestamp-micros"},
    ZONED: {"type": "long", "logicalType": "timestamp-micros"},
    "UUID": {"type": "string", "logicalType": "uuid"},
}


def schema_of(rows: Shape) -> Any:
    """Raises ColumnError for what Avro has no type for."""
    return _record_of(rows, itertools.count())


def fields_to_fit(rows: Shape) -> list[str]:
    """Those whose values fastavro would not take as they are."""
    return [
        name
        for name, field in rows.children.items()
        if any(part.kind in ("Decimal", "map") or part.sources - {PYTHON} for part in field.walk())
    ]


def _record_of(shape: Shape, serials: Iterator[int]) -> Any:
    record_name, fields = f"Row{next(serials) or ''}", []
    for name, child in shape.children.items():
        in_column(name, _check_name, name)
        kind = in_column(name, _nullable, child, serials)
        fields.append({"name": name, "type": kind, "default": None})
    return {"type": "record", "name": record_name, "fields": fields}


def _check_name(name: str) -> None:
    # fastavro would write any name, and Java's reader then refuse the file.
    if not _NAME.fullmatch(name):
        raise ValueError(f"{name!r} is not a field name of ASCII letters, digits and _")


def _nullable(shape: Shape, serials: Iterator[int]) -> Any:
    return "null" if shape.kind is None else ["null", _type_of(shape, serials)]


def _type_of(shape: Shape, serials: Iterator[int]) -> Any:
    if shape.high >= 2**63:
        raise ValueError("its integers do not fit in a long")
    if shape.has_nanoseconds:
        raise ValueError("a time is finer than a microsecond")
    match shape.kind:
        case "dict":
            return _record_of(shape, serials)
        case "list":
            return {"type": "array", "items": _nullable(shape.children["item"], serials)}
        case "map" if shape.children["key"].kind in ("str", None):
            return {"type": "map", "values": _nullable(shape.children["value"], serials)}
        case "map":
            return _type_of(as_lists(shape), serials)
        case "Decimal":
            size = {"precision": shape.precision, "scale": shape.scale}
            return {"type": "bytes", "logicalType": "decimal", **size}
    if shape.kind not in _TYPES:
        raise TypeError(f"no type can be inferred for a {shape.kind}")
    return _TYPES[shape.kind]
