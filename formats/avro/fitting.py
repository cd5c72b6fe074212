"""Gives values the form in which fastavro writes them rightly."""

import datetime
import decimal
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from mr_dask.core.plain import MapItems, plain

_PLAIN_TYPES = ("null", "boolean", "int", "long", "float", "double", "bytes", "string")


def fields_with_times(schema: Mapping[str, Any]) -> list[str]:
    """The fields of a record that may hold a datetime, which fastavro could change unasked."""
    if not re.search('"logicalType": "(timestamp|date)', json.dumps(schema, default=str)):
        return []
    # A field may name a type that another one defines.
    return [
        name
        for name, kind in _field_types(schema).items()
        if not all(branch in _PLAIN_TYPES for branch in _branches(kind))
    ]


@dataclass(frozen=True)
class _Union:
    """What the branches of a type take. A type that is no union has one branch."""

    records: list[dict[str, Any]]
    item: Any
    map_value: Any
    is_decimal: bool
    drops_time_of_day: bool


class Fitter:
    """For one parsed record schema, and the named types that it defines."""

    def __init__(self, schema: Mapping[str, Any], named: Mapping[str, Any]) -> None:
        self._named = named
        self._unions: dict[int, _Union] = {}
        self._types = _field_types(schema)

    def fitted(self, row: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
        """A copy of the row, with these fields fitted."""
        row = dict(row)
        for name in names:
            if name in row and name in self._types:
                row[name] = self._fitted(plain(row[name]), self._types[name])
        return row

    def _fitted(self, value: Any, kind: Any) -> Any:
        if value is None or isinstance(value, str | bytes | float):
            return value
        union = self._unions.get(id(kind)) or self._union_of(kind)
        if isinstance(value, datetime.datetime):
            if union.drops_time_of_day:
                raise TypeError("a datetime is not a date")
            # fastavro would take a naive one for this machine's local time.
            return value if value.tzinfo else value.replace(tzinfo=datetime.UTC)
        if isinstance(value, dict):
            for types in union.records:
                if value.keys() <= types.keys():
                    return {name: self._fitted(field, types[name]) for name, field in value.items()}
        if isinstance(value, dict | list | tuple):
            return self._fitted_items(value, union)
        return decimal.Decimal(value) if union.is_decimal and type(value) is int else value

    def _fitted_items(self, items: Any, union: _Union) -> Any:
        is_map = isinstance(items, dict | MapItems) or not (items or union.item)
        if union.map_value and is_map:
            if len(pairs := dict(items)) < len(items):
                raise ValueError("a map repeats a key")
            return {key: self._fitted(value, union.map_value) for key, value in pairs.items()}
        if union.item:
            # One part's maps become lists of pairs, if another part has those.
            items = items.items() if isinstance(items, dict) else items
            return [self._fitted(item, union.item) for item in items]
        return items

    def _union_of(self, kind: Any) -> _Union:
        branches = [self._named.get(b, b) if isinstance(b, str) else b for b in _branches(kind)]
        full = [b if isinstance(b, dict) else {"type": b} for b in branches if b != "null"]
        by_name = {str(branch.get("logicalType", branch["type"])): branch for branch in full}
        union = self._unions[id(kind)] = _Union(
            records=[_field_types(branch) for branch in full if branch["type"] == "record"],
            item=by_name.get("array", {}).get("items"),
            map_value=by_name.get("map", {}).get("values"),
            is_decimal=list(by_name) == ["decimal"],
            drops_time_of_day="date" in by_name and not any("timestamp" in n for n in by_name),
        )
        return union


def _field_types(record: Mapping[str, Any]) -> dict[str, Any]:
    return {field["name"]: field["type"] for field in record["fields"]}


def _branches(kind: Any) -> list[Any]:
    return kind if isinstance(kind, list) else [kind]
