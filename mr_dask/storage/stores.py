"""The few operations that writing needs, made to mean the same on every kind of filesystem.

fsspec's `rm`, `cp` and `mv` expand globs, and differ in what they do to folders. These take every
path literally, and removing what is not there is never an error.
"""

import errno
import glob
import os
import posixpath
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TypeVar

from fsspec import AbstractFileSystem

from mr_dask.core.errors import MapReduceError, OutputError
from mr_dask.storage.location import Location, describe_failure

T = TypeVar("T")

_CONCURRENT_REQUESTS = 10
_LASTING_ERRORS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS}


@contextmanager
def explaining(url: str, action: str, *, retriable: bool = False) -> Iterator[None]:
    """Turn whatever a filesystem raises into an OutputError that holds no credentials.

    If `retriable`, a failure that may pass is an OSError, for which a task is tried again.
    """
    try:
        yield
    except MapReduceError:
        raise
    except Exception as error:
        lasts = isinstance(error, PermissionError) or getattr(error, "errno", 0) in _LASTING_ERRORS
        raise (OSError if retriable and not lasts else OutputError)(
            f"{url}: cannot {action} ({describe_failure(error)}).\n"
            "Check that the place can be reached and written to, and that it has room."
        ) from None


def exists(location: Location) -> bool:
    """Unlike fsspec's `exists`, this does not take a failed request for a no."""
    try:
        location.fs.info(location.path)
    except FileNotFoundError:
        return False
    return True


def parent_of(location: Location) -> Location:
    return replace(
        location, url=location.url.rpartition("/")[0] or "/", path=posixpath.dirname(location.path)
    )


def names_in(folder: Location) -> list[str]:
    """The names directly in a folder; none if it is missing."""
    try:
        paths = folder.fs.ls(folder.path, detail=False)
    except FileNotFoundError:
        return []
    return [posixpath.basename(path.rstrip("/")) for path in paths if _is_below(folder, path)]


def files_below(folder: Location) -> dict[str, int]:
    """The size of each file at any depth, by its path relative to the folder."""
    return {
        path[len(folder.path) + 1 :]: info["size"]
        for path, info in folder.fs.find(folder.path, detail=True).items()
        if _is_below(folder, path)
    }


def _is_below(folder: Location, path: str) -> bool:
    # An object store may list the folder itself, as the empty object that a console made for it.
    return path.rstrip("/") != folder.path


class Store:
    """An object store: folders are only prefixes, and nothing can be renamed."""

    has_folders = False

    def resolve(self, location: Location) -> Location:
        """The same place, under the path that every spelling of it shares."""
        return replace(location, path=location.path.rstrip("/"))

    def for_each(self, action: Callable[[T], object], items: Iterable[T]) -> None:
        with ThreadPoolExecutor(_CONCURRENT_REQUESTS) as pool:
            list(pool.map(action, items))

    def make_folder(self, folder: Location) -> None:
        """Not `makedirs`, which would create a misspelt bucket."""

    def can_transfer(self, location: Location) -> bool:
        """False on SFTP, FTP, HTTP and archives, which leave copying unimplemented."""
        from fsspec.asyn import AsyncFileSystem

        kind = type(location.fs)
        if issubclass(kind, AsyncFileSystem):
            copies = kind._cp_file is not AsyncFileSystem._cp_file
        else:
            copies = kind.cp_file is not AbstractFileSystem.cp_file
        return self.has_folders or copies

    def transfer(self, source: Location, target: Location) -> None:
        """Rename if possible, else copy. The target must not exist, and its folder must."""
        source.fs.cp_file(source.path, target.path)

    def sync(self, file: Location) -> None:
        """Make a closed file survive a loss of power. A server sees to that itself."""

    def remove_file(self, file: Location) -> None:
        with suppress(FileNotFoundError):
            file.fs.rm_file(file.path)

    def remove_files(self, files: Sequence[Location]) -> None:
        self.for_each(self.remove_file, files)

    def remove_tree(self, folder: Location) -> None:
        self.remove_files([folder / name for name in files_below(folder)])

    def remove_if_empty(self, folder: Location) -> None:
        """A prefix goes with its last object."""


class S3(Store):
    def remove_files(self, files: Sequence[Location]) -> None:
        paths = [file.path for file in files]
        if paths and not any(map(glob.has_magic, paths)):
            files[0].fs.rm(paths)  # One request for each thousand.
        else:
            super().remove_files(files)


class Hdfs(Store):
    has_folders = True

    def resolve(self, location: Location) -> Location:
        return replace(location, path=posixpath.normpath("/" + location.path.lstrip("/")))

    def make_folder(self, folder: Location) -> None:
        folder.fs.makedirs(folder.path, exist_ok=True)

    def transfer(self, source: Location, target: Location) -> None:
        source.fs.mv(source.path, target.path)
        if source.fs.exists(source.path):  # WebHDFS reports a refusal as success.
            raise OSError(f"HDFS refused to rename {source.path} to {target.path}")

    def remove_tree(self, folder: Location) -> None:
        folder.fs.rm(folder.path, recursive=True)

    def remove_if_empty(self, folder: Location) -> None:
        with suppress(OSError, RuntimeError):
            folder.fs.rm(folder.path, recursive=False)


class LocalDisk(Store):
    has_folders = True

    def resolve(self, location: Location) -> Location:
        return replace(location, path=os.path.realpath(location.path))

    def for_each(self, action: Callable[[T], object], items: Iterable[T]) -> None:
        for item in items:
            action(item)

    def make_folder(self, folder: Location) -> None:
        os.makedirs(folder.path, exist_ok=True)

    def transfer(self, source: Location, target: Location) -> None:
        os.rename(source.path, target.path)

    def sync(self, file: Location) -> None:
        with open(file.path, "ab") as stream:
            os.fsync(stream.fileno())

    def remove_tree(self, folder: Location) -> None:
        # An attempt that is still running may add or remove its own files meanwhile.
        shutil.rmtree(folder.path, ignore_errors=True)

    def remove_if_empty(self, folder: Location) -> None:
        with suppress(OSError):
            os.rmdir(folder.path)


_STORES = {"file": LocalDisk(), "webhdfs": Hdfs(), "s3": S3()}


def store_of(location: Location) -> Store:
    return _STORES.get(location.protocols[0], Store())
