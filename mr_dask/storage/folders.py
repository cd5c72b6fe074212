"""What a folder holds for a reader: not all that its filesystem lists, and on S3 sometimes more."""

import logging
import math
import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from mr_dask.core.context import RunCache
from mr_dask.core.errors import InputError
from mr_dask.storage import http, overlap, s3
from mr_dask.storage.location import Location, redact, unwrapped
from mr_dask.storage.manifest import committed_sizes
from mr_dask.storage.status import info_of
from mr_dask.storage.table_formats import LOG_FOLDER, PART_OF_TABLE, SPARK_STREAM_LOG, table_kind

logger = logging.getLogger(__name__)

# What `hadoop fs -put` is still writing, and the object by which EMR marks a folder.
COPYING, FOLDER_MARKER = "._COPYING_", "_$folder$"

_WORTH_LISTING_AT_ONCE = 16  # Folders.
_FOLDER = {"type": "directory"}
_UNREACHABLE = {"type": "unreachable"}


@dataclass(slots=True)
class Entry:
    path: str
    # With links followed, so that two names of one file are known to be one.
    real_path: str
    info: Mapping[str, Any]
    # For a folder in one of our outputs: the sizes of the files below it, from the manifest.
    published: dict[str, int] | None = None
    # Why it, and all below it, would be misread, with the remedy on a second line.
    refusal: str | None = None

    @property
    def is_folder(self) -> bool:
        return bool(self.info["type"] == "directory")

    @property
    def is_unreachable(self) -> bool:
        return self.info is _UNREACHABLE

    @property
    def is_hidden(self) -> bool:
        name = self.path.rpartition("/")[2]
        if name.endswith((COPYING, FOLDER_MARKER)):
            return True
        is_partition = name.startswith("_") and "=" in name and self.is_folder
        return name.startswith(("_", ".")) and not is_partition


@dataclass(frozen=True)
class Folders:
    """The folders on the filesystem of a `given` path. Those in `cache` are not listed again."""

    given: Location
    cache: RunCache
    # By path, what `ls` would give for the folders that were listed ahead.
    _ahead: dict[str, list[Mapping[str, Any]]] = field(default_factory=dict)

    def locate(self, path: str) -> Location:
        """Another path, named in the same way as the given one."""
        known = self.given
        if path == known.path:
            return known
        url, chain, outer = known.url.partition("::")
        container, _, key = known.path.strip("/").partition("/")
        if f"://{container}@" in url:  # Azure's URLs have the account between the two.
            root = url.removesuffix(key).rstrip("/")
            return Location(f"{root}{path.removeprefix(container)}{chain}{outer}", path, known.fs)
        if not url.endswith(tail := known.path.strip("/")):
            return Location(redact(known.fs.unstrip_protocol(path)), path, known.fs)
        root = url.removesuffix(tail) if tail else url + "/"
        return Location(f"{root}{path.lstrip('/')}{chain}{outer}", path, known.fs)

    def look_up(self, path: str) -> Entry | None:
        """A path that the user spelt out."""
        if (entry := self._entry(path)) is None:
            return None
        if self._has_keys and not entry.is_folder and not entry.info.get("size"):
            # Some tools mark a folder with an empty object of the same name.
            with suppress(OSError):
                entry = replace(entry, info=_FOLDER) if self._listing(entry) else entry
        if entry.is_folder and (root := PART_OF_TABLE.sub("", entry.real_path)):
            with suppress(OSError):  # The user may be allowed to list only the folder given.
                entry.refusal = self._refusal_above(root, entry)
        return entry

    def children(self, folder: Entry) -> dict[str, Entry]:
        key = id(self.given.fs), folder.path, folder.published is None, folder.refusal
        return self.cache.get(key, lambda: self._children(folder))

    def list_ahead(self, folder: Entry, wanted: Iterable[Entry]) -> None:
        """Before some of its children are searched. S3 can list them all in one request.

        That is given up once it has taken as many round trips as listing each would.
        """
        paths = [child.path for child in wanted if child.is_folder and not child.is_hidden]
        if len(paths) < _WORTH_LISTING_AT_ONCE or not s3.serves(self.given):
            return
        if folder.path == self.given.fs.root_marker or not self._ahead.keys().isdisjoint(paths):
            return
        limit = math.ceil(len(paths) / overlap.capacity(self.given)) * s3.KEYS_PER_LISTING
        with suppress(Exception):  # The listing of each folder will say what is wrong.
            objects = overlap.run(self.given, s3.all_below(self.locate(folder.path), limit))
            if objects and not any("//" in info["name"] for info in objects):
                self._ahead.update(_by_folder(objects, folder.path.rstrip("/")))

    @property
    def _has_keys(self) -> bool:
        """On an object store, a name is any text, and a folder only the start of some names."""
        return unwrapped(self.given).fs.async_impl and not http.serves(self.given)

    def _entry(self, path: str) -> Entry | None:
        try:
            info = info_of(Location(path, path, self.given.fs))
        except (FileNotFoundError, NotADirectoryError):
            return None
        return Entry(path, os.path.realpath(path) if self.given.is_local else path, info)

    def _children(self, folder: Entry) -> dict[str, Entry]:
        children = self._published(folder, self._listing(folder))
        if SPARK_STREAM_LOG in children:
            logger.warning(
                "%s is the output of a Spark stream. Files that it never committed are read too.",
                self.locate(folder.path).url,
            )
        if refusal := folder.refusal or self._table_refusal(folder):
            # The log itself may be read.
            return children | {
                name: replace(child, refusal=refusal)
                for name, child in children.items()
                if not child.is_hidden and name != LOG_FOLDER
            }
        return children

    def _refusal_above(self, root: str, folder: Entry) -> str | None:
        if root == folder.real_path.rstrip("/"):
            return None
        return self._table_refusal(Entry(root, root, _FOLDER))

    def _table_refusal(self, folder: Entry) -> str | None:
        inner = {name: child for name, child in self._listing(folder).items() if child.is_folder}
        if (kind := table_kind(inner, lambda name: self._listing(inner[name]))) is None:
            return None
        return (
            f"{self.locate(folder.path).url} is {kind}, so its files may hold rows that were "
            "deleted, replaced or never committed.\nExport the table's current rows, or give a "
            "list of its current files."
        )

    def _listing(self, folder: Entry) -> dict[str, Entry]:
        return self.cache.get((id(self.given.fs), folder.path), lambda: self._list(folder))

    def _list(self, folder: Entry) -> dict[str, Entry]:
        children: dict[str, Entry] = {}
        for child in self._entries_in(folder):
            name = child.path.rpartition("/")[2]
            children[name] = self._merged(children[name], child) if name in children else child
        return children

    def _entries_in(self, folder: Entry) -> Iterator[Entry]:
        inside, really_inside = (posixpath.join(p, "") for p in (folder.path, folder.real_path))
        for info in self._ahead.get(folder.path) or self.given.fs.ls(folder.path, detail=True):
            # An object store may list the folder itself, as an empty object.
            if (path := info["name"].rstrip("/")) != folder.path.rstrip("/"):
                name = path.rpartition("/")[2]
                child = Entry(inside + name, really_inside + name, info)
                if info.get("islink") or info["type"] == "link":
                    child = self._entry(child.path) or Entry(path, path, {"type": "link"})
                yield child
            elif info["type"] == "directory" and self._has_keys:
                yield from self._behind_doubled_slash(folder)

    def _behind_doubled_slash(self, folder: Entry) -> Iterator[Entry]:
        """The key `s//a` lies in a folder with no name, which fsspec takes for `s` itself."""
        stored = unwrapped(self.locate(folder.path))
        start = stored.path.rstrip("/") + "//"
        for key in stored.fs.find(stored.path, prefix="/"):
            if key.startswith(start) and not key.endswith("/"):
                below = key.removeprefix(start)
                path = posixpath.join(folder.path, below.lstrip("/").partition("/")[0])
                refusal = (
                    f"{self.locate(folder.path).url}//{below} has a doubled slash in its key.\n"
                    "Rename the object, or give its whole URL as a path."
                )
                yield Entry(path, path, _UNREACHABLE, refusal=refusal)

    def _merged(self, first: Entry, second: Entry) -> Entry:
        """Two things of one name, as an object store can hold."""
        for entry, other in ((first, second), (second, first)):
            if entry.is_unreachable:
                return entry
            if entry.is_folder and not (other.is_unreachable or other.info.get("size")):
                return entry
        if first.is_folder == second.is_folder:
            return second
        refusal = (
            f"{self.locate(first.path).url} is both an object with data and a folder.\n"
            "Rename the object."
        )
        return replace(first, info=_UNREACHABLE, refusal=refusal)

    def _published(self, folder: Entry, children: dict[str, Entry]) -> dict[str, Entry]:
        """The children, less any that lie in one of our outputs and not in its manifest."""
        location = self.locate(folder.path)
        sizes = folder.published or committed_sizes(location, list(children))
        if sizes is None:
            return children
        kept = {name: child for name, child in children.items() if child.is_hidden}
        for path, size in sizes.items():
            name, _, below = path.partition("/")
            if name not in children:
                raise InputError(
                    f"{location.url}: incomplete commit: {name} is missing.\n"
                    "Run the job that wrote it again."
                )
            child = kept[name] = replace(kept.get(name, children[name]))
            if below:
                child.published = child.published or {}
                child.published[below] = size
            elif child.info.get("size") != size:
                raise InputError(
                    f"{location.url}/{name} has {child.info.get('size') or 0:,} bytes, and was "
                    f"written with {size:,}.\n"
                    "Get an intact copy, or delete the output's _SUCCESS to read what is there."
                )
        if skipped := sorted(children.keys() - kept.keys()):
            logger.warning(
                "%s: skipping what its _SUCCESS does not list, such as %s.",
                location.url,
                skipped[0],
            )
        return kept


def _by_folder(
    objects: Iterable[Mapping[str, Any]], root: str
) -> dict[str, list[Mapping[str, Any]]]:
    """The listing of each folder from `root` down, made from the names of all its objects."""
    listings: dict[str, list[Mapping[str, Any]]] = defaultdict(list)
    for info in objects:
        while len(folder := info["name"].rpartition("/")[0]) >= len(root):
            listings[folder].append(info)
            if len(listings[folder]) > 1:
                break
            info = {"name": folder, **_FOLDER}
    return listings
