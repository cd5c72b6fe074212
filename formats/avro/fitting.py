"""Gives values the form in which fastavro writes them rightly."""

import datetime
import decimal
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from mr_dask.core.plain import MapItems, plain

_FIT_AS_THEY_ARE = frozenset([type(None), bool, float, str, bytes, datetime.date])


@dataclass(frozen=True)
class _Union:
    """What the branches of a type take. A type that is no union has one branch."""

    records: list[dict[str, Any]]
    item: Any
    map_value: Any
    is_decimal: bool
    has_date: bool
    has_timestamp: bool


class Fitter:
    """For one parsed record schema, and the named types that it defines."""

    def __init__(self, schema: Mapping[str, Any], named: Mapping[str, Any]) -> None:
        self._named = named
        self._unions: dict[int, _Union] = {}
        self._types = _field_types(schema)

    def fields_with_times(self) -> list[str]:
        """Those that may hold a datetime, which fastavro could change unasked."""
        return [name for name, kind in self._types.items() if self._has_times(kind, set())]

    def fitted(self, row: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
        """A copy of the row, with these fields fitted."""
        row = dict(row)
        for name in names:
            if name in row and name in self._types:
                row[name] = self._fitted(plain(row[name]), self._types[name])
        return row

    def _fitted(self, value: Any, kind: Any) -> Any:
        if type(value) in _FIT_AS_THEY_ARE:
            return value
        union = self._unions.get(id(kind)) or self._union_of(kind)
        if isinstance(value, datetime.datetime):
            if union.has_date and not union.has_timestamp:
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

    def _has_times(self, kind: Any, seen: set[int]) -> bool:
        if kind is None or id(kind) in seen:
            return False
        seen.add(id(kind))
        union = self._union_of(kind)
        inner = [union.item, union.map_value, *(k for r in union.records for k in r.values())]
        return union.has_date or union.has_timestamp or any(self._has_times(k, seen) for k in inner)

    def _union_of(self, kind: Any) -> _Union:
        branches = [self._named.get(b, b) if isinstance(b, str) else b for b in _branches(kind)]
        full = [b if isinstance(b, dict) else {"type": b} for b in branches if b != "null"]
        by_name = {str(branch.get("logicalType", branch["type"])): branch for branch in full}
        union = self._unions[id(kind)] = _Union(
            records=[_field_types(branch) for branch in full if branch["type"] == "record"],
            item=by_name.get("array", {}).get("items"),
            map_value=by_name.get("map", {}).get("values"),
            is_decimal=list(by_name) == ["decimal"],
            has_date="date" in by_name,
            has_timestamp=any("timestamp" in name for name in by_name),
        )
        return union


def _field_types(record: Mapping[str, Any]) -> dict[str, Any]:
    return {field["name"]: field["type"] for field in record["fields"]}


def _branches(kind: Any) -> list[Any]:
    return kind if isinstance(kind, list) else [kind]
