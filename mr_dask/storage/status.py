"""What planning learns about a file, and how a task later knows that it is still that file."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from typing import Any

from mr_dask.core.errors import InputError
from mr_dask.storage import http
from mr_dask.storage.location import Location, locate

# What filesystems call the thing that changes when a file does, the most telling first.
_VERSION_FIELDS = (
    *("ETag", "etag", "generation"),
    *("mtime", "modificationTime", "Last-Modified", "LastModified", "last_modified"),
    *("modify", "created"),
)
# Where files have a time of birth, as on macOS, fsspec gives that in place of their ctime.
_LISTINGS_LACK_CTIME = hasattr(os.stat_result, "st_birthtime")


@dataclass(frozen=True)
class FileStatus:
    """An input file.

    Attributes:
        path: Its absolute path or URL, without credentials.
        length: Its size as stored; 0 if its server does not say.
        block_size: Its own block size, on a filesystem that has one.
        compression: The codec that it is read through.
    """

    path: str
    length: int
    _: KW_ONLY
    block_size: int | None = None
    compression: str | None = None
    # The name and value of its ETag or modification time.
    _version: tuple[str, Any] | None = field(default=None, repr=False)
    # A local file's inode and ctime. The time moves even when a copy is given the old modification
    # time, and the number tells apart files of one clock tick, if a link or a rename swaps them.
    _inode: tuple[int | None, float | None] | None = field(default=None, repr=False, compare=False)
    # False if its server can only send it from the start.
    _ranged: bool = field(default=True, repr=False)
    # None if a user's `list_files` made this from a path.
    _found_at: Location | None = field(default=None, repr=False, compare=False)
    # All its stored bytes, if they were fetched ahead and found to be as planned.
    _content: bytes | None = field(default=None, repr=False, compare=False)

    @property
    def _location(self) -> Location:
        return self._found_at or locate(self.path)


def info_of(location: Location) -> Mapping[str, Any]:
    return http.info(location) if http.serves(location) else location.fs.info(location.path)


def status_from(location: Location, info: Mapping[str, Any]) -> FileStatus:
    """The status of a file, from fsspec's `info` about it."""
    version = None
    for name in _VERSION_FIELDS:
        if info.get(name) is not None:
            version = name, _comparable(info[name])
            break
    return FileStatus(
        location.url,
        info.get("size") or 0,
        block_size=info.get("blockSize") or None,
        _version=version,
        _inode=_inode_of(location, info) if location.is_local else None,
        _ranged=info.get("ranged", True),
        _found_at=location,
    )


def _inode_of(file: Location, info: Mapping[str, Any]) -> tuple[int | None, float | None]:
    if _LISTINGS_LACK_CTIME:
        with suppress(OSError):  # Its reader will say that it is gone.
            return info.get("ino"), os.stat(file.path).st_ctime
    return info.get("ino"), info.get("created")


def check_unchanged(file: FileStatus, info: Mapping[str, Any]) -> None:
    if (file._ranged or file.length) and info.get("size") not in (None, file.length):
        raise input_changed(file, f"it had {file.length:,} bytes, and now has {info['size']:,}")
    if file._version:
        name, planned = file._version
        if _comparable(info.get(name, planned)) != planned:
            raise input_changed(file, f"its {name} is different")


def input_changed(file: FileStatus, how: str) -> InputError:
    return InputError(
        f"{file.path}: input changed since planning: {how}.\n"
        "Run the job again, once nothing is writing to its input."
    )


def _comparable(version: Any) -> Any:
    # One filesystem can give a time as a number in a listing, and as a datetime for one file.
    return version.timestamp() if isinstance(version, datetime) else version
