"""Rows of named columns: how a pair becomes one, and the options that table formats share."""

from collections.abc import Sequence
from typing import Any

from mr_dask.core.errors import OutputError, UsageError

_WITH_FIELDS = dict, tuple


def parse_columns(columns: Sequence[str] | None) -> tuple[str, ...] | None:
    if columns is None:
        return None
    are_names = isinstance(columns, list | tuple) and all(isinstance(n, str) for n in columns)
    if not are_names or not columns or len(set(columns)) < len(columns):
        raise UsageError(f"columns cannot be {columns!r}.\nGive a list of different names.")
    return tuple(columns)


def parse_delimiter(delimiter: str) -> str:
    is_one_byte = isinstance(delimiter, str) and len(delimiter) == 1 and delimiter.isascii()
    if not is_one_byte or delimiter in '"\r\n':
        raise UsageError(
            f"delimiter cannot be {delimiter!r}.\n"
            "Give one ASCII character, other than a quote or a line break."
        )
    return delimiter


def pair_to_row(key: Any, value: Any) -> dict[str, Any]:
    """The key's columns, then the value's.

    A dict or a named tuple gives its own fields. Another tuple gives `key_0`, `key_1`, ... or
    `value_0`, `value_1`, ..., and anything else one column, `key` or `value`. A key of None is
    left out beside a value that names its own fields.
    """
    if key is None and isinstance(value, dict):
        return value
    if not (isinstance(key, _WITH_FIELDS) or isinstance(value, _WITH_FIELDS)):
        return {"key": key, "value": value}
    value_columns = _columns(value, "value")
    if key is None and _is_named_tuple(value):
        return value_columns
    key_columns = _columns(key, "key")
    row = key_columns | value_columns
    if len(row) < len(key_columns) + len(value_columns):
        name = next(name for name in key_columns if name in value_columns)
        raise OutputError(
            f"The key and the value of a pair both give a column named {name!r}.\n"
            "Rename the field, or yield None as the key to write the value alone."
        )
    return row


def _columns(part: Any, name: str) -> dict[str, Any]:
    if isinstance(part, dict):
        return part
    if not isinstance(part, tuple):
        return {name: part}
    if _is_named_tuple(part):
        return dict(part._asdict())  # type: ignore[attr-defined]
    return {f"{name}_{index}": field for index, field in enumerate(part)}


def _is_named_tuple(part: Any) -> bool:
    return isinstance(part, tuple) and hasattr(part, "_fields")
