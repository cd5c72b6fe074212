"""Seek indexes, kept in the user's cache folder for as long as their files are unchanged.

A cache that cannot be read or written costs time, never a job.
"""

import hashlib
import os
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from mr_dask.core.attempt import Attempt
from mr_dask.core.sizes import MIB
from mr_dask.storage.ranges import open_stored
from mr_dask.storage.status import FileStatus

_FORMAT_VERSION = 1
_MAX_CACHE_SIZE = 256 * MIB
# Enough to hold the checksum with which either codec ends.
_TAIL_SIZE = 64


def load(file: FileStatus) -> Any:
    """What `store` was given for this file as it is now, or None."""
    import msgspec

    with suppress(OSError, zlib.error):
        path = _entry(file)
        entry = msgspec.msgpack.decode(zlib.decompress(path.read_bytes()))
        os.utime(path)
        return entry
    return None


def store(file: FileStatus, entry: Any) -> None:
    import msgspec

    with suppress(OSError):
        path = _entry(file)
        # Private, since a gzip index holds pieces of the file's text.
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
            # For zlib's checksum alone: the windows are compressed already.
            draft.write(zlib.compress(msgspec.msgpack.encode(entry), level=0))
        os.replace(draft.name, path)
        _forget_the_oldest(path.parent)


def _entry(file: FileStatus) -> Path:
    # The tail tells apart files whose times were preserved, or whose server gives no version.
    with open_stored(file, Attempt(), max(file.length - _TAIL_SIZE, 0)) as stored:
        identity = (file.path, file.length, file._version, file.compression, stored.read())
    name = f"v{_FORMAT_VERSION}-{hashlib.sha256(repr(identity).encode()).hexdigest()}"
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(cache, "mr-dask", "seek-index", name)


def _forget_the_oldest(folder: Path) -> None:
    size = 0
    for path in sorted(folder.iterdir(), key=os.path.getmtime, reverse=True):
        size += path.stat().st_size
        if size > _MAX_CACHE_SIZE:
            path.unlink()
