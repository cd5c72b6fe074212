"""The columns that folders named `year=2026` give to the files below them.

A name does not tell 10115 from "10115", so each file that we write says in its metadata what
type its folders' values had.
"""

import datetime
import decimal
import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, unquote_to_bytes

from mr_dask.core.errors import InputError
from mr_dask.core.plain import plain
from mr_dask.protocol.routing import NULL_FOLDER
from mr_dask.storage.location import Location

if TYPE_CHECKING:
    import pyarrow

# The one column, all nulls, of a file whose rows have no others than their folders'.
PLACEHOLDER = "_no_columns"

_METADATA_KEY = b"mr-dask.folders"
_VERSION = 1
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


@dataclass(frozen=True)
class _FolderType:
    python: type
    parse: Callable[[str], Any]
    # Gives a null its Arrow type.
    example: Any


# By the names that files store. A subclass stands above its base.
_TYPES = {
    "bool": _FolderType(bool, {"true": True, "false": False}.__getitem__, False),
    "int": _FolderType(int, int, 0),
    "float": _FolderType(float, float, 0.0),
    "decimal": _FolderType(decimal.Decimal, decimal.Decimal, decimal.Decimal()),
    "str": _FolderType(str, str, ""),
    "bytes": _FolderType(bytes, unquote_to_bytes, b""),
    "datetime": _FolderType(
        datetime.datetime, datetime.datetime.fromisoformat, datetime.datetime.min
    ),
    "date": _FolderType(datetime.date, datetime.date.fromisoformat, datetime.date.min),
}
_OTHER = "other"


@dataclass(frozen=True)
class FolderColumn:
    """One folder's value.

    Attributes:
        text: As the name has it, with its escapes. None for a null.
        guessed_type: "int" if every folder of the column spells one plainly, and else "str".
    """

    text: str | None
    guessed_type: str

    def read(self, stored_type: str | None) -> tuple[Any, Any]:
        """The value, and one of the same type that is not None."""
        # Another program may have carried our metadata over to other folders.
        with suppress(KeyError, ValueError, ArithmeticError):
            return self._read_as(stored_type or self.guessed_type)
        return self._read_as(self.guessed_type)

    def _read_as(self, name: str) -> tuple[Any, Any]:
        if self.text is None:
            return None, _TYPES[name].example
        value = _TYPES[name].parse(self.text if name == "bytes" else unquote(self.text))
        return value, value


def folder_type(value: Any) -> str | None:
    value = plain(value)
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        return _OTHER
    return None if value is None else _type_name(value.__class__)


@lru_cache
def _type_name(kind: type) -> str:
    if hasattr(kind, "nanosecond"):
        return _OTHER
    return next((name for name, known in _TYPES.items() if issubclass(kind, known.python)), _OTHER)


def folder_metadata(found: Collection[tuple[str, str | None]]) -> dict[bytes, bytes]:
    """Given each column with each type that it had. One of several types is left to be guessed."""
    types = {}
    for column in sorted({column for column, _ in found}):
        names = {name for other, name in found if other == column and name}
        if names in ({"int", "float"}, {"int", "decimal"}):
            names.remove("int")
        if len(names) == 1 and names <= _TYPES.keys():
            types[column] = names.pop()
    return {_METADATA_KEY: json.dumps({"version": _VERSION, "types": types}).encode()}


def stored_folder_types(metadata: Mapping[bytes, bytes] | None, path: str) -> dict[str, str]:
    if not metadata or _METADATA_KEY not in metadata:
        return {}
    stored = json.loads(metadata[_METADATA_KEY])
    if stored["version"] != _VERSION:
        raise InputError(
            f"{path} gives its folders' types in version {stored['version']!r}, and this mr_dask "
            f"reads version {_VERSION}.\nUpgrade mr_dask."
        )
    return dict(stored["types"])


def folder_values(
    schema: "pyarrow.Schema", columns: Mapping[str, FolderColumn], path: str
) -> "dict[str, pyarrow.Scalar]":
    """With the types that the file of this schema gives them."""
    import pyarrow

    values, types = {}, stored_folder_types(schema.metadata, path)
    for name, column in columns.items():
        value, example = column.read(types.get(name))
        is_huge = isinstance(value, int) and value >= 2**63
        values[name] = pyarrow.scalar(value, "uint64" if is_huge else pyarrow.scalar(example).type)
    return values


def folder_columns(
    paths: Collection[str], given: Sequence[Location]
) -> dict[str, dict[str, FolderColumn]]:
    """For each file, the columns from its folders below the paths that were given."""
    roots = {location.url for location in given}
    roots |= {re.split(r"/[^/]*[*?\[{]", root)[0] for root in roots - set(paths)}
    texts = {path: _texts(path, roots) for path in paths}
    guessed = {
        name: "int" if all(_is_int_or_null(found.get(name)) for found in texts.values()) else "str"
        for name in {name for found in texts.values() for name in found}
    }
    return {
        path: {name: FolderColumn(text, guessed[name]) for name, text in found.items()}
        for path, found in texts.items()
    }


def _texts(path: str, roots: Collection[str]) -> dict[str, str | None]:
    texts: dict[str, str | None] = {}
    while path not in roots and "/" in path:
        path = path.rpartition("/")[0]
        name, is_column, text = path.rpartition("/")[2].partition("=")
        if name and is_column and path not in roots:
            texts.setdefault(unquote(name), None if text == NULL_FOLDER else text)
    return dict(reversed(texts.items()))


def _is_int_or_null(text: str | None) -> bool:
    return text is None or bool(_INTEGER.fullmatch(unquote(text)))
