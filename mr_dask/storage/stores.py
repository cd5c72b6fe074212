"""The few operations that writing needs, made to mean the same on every kind of filesystem.

fsspec's `rm`, `cp` and `mv` expand globs, and differ in what they do to folders. These take every
path literally, and removing what is not there is never an error.
"""

import errno
import os
import posixpath
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from fsspec import AbstractFileSystem
from fsspec.asyn import AsyncFileSystem

from mr_dask.core.errors import MapReduceError, OutputError
from mr_dask.core.sizes import GIB
from mr_dask.storage import overlap, s3
from mr_dask.storage.location import Location, describe_failure
from mr_dask.storage.outages import is_refusal

# With pieces of a thousandth of what is written so far, S3's 10,000 pieces hold its largest object.
_PIECES_PER_GROWTH = 1_000
_LARGEST_PIECE = 4 * GIB


class Transfer(NamedTuple):
    source: Location
    target: Location
    size: int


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
        raise (OSError if retriable and not is_refusal(error) else OutputError)(
            f"{url}: cannot {action} ({describe_failure(error)}).\n"
            "Check that the place can be reached and written to, and that it has room."
        ) from None


def type_of(location: Location) -> str | None:
    """None if it is missing. fsspec's `exists` and `isfile` take a failed request for a no."""
    try:
        return str(location.fs.info(location.path)["type"])
    except FileNotFoundError:
        return None


def exists(location: Location) -> bool:
    return type_of(location) is not None


def read_bytes(file: Location) -> bytes:
    if s3.serves(file):
        return overlap.run(file, s3.read(file))[0]
    return bytes(file.fs.cat_file(file.path))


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
    # Where fsspec walks from folder to folder, it would take a failed listing for an empty one.
    options = {} if overlap.is_async(folder) else {"on_error": "raise"}
    try:
        found = folder.fs.find(folder.path, detail=True, **options)
    except FileNotFoundError:
        return {}
    return {
        path[len(folder.path) + 1 :]: info["size"]
        for path, info in found.items()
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

    def make_folder(self, folder: Location) -> None:
        """Not `makedirs`, which would create a misspelt bucket."""

    def make_folders(self, folders: Sequence[Location]) -> None:
        for folder in folders:
            self.make_folder(folder)

    def can_transfer(self, location: Location) -> bool:
        """False on SFTP, FTP, HTTP and archives, which leave copying unimplemented."""
        kind = type(location.fs)
        if issubclass(kind, AsyncFileSystem):
            copies = kind._cp_file is not AsyncFileSystem._cp_file
        else:
            copies = kind.cp_file is not AbstractFileSystem.cp_file
        return self.has_folders or copies

    def try_out(self, folder: Location) -> None:
        """Raise if this place lacks what others of its kind have. It leaves files in `folder`."""

    def piece_size(self, file: Any, written: int) -> int:
        """How much of an open fsspec file to send next, or 0 if it need not change."""
        return 0

    def transfer(self, source: Location, target: Location) -> None:
        """Rename if possible, else copy. The target must not exist, and its folder must."""
        source.fs.cp_file(source.path, target.path)

    def transfer_files(self, transfers: Sequence[Transfer]) -> None:
        if transfers:
            overlap.for_each(transfers[0].source, self._transfer_file, transfers)

    def sync(self, file: Location) -> None:
        """Make a closed file survive a loss of power. A server sees to that itself."""

    def modified_at(self, file: Location) -> float:
        """In seconds since 1970, by the store's clock."""
        return float(file.fs.modified(file.path).timestamp())

    def remove_file(self, file: Location) -> None:
        with suppress(FileNotFoundError):
            file.fs.rm_file(file.path)

    def remove_files(self, files: Sequence[Location]) -> None:
        if files:
            overlap.for_each(files[0], self._remove_file, files)

    def remove_tree(self, folder: Location) -> None:
        self.remove_files([folder / name for name in files_below(folder)])

    def remove_if_empty(self, folder: Location) -> None:
        """A prefix goes with its last object."""

    async def _transfer_file(self, transfer: Transfer) -> None:
        await overlap.call(transfer.source, "cp_file", transfer.target.path)

    async def _remove_file(self, file: Location) -> None:
        with suppress(FileNotFoundError):
            await overlap.call(file, "rm_file")


class S3(Store):
    def piece_size(self, file: Any, written: int) -> int:
        if getattr(file.fs, "fixed_upload_size", False):  # As Cloudflare's R2 needs.
            return 0
        return int(min(max(file.blocksize, written // _PIECES_PER_GROWTH), _LARGEST_PIECE))

    def remove_files(self, files: Sequence[Location]) -> None:
        kept: list[Location] = []

        async def remove_from(start: int) -> None:
            kept.extend(await s3.delete(files[start : start + s3.KEYS_PER_DELETE]))

        if files:
            overlap.for_each(files[0], remove_from, range(0, len(files), s3.KEYS_PER_DELETE))
        super().remove_files(kept)  # On its own, each is removed, or fails aloud.

    async def _transfer_file(self, transfer: Transfer) -> None:
        await s3.copy(*transfer)


class Hdfs(Store):
    has_folders = True

    def resolve(self, location: Location) -> Location:
        return replace(location, path=posixpath.normpath("/" + location.path.lstrip("/")))

    def make_folder(self, folder: Location) -> None:
        folder.fs.makedirs(folder.path, exist_ok=True)

    def make_folders(self, folders: Sequence[Location]) -> None:
        if folders:
            overlap.for_each(folders[0], partial(overlap.in_thread, self.make_folder), folders)

    def transfer(self, source: Location, target: Location) -> None:
        source.fs.mv(source.path, target.path)
        if exists(source):  # WebHDFS reports a refusal as success.
            raise PermissionError(f"HDFS refused to rename {source.path} to {target.path}")

    def modified_at(self, file: Location) -> float:
        # Before 2026.2, fsspec's WebHDFS has no `modified`.
        return float(file.fs.info(file.path)["modificationTime"] / 1000)

    def remove_tree(self, folder: Location) -> None:
        with suppress(FileNotFoundError):
            folder.fs.rm(folder.path, recursive=True)

    def remove_if_empty(self, folder: Location) -> None:
        with suppress(OSError, RuntimeError):
            folder.fs.rm(folder.path, recursive=False)

    async def _transfer_file(self, transfer: Transfer) -> None:
        await overlap.in_thread(self.transfer, transfer.source, transfer.target)


class LocalDisk(Store):
    has_folders = True

    def resolve(self, location: Location) -> Location:
        return replace(location, path=os.path.realpath(location.path))

    def make_folder(self, folder: Location) -> None:
        os.makedirs(folder.path, exist_ok=True)

    def try_out(self, folder: Location) -> None:
        """A bucket that is mounted as a disk may be unable to rename."""
        first, second = folder / "first", folder / "second"
        self.make_folder(first)
        first.fs.pipe_file((folder / "file").path, b"\n")
        self.transfer(folder / "file", first / "file")
        self.transfer(first, second)

    def transfer(self, source: Location, target: Location) -> None:
        os.rename(source.path, target.path)

    def transfer_files(self, transfers: Sequence[Transfer]) -> None:
        for source, target, _ in transfers:
            self.transfer(source, target)

    def sync(self, file: Location) -> None:
        # Not opened to append, which a mounted bucket refuses.
        with open(file.path, "rb") as stream:
            try:
                os.fsync(stream.fileno())
            except OSError as error:
                if error.errno not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
                    raise

    def remove_files(self, files: Sequence[Location]) -> None:
        for file in files:
            self.remove_file(file)

    def remove_tree(self, folder: Location) -> None:
        # An attempt that is still running may add or remove its own files meanwhile.
        shutil.rmtree(folder.path, ignore_errors=True)

    def remove_if_empty(self, folder: Location) -> None:
        with suppress(OSError):
            os.rmdir(folder.path)


_STORES = {"file": LocalDisk(), "webhdfs": Hdfs()}


def store_of(location: Location) -> Store:
    return S3() if s3.serves(location) else _STORES.get(location.protocols[0], Store())
