"""Finds the files that paths, folders and globs name, with at most one call per folder.

The search goes a level at a time, so that a store is asked for a level's folders all at once.
"""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import TypeAlias

from mr_dask.core.context import RunCache
from mr_dask.core.errors import InputError, MapReduceError
from mr_dask.storage import globs, http, overlap
from mr_dask.storage.folders import COPYING, Entry, Folders
from mr_dask.storage.location import Location, describe_failure
from mr_dask.storage.manifest import check_not_mid_commit
from mr_dask.storage.status import FileStatus, status_from

logger = logging.getLogger(__name__)

# Asks the store about one path, and gives the steps that follow from the answer.
_Step: TypeAlias = Callable[[], Iterator["_Step"]]

_MAX_ALTERNATIVES = 100_000
_MAX_PROBLEMS_SHOWN = 20
# What an empty folder, or the output of a job with no results, may hold.
_NO_DATA = re.compile(
    r"(?:/(?:_SUCCESS|_(?:started|committed)_\d+|_(?:common_)?metadata|\.(?:git)?keep|\.DS_Store)"
    r"|\.crc|[._]mr-dask|_\$folder\$)\Z"
)
_HIDDEN_REMEDY = (
    f"Names that start with _ or a dot, or end with {COPYING}, are skipped in a folder. "
    "Rename the files, or give each one's own path."
)


def list_files(given: Sequence[Location], recursive: bool = False) -> list[FileStatus]:
    """Each file once: in the order given, and by name within a folder or glob."""
    cache = RunCache()
    searches = [_Search(Folders(location, cache), recursive) for location in given]
    _run(searches)
    if problems := [problem for search in searches for problem in search.all_problems()]:
        raise _together(problems)
    files: dict[tuple[int, str], FileStatus] = {}
    for search in searches:
        for entry in sorted(search.found, key=lambda entry: entry.path):
            if (key := (id(search.given.fs), entry.real_path)) not in files:
                files[key] = status_from(search.folders.locate(entry.path), entry.info)
    _report_skipped(searches, is_empty=not files)
    return list(files.values())


def _run(searches: Sequence["_Search"]) -> None:
    # On an async filesystem the requests run on its event loop, and these threads only wait.
    capacity = min((overlap.capacity(search.given) for search in searches), default=1)
    level: list[tuple[_Search, _Step]] = [(search, search.start) for search in searches]
    with ThreadPoolExecutor(capacity, "mr-dask-listing") as pool:
        while level:
            each = pool.map if capacity > 1 else map
            results = each(_Search.take, *zip(*level, strict=True))
            level = [following for steps in results for following in steps]


def _together(errors: Sequence[str]) -> InputError:
    problems = dict(error.partition("\n")[::2] for error in errors)
    shown = list(problems)[:_MAX_PROBLEMS_SHOWN]
    if len(problems) > len(shown):
        shown.append(f"{len(problems) - len(shown):,} more paths have problems.")
    return InputError("\n".join([*shown, *dict.fromkeys(problems.values())]))


def _report_skipped(searches: Sequence["_Search"], is_empty: bool) -> None:
    """Hidden names beside the data go unmentioned, but not those that may be the data."""
    notes, may_be_data = [], False
    for search in searches:
        suspects = [path for path in search.skipped if not _NO_DATA.search(path)]
        if search.skipped and not search.found:
            example = search.folders.locate(min(suspects or search.skipped)).url
            notes.append(f"{search.given.url}: everything in it was skipped, such as {example}.")
            may_be_data |= bool(suspects)
        elif copying := [path for path in suspects if path.endswith(COPYING)]:
            notes.append(f"{search.folders.locate(min(copying)).url} is unfinished, and skipped.")
    if notes:
        report = _together([f"{note}\n{_HIDDEN_REMEDY}" for note in notes])
        if is_empty and may_be_data:
            raise report
        logger.warning("%s", report)


@dataclass
class _Search:
    """The search for one given path. Its steps may run on several threads at once."""

    folders: Folders
    recursive: bool
    found: list[Entry] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    # Each has its remedy on a second line.
    problems: set[str] = field(default_factory=set)
    is_glob: bool = False
    has_match: bool = False

    @property
    def given(self) -> Location:
        return self.folders.given

    def take(self, step: _Step) -> list[tuple["_Search", _Step]]:
        try:
            return [(self, following) for following in step()]
        except MapReduceError as error:
            self.problems.add(str(error))
        except Exception as error:
            self.problems.add(
                f"{self.given.url} cannot be listed ({describe_failure(error)}).\n"
                "Check the address, and storage_options (--storage-option)."
            )
        return []

    def all_problems(self) -> list[str]:
        if not self.has_match and not self.problems:
            self.take(self._explain_absence)
        return sorted(self.problems)

    def start(self) -> Iterator[_Step]:
        url, path = self.given.url, self.given.path
        if "?" in url and "?" not in path:
            raise InputError(
                f"{url}: this filesystem takes ? for the start of a query.\n"
                "Use * or [...] in the pattern."
            )
        if literal := self.folders.look_up(path):
            yield from self._match(literal, [])
            return
        patterns = list(islice(globs.expand_braces(path), _MAX_ALTERNATIVES + 1))
        if len(patterns) > _MAX_ALTERNATIVES:
            raise InputError(
                f"{url} has over {_MAX_ALTERNATIVES:,} alternatives.\n"
                "Use * in place of some braces."
            )
        self.is_glob = patterns != [path] or globs.has_wildcards(path)
        self.recursive |= "**" in path.split("/")
        yield from (partial(self._glob, pattern) for pattern in patterns)

    def _explain_absence(self) -> Iterator[_Step]:
        if not http.serves(self.given):
            check_not_mid_commit(self.given)
            if self.is_glob:
                raise InputError(
                    f"{self.given.url} matches no file.\n"
                    "Check the pattern. Wildcards skip names that start with _ or a dot."
                )
        raise InputError(f"{self.given.url} does not exist.\nCheck the path.")

    def _glob(self, pattern: str) -> Iterator[_Step]:
        names = pattern.split("/")
        wild = [place for place, name in enumerate(names) if globs.has_wildcards(name)]
        fixed = wild[0] if wild and not http.serves(self.given) else len(names)
        if fixed == len(names) and globs.unescape(pattern) == self.given.path:
            return
        root = globs.unescape("/".join(names[:fixed])) or self.given.fs.root_marker
        if entry := self.folders.look_up(root):
            yield from self._match(entry, [name for name in names[fixed:] if name])

    def _match(
        self, entry: Entry, names: Sequence[str], above: tuple[str, ...] = ()
    ) -> Iterator[_Step]:
        """Read what `names`, the rest of a pattern, match below `entry`."""
        if not names or entry.is_unreachable:
            self.has_match = True
            yield from self._read(entry)
        elif entry.is_folder and entry.real_path not in above:
            yield partial(self._match_children, entry, names, above)

    def _match_children(
        self, folder: Entry, names: Sequence[str], above: tuple[str, ...]
    ) -> Iterator[_Step]:
        name, *rest = names
        children = self.folders.children(folder)
        if child := children.get(name) or children.get(globs.unescape(name)):
            yield from self._match(child, rest)
        elif name == "**":
            self.folders.list_ahead(folder, children.values())
            yield from self._match(folder, rest)
            for child in children.values():
                if not child.is_hidden:
                    yield from self._match(child, names, (*above, folder.real_path))
        else:
            matches = [children[each] for each in filter(globs.compile_name(name).match, children)]
            self.folders.list_ahead(folder, matches)
            for child in matches:
                if child.is_hidden:
                    self.skipped.append(child.path)
                else:
                    yield from self._match(child, rest)

    def _read(self, entry: Entry, above: tuple[str, ...] = ()) -> Iterator[_Step]:
        if entry.refusal:
            self.problems.add(entry.refusal)
        elif entry.info["type"] == "file":
            self.found.append(entry)
        elif not entry.is_folder:
            kind = "a broken link" if entry.info["type"] == "link" else "a pipe, socket or device"
            self._complain(entry, f"is {kind}.\nInput must be in regular files.")
        elif above and not self.recursive and entry.published is None:
            remedy = "Pass recursive=True (--recursive) to read subfolders, or use a glob."
            self._complain(entry, f"is a subfolder.\n{remedy}")
        elif entry.real_path not in above:
            yield partial(self._read_children, entry, (*above, entry.real_path))

    def _read_children(self, folder: Entry, above: tuple[str, ...]) -> Iterator[_Step]:
        children = self.folders.children(folder).values()
        if self.recursive or any(child.published for child in children):
            self.folders.list_ahead(folder, children)
        for child in children:
            if child.is_hidden:
                self.skipped.append(child.path)
            else:
                yield from self._read(child, above)

    def _complain(self, entry: Entry, problem: str) -> None:
        self.problems.add(f"{self.folders.locate(entry.path).url} {problem}")
