"""Folders in which only a log says which files, and which rows of them, are current."""

import re
from collections.abc import Callable, Collection, Iterable

# The folders within a table that a user may name in its place.
PART_OF_TABLE = re.compile(r"(?:/data)?(?:/[^/=]+=[^/]*)*/?\Z")
# Iceberg's. The other formats hide theirs.
LOG_FOLDER = "metadata"
# A stream only appends, so its files are all current unless one of its tasks failed.
SPARK_STREAM_LOG = "_spark_metadata"

_FOLDERS = {
    "a Delta table": {"_delta_log"},
    "a Hudi table": {".hoodie"},
    "a Paimon table": {"snapshot", "manifest", "schema"},
}
_HIVE_DELTA = re.compile(r"(?:delete_)?delta_\d{7,}_\d{7,}")
_ICEBERG_METADATA = re.compile(r"\.metadata\.json(?:\.gz)?\Z")


def table_kind(folders: Collection[str], names_in: Callable[[str], Iterable[str]]) -> str | None:
    """What a folder with these subfolders is, if it is such a table."""
    for kind, marks in _FOLDERS.items():
        if all(mark in folders for mark in marks):
            return kind
    if any(map(_HIVE_DELTA.match, folders)):
        return "a transactional Hive table"
    if LOG_FOLDER in folders and any(map(_ICEBERG_METADATA.search, names_in(LOG_FOLDER))):
        return "an Iceberg table"
    return None
