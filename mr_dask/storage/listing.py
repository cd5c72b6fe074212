"""Finds the files that paths, folders and globs name, with one call per folder."""

import logging
import os
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from mr_dask.core.errors import InputError, MapReduceError
from mr_dask.storage import globs, http
from mr_dask.storage.location import Location, describe_failure, redact
from mr_dask.storage.manifest import check_not_mid_commit, committed_sizes
from mr_dask.storage.status import FileStatus, info_of, status_from

logger = logging.getLogger(__name__)

_HIDDEN = ("_", ".")
_MAX_ALTERNATIVES = 100_000
_MAX_PROBLEMS_SHOWN = 20


def list_files(given: Sequence[Location], recursive: bool = False) -> list[FileStatus]:
    """Each file once: in the order given, and by name within a folder or glob."""
    files: dict[tuple[int, str], FileStatus] = {}
    problems: dict[str, str] = {}
    folders: dict[tuple[int, str], dict[str, _Entry]] = {}
    for location in given:
        try:
            entries = _Search(location, recursive, folders, problems).files()
            for entry in sorted(entries, key=lambda entry: entry.path):
                if (key := (id(location.fs), entry.real_path)) not in files:
                    files[key] = status_from(_beside(location, entry.path), entry.info)
        except MapReduceError as error:
            problem, _, remedy = str(error).partition("\n")
            problems[problem] = remedy
        except Exception as error:
            problem = f"{location.url} cannot be listed ({describe_failure(error)})."
            problems[problem] = "Check the address, and storage_options (--storage-option)."
    if problems:
        shown = list(problems)[:_MAX_PROBLEMS_SHOWN]
        if len(problems) > len(shown):
            shown.append(f"{len(problems) - len(shown):,} more paths have problems.")
        raise InputError("\n".join([*shown, *dict.fromkeys(problems.values())]))
    return list(files.values())


def _beside(known: Location, path: str) -> Location:
    """Another path on the same filesystem, named in the same way."""
    if path == known.path:
        return known
    url, chain, outer = known.url.partition("::")
    if not url.endswith(tail := known.path.strip("/")):
        return Location(redact(known.fs.unstrip_protocol(path)), path, known.fs)
    root = url.removesuffix(tail) if tail else url + "/"
    return Location(f"{root}{path.lstrip('/')}{chain}{outer}", path, known.fs)


@dataclass(slots=True)
class _Entry:
    path: str
    # With links followed, so that two names of one file are known to be one.
    real_path: str
    info: Mapping[str, Any]
    # For a folder in one of our outputs: the sizes of the files below it, from the manifest.
    published: dict[str, int] | None = None

    @property
    def is_folder(self) -> bool:
        return bool(self.info["type"] == "directory")


@dataclass
class _Search:
    """The search for one given path. It adds to `problems` what is wrong, with each remedy."""

    given: Location
    recursive: bool
    folders: dict[tuple[int, str], dict[str, _Entry]]
    problems: dict[str, str]

    def files(self) -> list[_Entry]:
        if "?" in self.given.url and "?" not in self.given.path:
            raise InputError(
                f"{self.given.url}: this filesystem takes ? for the start of a query.\n"
                "Use * or [...] in the pattern."
            )
        if literal := self._look_up(self.given.path):
            return list(self._files_in(literal, self.recursive))
        patterns = list(islice(globs.expand_braces(self.given.path), _MAX_ALTERNATIVES + 1))
        if len(patterns) > _MAX_ALTERNATIVES:
            raise InputError(
                f"{self.given.url} has over {_MAX_ALTERNATIVES:,} alternatives.\n"
                "Use * in place of some braces."
            )
        is_glob = patterns != [self.given.path] or globs.has_wildcards(self.given.path)
        matches = [match for pattern in patterns for match in self._glob(pattern)]
        if not matches:
            if not http.serves(self.given):
                check_not_mid_commit(self.given)
            if is_glob and not http.serves(self.given):
                raise InputError(
                    f"{self.given.url} matches no file.\n"
                    "Check the pattern. Wildcards skip names that start with _ or a dot."
                )
            raise InputError(f"{self.given.url} does not exist.\nCheck the path.")
        recursive = self.recursive or "**" in self.given.path.split("/")
        return [file for match in matches for file in self._files_in(match, recursive)]

    def _glob(self, pattern: str) -> Iterator[_Entry]:
        names = pattern.split("/")
        wild = [place for place, name in enumerate(names) if globs.has_wildcards(name)]
        fixed = wild[0] if wild and not http.serves(self.given) else len(names)
        if fixed == len(names) and globs.unescape(pattern) == self.given.path:
            return
        root = globs.unescape("/".join(names[:fixed])) or self.given.fs.root_marker
        if entry := self._look_up(root):
            yield from self._matches(entry, [name for name in names[fixed:] if name])

    def _matches(
        self, entry: _Entry, names: Sequence[str], above: tuple[str, ...] = ()
    ) -> Iterator[_Entry]:
        if not names:
            yield entry
        elif entry.is_folder and entry.real_path not in above:
            name, *rest = names
            children = self._children(entry)
            if child := children.get(name) or children.get(globs.unescape(name)):
                yield from self._matches(child, rest)
                return
            visible = {key: child for key, child in children.items() if not key.startswith(_HIDDEN)}
            if name == "**":
                yield from self._matches(entry, rest)
                for child in visible.values():
                    if child.is_folder:
                        yield from self._matches(child, names, (*above, entry.real_path))
            else:
                for key in filter(globs.compile_name(name).match, visible):
                    yield from self._matches(visible[key], rest)

    def _files_in(
        self, entry: _Entry, recursive: bool, above: tuple[str, ...] = ()
    ) -> Iterator[_Entry]:
        if entry.info["type"] == "file":
            yield entry
        elif not entry.is_folder:
            kind = "a broken link" if entry.info["type"] == "link" else "a pipe, socket or device"
            self._complain(entry, f"is {kind}.", "Input must be in regular files.")
        elif above and not recursive and entry.published is None:
            remedy = "Pass recursive=True (--recursive) to read subfolders, or use a glob."
            self._complain(entry, "is a subfolder.", remedy)
        elif entry.real_path not in above:
            above += (entry.real_path,)
            for name, child in self._children(entry).items():
                if not name.startswith(_HIDDEN):
                    yield from self._files_in(child, recursive, above)

    def _complain(self, entry: _Entry, problem: str, remedy: str) -> None:
        self.problems[f"{_beside(self.given, entry.path).url} {problem}"] = remedy

    def _look_up(self, path: str) -> _Entry | None:
        try:
            info = info_of(Location(path, path, self.given.fs))
        except (FileNotFoundError, NotADirectoryError):
            return None
        return _Entry(path, os.path.realpath(path) if self.given.is_local else path, info)

    def _children(self, folder: _Entry) -> dict[str, _Entry]:
        key = id(self.given.fs), folder.path
        if key not in self.folders:
            self.folders[key] = self._published(folder, self._list(folder))
        return self.folders[key]

    def _list(self, folder: _Entry) -> dict[str, _Entry]:
        children = {}
        inside, really_inside = (posixpath.join(p, "") for p in (folder.path, folder.real_path))
        for info in self.given.fs.ls(folder.path, detail=True):
            # An object store may list the folder itself, as an empty object.
            if (path := info["name"].rstrip("/")) != folder.path.rstrip("/"):
                name = path.rpartition("/")[2]
                child = _Entry(inside + name, really_inside + name, info)
                if info.get("islink") or info["type"] == "link":
                    child = self._look_up(child.path) or _Entry(path, path, {"type": "link"})
                children[name] = child
        return children

    def _published(self, folder: _Entry, children: dict[str, _Entry]) -> dict[str, _Entry]:
        """The children, less any that lie in one of our outputs and not in its manifest."""
        location = _beside(self.given, folder.path)
        sizes = folder.published or committed_sizes(location, list(children))
        if sizes is None:
            return children
        kept = {name: child for name, child in children.items() if name.startswith(_HIDDEN)}
        for path, size in sizes.items():
            name, _, below = path.partition("/")
            if name not in children:
                raise InputError(
                    f"{location.url}: incomplete commit: {name} is missing.\n"
                    "Run the job that wrote it again."
                )
            child = kept[name] = children[name]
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
