"""The files in a command's working folder: gathered on the client, and made ready on a worker."""

import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from mr_dask.core.context import TaskContext, attempt_of
from mr_dask.core.errors import UsageError
from mr_dask.storage.location import Location, is_url, locate
from mr_dask.streaming.archives import unpack


class Shipment:
    """What is renamed or remote is copied into `staging`, which must last until the job starts.

    Attributes:
        paths: For the job's `files`, by the name that commands see.
        archives: The names of those that a worker unpacks, since links could not travel.
    """

    def __init__(self, staging: Path, options_for: Callable[[str], Mapping[str, Any]]) -> None:
        self.paths: dict[str, str] = {}
        self.archives: list[str] = []
        self._staging, self._options_for = staging, options_for
        self._origins: dict[str, str] = {}

    def add(self, given: str, is_archive: bool = False) -> str:
        """Ship `PATH` or `PATH#NAME`. Returns its name."""
        url, _, name = (given, "", "") if os.path.exists(given) else given.partition("#")
        return self.add_as(url, name, is_archive)

    def add_as(self, url: str, name: str, is_archive: bool = False) -> str:
        """With an empty `name`, it keeps its own."""
        source = locate(url, self._options_for(url))
        name = name or source.name
        if not url or not source.fs.exists(source.path):
            raise UsageError(f"{source.url} cannot be shipped: it does not exist.\nCheck the path.")
        if name in ("", ".", "..") or "/" in name:
            raise UsageError(f"{source.url} cannot be shipped as {name!r}.\nGive a plain name.")
        if self._origins.setdefault(name, source.url) != source.url:
            raise UsageError(
                f"{self._origins[name]} and {source.url} would both be shipped as {name}.\n"
                "Rename one, as in PATH#NAME."
            )
        if name in self.paths:
            return name
        self.paths[name] = source.path
        if name != source.name or not source.is_local:
            self.paths[name] = str(self._staging / name)
            _copy(source, self._staging / name)
        if is_archive:
            self.archives.append(name)
            # So that a bad one is refused before any work.
            with tempfile.TemporaryDirectory(prefix="mr-dask-") as trial:
                unpack(Path(self.paths[name]), Path(trial, name), source.url)
        return name

    def as_shipped(self, words: list[str]) -> list[str]:
        """A command that names files by the paths that they came from, with their new names."""
        program, *rest = words
        if is_url(program):
            program = self._name_of(program) or self.add(program)
        elif "/" in program and not self._is_inside(program):
            program = self._name_of(program) or program
        return [program, *(self._script_name(word) or word for word in rest)]

    def _script_name(self, word: str) -> str | None:
        is_relative = "/" in word and not (os.path.isabs(word) or is_url(word))
        return self._name_of(word) if is_relative and not self._is_inside(word) else None

    def _is_inside(self, path: str) -> bool:
        return os.path.normpath(path).partition("/")[0] in self.paths

    def _name_of(self, path: str) -> str | None:
        wanted = locate(path, self._options_for(path)).url if is_url(path) else None
        for name, origin in self._origins.items():
            is_same = origin == wanted or os.path.realpath(origin) == os.path.realpath(path)
            if is_same and name not in self.archives:
                return name
        return None


def _copy(source: Location, target: Path) -> None:
    if source.is_local:
        (shutil.copytree if os.path.isdir(source.path) else shutil.copy)(source.path, target)
    elif source.fs.isdir(source.path):
        source.fs.get(source.path, str(target), recursive=True)
    else:
        source.fs.get_file(source.path, str(target))


def made_ready(name: str, is_archive: bool, context: TaskContext) -> Path:
    """The worker's copy of a shipped file, unpacked or, as in Hadoop, executable."""
    path = Path(context.file(name))

    def prepare() -> Path:
        if is_archive:
            folder = Path(
                tempfile.mkdtemp(prefix="archive-", dir=attempt_of(context).scratch), name
            )
            unpack(path, folder, name)
            return folder
        for file in [path, *path.rglob("*")]:
            file.chmod(file.stat().st_mode | stat.S_IXUSR)
        return path

    return context.cached((__name__, path), prepare)
