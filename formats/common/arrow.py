"""Python rows as Arrow tables, refusing what Arrow would silently change."""

import datetime
import numbers
from collections.abc import Iterator, Sequence
from itertools import chain, product
from typing import Any

import pyarrow

# What pyarrow raises when values do not fit a type.
MISFITS = (pyarrow.ArrowException, OverflowError, TypeError, ValueError)

_TEMPORAL_TYPES = (datetime.date, datetime.datetime, datetime.time, datetime.timedelta)
_CONFUSED_TYPES: list[tuple[type, type]] = [
    (str, bytes),
    (datetime.date, datetime.datetime),
    *product((bool, *_TEMPORAL_TYPES), (int, float)),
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
    if wanted is None:
        _refuse_mixtures(values)
    else:
        _refuse_losses(values, wanted)
    return pyarrow.array(values, wanted)


def _refuse_mixtures(values: list[Any]) -> None:
    """Arrow would convert these values to the type of their neighbours."""
    kinds = set(map(type, values))
    for confused in filter(kinds.issuperset, _CONFUSED_TYPES):
        raise TypeError("it mixes " + " and ".join(sorted(kind.__name__ for kind in confused)))
    times = _only(datetime.datetime, values) if datetime.datetime in kinds else ()
    if len({time.tzinfo is None for time in times}) > 1:
        raise TypeError("it mixes times with and without a zone")
    if datetime.time in kinds and any(time.tzinfo for time in _only(datetime.time, values)):
        raise TypeError("Arrow has no time of day with a zone")
    if list in kinds or tuple in kinds:
        _refuse_mixtures(list(chain.from_iterable(_only(list | tuple, values))))
    if dict in kinds:
        for column in _fields(values).values():
            _refuse_mixtures(column)


def _refuse_losses(values: list[Any], wanted: pyarrow.DataType) -> None:
    """Arrow would drop a fraction, a time of day or a field to make these values fit."""
    if pyarrow.types.is_integer(wanted) and not set(map(type, values)) <= {int, type(None)}:
        for number in filter(lambda number: number % 1, _only(numbers.Number, values)):
            raise ValueError(f"{number} is not a whole number")
    elif pyarrow.types.is_date(wanted) and datetime.datetime in map(type, values):
        raise TypeError("a datetime is not a date")
    elif pyarrow.types.is_struct(wanted):
        for name, column in _fields(values).items():
            if (index := wanted.get_field_index(name)) < 0:
                raise ValueError(f"its field {name!r} is not in the schema")
            _refuse_losses(column, wanted[index].type)
    elif pyarrow.types.is_map(wanted):
        maps = map(dict, _only(dict | list, values))
        _refuse_losses(list(chain.from_iterable(map(dict.values, maps))), wanted.item_type)
    elif _is_list(wanted):
        if any(_only(str, values)):
            raise TypeError("text is not a list")
        _refuse_losses(list(chain.from_iterable(_only(list | tuple, values))), wanted.value_type)


def _refuse_conversion(old: pyarrow.DataType, new: pyarrow.DataType) -> None:
    """Arrow widens text to bytes, and decimals to floats."""
    types = pyarrow.types
    if (types.is_string(old) and types.is_binary(new)) or (
        types.is_decimal(old) and types.is_floating(new)
    ):
        raise TypeError(f"it mixes {old} and {new}")
    if types.is_struct(old):
        for field in old:
            _refuse_conversion(field.type, new.field(field.name).type)
    elif _is_list(old):
        _refuse_conversion(old.value_type, new.value_type)


def _is_list(kind: pyarrow.DataType) -> bool:
    return bool(pyarrow.types.is_list(kind) or pyarrow.types.is_large_list(kind))


def _only(kind: Any, values: list[Any]) -> Iterator[Any]:
    return (value for value in values if isinstance(value, kind))


def _fields(values: list[Any]) -> dict[Any, list[Any]]:
    """The values of each field of the dicts among `values`."""
    fields: dict[Any, list[Any]] = {}
    for name, field in chain.from_iterable(map(dict.items, _only(dict, values))):
        fields.setdefault(name, []).append(field)
    return fields


def conform(table: pyarrow.Table, schema: pyarrow.Schema) -> pyarrow.Table:
    """`table` with the columns and types of `schema`, which is at least as wide as its own."""
    columns = []
    for field in schema:
        known = field.name in table.schema.names
        column = table[field.name] if known else pyarrow.nulls(len(table))
        try:
            _refuse_conversion(column.type, field.type)
            columns.append(column.cast(field.type))
        except MISFITS as error:
            raise ColumnError(field.name, error) from None
    return pyarrow.table(columns, schema=schema)
