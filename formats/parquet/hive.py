"""The columns that folders named `year=2026` give to the files below them."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from urllib.parse import unquote

from mr_dask.protocol.routing import NULL_FOLDER
from mr_dask.storage.location import Location

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


@dataclass(frozen=True)
class FolderColumn:
    value: str | int | None
    arrow_type: str


def folder_columns(
    paths: Collection[str], given: Sequence[Location]
) -> dict[str, dict[str, FolderColumn]]:
    """For each file, the columns from its folders below the paths that were given.

    A column holds integers if every folder spells one plainly, and text otherwise.
    """
    roots = {location.url for location in given}
    roots |= {re.split(r"/[^/]*[*?\[{]", root)[0] for root in roots - set(paths)}
    texts = {path: _texts(path, roots) for path in paths}
    names = {name for found in texts.values() for name in found}
    numeric = {
        name
        for name in names
        if all(_is_integer_or_null(found.get(name)) for found in texts.values())
    }
    return {
        path: {name: _column(text, name in numeric) for name, text in found.items()}
        for path, found in texts.items()
    }


def _texts(path: str, roots: Collection[str]) -> dict[str, str | None]:
    texts: dict[str, str | None] = {}
    while path not in roots and "/" in path:
        path = path.rpartition("/")[0]
        name, is_column, text = path.rpartition("/")[2].partition("=")
        if name and is_column and path not in roots:
            texts.setdefault(unquote(name), None if text == NULL_FOLDER else unquote(text))
    return dict(reversed(texts.items()))


def _is_integer_or_null(text: str | None) -> bool:
    return text is None or bool(_INTEGER.fullmatch(text))


def _column(text: str | None, is_numeric: bool) -> FolderColumn:
    if is_numeric:
        return FolderColumn(None if text is None else int(text), "int64")
    return FolderColumn(text, "string")
