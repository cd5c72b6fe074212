"""Python rows as Arrow tables, refusing what Arrow would silently change."""

import datetime
from collections.abc import Sequence
from itertools import chain
from typing import Any

import pyarrow

# What pyarrow raises when values do not fit a type.
MISFITS = (pyarrow.ArrowException, OverflowError, TypeError, ValueError)

_CONFUSED_TYPES: list[set[type]] = [
    {str, bytes},
    {bool, float},
    {bool, int},
    {datetime.date, datetime.datetime},
]


class ColumnError(ValueError):
    """The values of one column fit no Arrow type, or not the one asked for."""

    def __init__(self, name: object, cause: object) -> None:
        super().__init__(f"the column {name!r} cannot hold its values ({cause})")


def table_of(rows: Sequence[dict[str, Any]], schema: pyarrow.Schema | None = None) -> pyarrow.Table:
    """Every field of any row is a column, and is null in the rows that lack it."""
    types = dict(zip(schema.names, schema.types, strict=True)) if schema else {}
    columns = {}
    for name in dict.fromkeys(chain(types, *rows)):
        if not isinstance(name, str) or (schema and name not in types):
            raise ColumnError(name, "it is not in the schema" if schema else "its name is not text")
        try:
            columns[name] = _array_of([row.get(name) for row in rows], types.get(name))
        except MISFITS as error:
            raise ColumnError(name, error) from None
    return pyarrow.table(columns, schema=schema)


def _array_of(values: list[Any], wanted: pyarrow.DataType | None) -> pyarrow.Array:
    _refuse_mixtures(values)
    if wanted and pyarrow.types.is_integer(wanted) and float in map(type, values):
        return pyarrow.array(values).cast(wanted)  # Only a cast refuses to drop a fraction.
    return pyarrow.array(values, wanted)


def _refuse_mixtures(values: list[Any]) -> None:
    kinds = set(map(type, values))
    for confused in _CONFUSED_TYPES:
        if confused <= kinds:
            raise TypeError("it mixes " + " and ".join(sorted(kind.__name__ for kind in confused)))
    if datetime.datetime in kinds:
        times = (value for value in values if isinstance(value, datetime.datetime))
        if len({time.tzinfo is None for time in times}) > 1:
            raise TypeError("it mixes times with and without a zone")
    if list in kinds or tuple in kinds:
        lists = (value for value in values if isinstance(value, list | tuple))
        items = list(chain.from_iterable(lists))
        # Pairs may be a map's entries, whose keys and values differ in type.
        _refuse_mixtures([item for item in items if not isinstance(item, tuple)])
    if dict in kinds:
        dicts = [value for value in values if isinstance(value, dict)]
        fields: dict[Any, list[Any]] = {}
        for name, field in chain.from_iterable(map(dict.items, dicts)):
            fields.setdefault(name, []).append(field)
        for column in fields.values():
            _refuse_mixtures(column)


def conform(table: pyarrow.Table, schema: pyarrow.Schema) -> pyarrow.Table:
    """`table` with the columns and types of `schema`, which is at least as wide as its own."""
    columns = []
    for field in schema:
        known = field.name in table.schema.names
        try:
            columns.append(
                (table[field.name] if known else pyarrow.nulls(len(table))).cast(field.type)
            )
        except MISFITS as error:
            raise ColumnError(field.name, error) from None
    return pyarrow.table(columns, schema=schema)
