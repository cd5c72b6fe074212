"""One try at a range of a remote file, in the way that its kind of filesystem needs."""

import ftplib
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, TypeAlias, cast

from fsspec.implementations.arrow import ArrowFSWrapper

from mr_dask.storage import http, overlap, s3, s3_small_reads
from mr_dask.storage.location import Location, unwrapped

# The bytes, and fsspec's `info` of the file that they came from, if the answer tells that too.
Fetched: TypeAlias = tuple[bytes, Mapping[str, Any] | None]


async def fetch(location: Location, wanted: range) -> Fetched:
    """For a filesystem whose requests can overlap."""
    if s3.serves(location):
        is_small = 0 < len(wanted) <= s3_small_reads.MOST_BYTES
        return await (s3_small_reads.read if is_small else s3.read)(location, wanted)
    if http.serves(location):
        return await http.read_range(location, wanted)
    if overlap.is_async(location):
        return await overlap.call(location, "cat_file", start=wanted.start, end=wanted.stop), None
    return await overlap.in_thread(fetch_blocking, location, wanted), None


def fetch_blocking(location: Location, wanted: range) -> bytes:
    fs = location.fs
    if "sftp" in location.protocols:
        with fs.open(location.path, "rb") as file:
            # `read` would wait for each 32 KiB in turn.
            return b"".join(file.readv([(wanted.start, len(wanted))]))
    if "ftp" in location.protocols:
        return _from_ftp(fs.ftp, location.path, wanted)
    if isinstance(unwrapped(location).fs, ArrowFSWrapper):
        # Its `cat_file` seeks in a stream that cannot, or in older releases ignores the range.
        with fs.open(location.path, "rb") as file:
            file.seek(wanted.start)
            return bytes(file.read(len(wanted)))
    # fsspec's WebHDFS reads a block beyond each range, whatever its cache_type.
    options = {"block_size": 1} if "webhdfs" in location.protocols else {}
    return cast(bytes, fs.cat_file(location.path, start=wanted.start, end=wanted.stop, **options))


def _from_ftp(server: ftplib.FTP, path: str, wanted: range) -> bytes:
    """fsspec lists the folder for each range, and ends it with ABOR, whose replies vary."""
    server.voidcmd("TYPE I")
    with server.transfercmd(f"RETR {path}", wanted.start) as link, link.makefile("rb") as stream:
        data = stream.read(len(wanted))
    with suppress(ftplib.error_temp):  # It says that we hung up before the end.
        server.voidresp()
    return data


@contextmanager
def taking_turns(location: Location) -> Iterator[None]:
    """Around a request: keeps other threads off a lone connection, and mends it if it breaks."""
    if overlap.capacity(location) > 1:
        yield
        return
    stored = unwrapped(location)
    # Kept on the filesystem itself, since two that have a connection each can compare equal.
    with vars(stored.fs).setdefault("_mr_dask_lock", threading.RLock()):
        try:
            if "ftp" in stored.protocols:
                stored.fs.ftp.voidcmd("NOOP")  # fsspec takes a goodbye for a missing file.
            yield
        except (FileNotFoundError, PermissionError):
            raise
        except Exception:
            with suppress(Exception):  # Then the next try fails too, and says why.
                _reconnect(stored)
            raise


def _reconnect(location: Location) -> None:
    """A server hangs up on a client that is idle, as ours is while a slow mapper works."""
    fs = location.fs
    if "sftp" in location.protocols:
        fs.client.close()
        fs._connect()
    elif "ftp" in location.protocols:
        fs.ftp.close()
        fs._connect()
        if getattr(fs, "tls", False) is True:
            fs.ftp.prot_p()
