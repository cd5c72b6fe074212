"""Sends pairs to subfolders named after their keys, as `year=2026/country=fr`."""

import datetime
import logging
import numbers
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from functools import lru_cache
from typing import Any, TypeAlias
from urllib.parse import quote

from mr_dask.core.attempt import Attempt
from mr_dask.core.errors import UsageError
from mr_dask.core.keys import Descending
from mr_dask.core.plain import is_plain_member, plain
from mr_dask.core.showing import brief
from mr_dask.core.sizes import KIB
from mr_dask.protocol.output import RecordWriter
from mr_dask.protocol.pickled_blocks import PickleBuffer, unpickle_block
from mr_dask.storage.scratch import Spool

PartitionBy: TypeAlias = str | tuple[str, ...]
OpenWriter: TypeAlias = Callable[[str], AbstractContextManager[RecordWriter[Any, Any]]]
_Routed: TypeAlias = tuple[str, Any, Any]

MAX_OPEN_WRITERS = 8
_OVERFLOW_FILES = 16
_OVERFLOW_BLOCK_BYTES = 64 * KIB
_MAX_NAME_BYTES = 255
NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"
# Readers skip a name that starts with an underscore or a dot.
_COLUMN = re.compile(r"[^\W_][\w-]*")
_UNSAFE = re.compile(r"[\0-\x7f\ud800-\udfff]+")

logger = logging.getLogger(__name__)


def parse_partition_by(given: str | Sequence[str]) -> PartitionBy:
    columns = tuple(given) if isinstance(given, list | tuple) else (given,)
    are_names = all(isinstance(name, str) and _COLUMN.fullmatch(name) for name in columns)
    if not columns or not are_names or len(set(columns)) < len(columns):
        raise UsageError(
            f"partition_by cannot be {given!r}.\n"
            "Give a name for the key (--partition-by), or a list of different names for its first "
            "fields. A name has letters and digits, and then also _ and -."
        )
    return given if isinstance(given, str) else tuple(given)


def folder_names(partition_by: PartitionBy) -> tuple[str, ...]:
    return (partition_by,) if isinstance(partition_by, str) else partition_by


def folder_fields(key: Any, value: Any, partition_by: PartitionBy) -> Sequence[Any]:
    """What a pair's folders are named after: its key, or without one its value's fields."""
    if key is None:
        row = value._asdict() if hasattr(value, "_asdict") else value
        if isinstance(row, dict) and not row.keys().isdisjoint(names := folder_names(partition_by)):
            return list(map(row.get, names))
    if isinstance(partition_by, str):
        return [_ascending(key)]
    if not isinstance(key, tuple) or len(key) < len(partition_by):
        raise UsageError(
            f"The key {brief(key)} has no field for each of partition_by="
            f"{list(partition_by)}.\nYield tuples as keys, or None and a dict with these fields, "
            "or give partition_by (--partition-by) one name for the key."
        )
    return list(map(_ascending, key[: len(partition_by)]))


def folder_for(key: Any, value: Any, partition_by: PartitionBy) -> str:
    if isinstance(partition_by, str) and key is not None:
        return _folder_name(partition_by, _text_of(_ascending(key)))
    texts = map(_text_of, folder_fields(key, value, partition_by))
    return "/".join(map(_folder_name, folder_names(partition_by), texts))


def warn_of_empty_keys(output: str, paths: Iterable[str]) -> None:
    if folder := next((path[: path.index("=/") + 1] for path in paths if "=/" in path), None):
        logger.warning(
            "%s: an empty key made the folder %s, and Spark refuses a table that has one. "
            "If Spark is to read this output, yield None or other text in its place.",
            output,
            folder,
        )


def _ascending(field: Any) -> Any:
    return _ascending(field.value) if isinstance(field, Descending) else field


def _text_of(field: Any) -> str | bytes | None:
    if is_plain_member(field):
        field = field.value
    if isinstance(field, str | bytes):
        return field
    if (value := plain(field)) is None:
        return None
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, numbers.Number):
        return str(field)  # NumPy spells a float32 with fewer digits than the float that it equals.
    if isinstance(value, datetime.date):
        return str(value)
    raise UsageError(
        f"A folder cannot be named after the {type(field).__name__} {brief(field)}.\n"
        "Use text, numbers or dates as keys, and for tuples give partition_by "
        "(--partition-by) a list of names."
    )


@lru_cache(maxsize=4096)
def _folder_name(column: str, text: str | bytes | None) -> str:
    name = f"{column}={_escaped(text)}"
    if len(name.encode()) > _MAX_NAME_BYTES:
        raise UsageError(
            f"The key {brief(text)} makes a folder name of over {_MAX_NAME_BYTES} bytes.\n"
            "Partition by something shorter."
        )
    return name


def _escaped(text: str | bytes | None) -> str:
    if text is None:
        return NULL_FOLDER
    if isinstance(text, bytes):
        escaped = quote(text, safe="")
    else:
        # What is beyond ASCII stays, as Spark and Hive would not decode its escapes as UTF-8.
        escaped = _UNSAFE.sub(lambda found: quote(found[0], safe="", errors="surrogatepass"), text)
    return f"%5F{escaped[1:]}" if escaped == NULL_FOLDER else escaped


def write_routed(
    pairs: Iterable[tuple[Any, Any]],
    partition_by: PartitionBy,
    open_writer: OpenWriter,
    attempt: Attempt,
) -> None:
    """Give each folder's pairs, in order, to one writer, with few writers open at once.

    The first folders to appear are written directly. The pairs of the others wait in temporary
    files, spread by folder, and each such file is then routed in the same way. Closing and
    reopening writers would instead make a file per record, when keys come in no order.
    """
    routed = ((folder_for(key, value, partition_by), key, value) for key, value in pairs)
    _route(routed, open_writer, attempt, depth=0)


def _route(
    routed: Iterable[_Routed], open_writer: OpenWriter, attempt: Attempt, depth: int
) -> None:
    writers: dict[str, RecordWriter[Any, Any]] = {}
    with _Overflow(attempt, depth) as overflow:
        with ExitStack() as open_writers:
            for folder, key, value in routed:
                if folder not in writers and len(writers) < MAX_OPEN_WRITERS:
                    writers[folder] = open_writers.enter_context(open_writer(folder))
                if folder in writers:
                    writers[folder].write(key, value)
                else:
                    overflow.add((folder, key, value))
        writers.clear()
        for waiting in overflow.groups():
            _route(waiting, open_writer, attempt, depth + 1)


class _Overflow(ExitStack):
    """Pairs set aside, each folder's in one of a few groups."""

    def __init__(self, attempt: Attempt, depth: int) -> None:
        super().__init__()
        self._depth = depth
        self._buffers: dict[int, PickleBuffer] = defaultdict(PickleBuffer)
        self._blocks: dict[int, Spool[bytes]] = defaultdict(
            lambda: self.enter_context(closing(Spool(attempt)))
        )

    def add(self, record: _Routed) -> None:
        number = hash((self._depth, record[0])) % _OVERFLOW_FILES
        if self._buffers[number].add(record) >= _OVERFLOW_BLOCK_BYTES:
            self._blocks[number].add(self._buffers[number].take())

    def groups(self) -> Iterator[Iterator[_Routed]]:
        return map(self._read_back, self._buffers)

    def _read_back(self, number: int) -> Iterator[_Routed]:
        with closing(self._blocks[number]) as blocks:
            for block in blocks:
                yield from unpickle_block(block)
        yield from unpickle_block(self._buffers[number].take())
