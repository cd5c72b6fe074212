"""Reads a file's stored bytes: little more than is wanted, and only from the file as planned."""

import io
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, BinaryIO, TypeVar

from xxhash import xxh3_64

from mr_dask.core.attempt import Attempt
from mr_dask.core.errors import InputError, MapReduceError
from mr_dask.core.sizes import KIB, MIB
from mr_dask.storage import http, overlap
from mr_dask.storage.codecs.piece_stream import Resume, open_pieces
from mr_dask.storage.fetching import Fetched, fetch, fetch_blocking, taking_turns
from mr_dask.storage.location import describe_failure
from mr_dask.storage.raw_reader import RawReader
from mr_dask.storage.status import FileStatus, check_unchanged, info_of, input_changed

T = TypeVar("T")

# Enough for the rest of the record that a split's end cuts through, nearly always.
_OVERHANG = 16 * KIB
_FIRST_REQUEST = 64 * KIB
_LARGEST_REQUEST = 8 * MIB
_RETRY_DELAYS = (0.1, 0.4, 1.6)


@dataclass(frozen=True, kw_only=True)
class MemberStatus(FileStatus):
    """A file inside the archive that this task is reading."""

    _resume: Resume = field(repr=False, compare=False)


def open_stored(
    file: FileStatus, attempt: Attempt, start: int = 0, end: int | None = None
) -> BinaryIO:
    """The whole file, seekable, standing at `start`. Reading ahead stops at `end`."""
    if not file._ranged:
        resume = file._resume if isinstance(file, MemberStatus) else None
        stream = open_pieces(
            resume or (lambda _: (0, _download(file, attempt))), io.BytesIO(), attempt
        )
        stream.seek(start)
        return stream
    kind: type[_StoredFile] = _LocalFile if file._location.is_local else _RemoteFile
    if file._content is not None:
        kind = _FetchedFile
    buffer_size = min(attempt.settings.read_buffer_size, _OVERHANG)
    return io.BufferedReader(kind(file, start, end, attempt), buffer_size)


class _StoredFile(RawReader):
    def __init__(self, file: FileStatus, start: int, end: int | None, attempt: Attempt) -> None:
        self._file = file
        self._position = start
        self._end = file.length if end is None else min(end + _OVERHANG, file.length)
        self._attempt = attempt

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        offset += (0, self._position, self._file.length)[whence]
        if offset < 0:
            raise ValueError(f"negative seek position {offset}")
        self._position = offset
        return offset

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(MIB), b""))

    def readinto(self, buffer: Any) -> int:
        self._attempt.stop_if_cancelled()
        wanted = self._clip(self._position, len(buffer))
        count = self._fill(memoryview(buffer).cast("B")[:wanted]) if wanted > 0 else 0
        self._position += count
        self._attempt.bytes_done += count
        return count

    def _clip(self, start: int, size: int) -> int:
        """Reads stop at the expected end. Beyond it, they start small and double."""
        room = self._end - start if start < self._end else max(start - self._end, _OVERHANG)
        return min(size, room, self._file.length - start)

    def _fill(self, buffer: memoryview) -> int:
        raise NotImplementedError


class _LocalFile(_StoredFile):
    _descriptor: int | None = None

    def __init__(self, file: FileStatus, start: int, end: int | None, attempt: Attempt) -> None:
        super().__init__(file, start, end, attempt)
        try:
            self._descriptor = os.open(file._location.path, os.O_RDONLY)
        except (FileNotFoundError, PermissionError) as error:
            raise _hopeless(file, error) from None
        self._check()

    def fileno(self) -> int:
        if self._descriptor is None:
            raise ValueError("I/O operation on closed file")
        return self._descriptor

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
        super().close()

    def _fill(self, buffer: memoryview) -> int:
        count = os.preadv(self.fileno(), [buffer], self._position)
        self._attempt.counters["BYTES_READ"] += count
        self._check()
        return count

    def _check(self) -> None:
        now = os.fstat(self.fileno())
        check_unchanged(self._file, {"size": now.st_size, "mtime": now.st_mtime})


class _FetchedFile(_StoredFile):
    def _fill(self, buffer: memoryview) -> int:
        buffer[:] = memoryview(self._file._content or b"")[self._position :][: len(buffer)]
        self._attempt.counters["BYTES_READ"] += len(buffer)
        return len(buffer)


class _RemoteFile(_StoredFile):
    """Requests grow while reading is in order, and the next one runs while this one is mapped."""

    def __init__(self, file: FileStatus, start: int, end: int | None, attempt: Attempt) -> None:
        super().__init__(file, start, end, attempt)
        self._piece = b""
        self._piece_start = -1
        self._next: Future[bytes] | None = None
        self._pool = ThreadPoolExecutor(1, "mr-dask-read-ahead")
        self._pieces_read = 0
        self._can_overlap = overlap.capacity(file._location) > 1
        self._answers_tell_version = False

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._pool.shutdown(wait=False, cancel_futures=True)
            self._piece, self._next = b"", None
            if self._pieces_read > 1 and not self._attempt.cancelled:
                self._check()

    def _fill(self, buffer: memoryview) -> int:
        if not 0 <= self._position - self._piece_start < len(self._piece):
            self._load(len(buffer))
        skip = self._position - self._piece_start
        data = memoryview(self._piece)[skip : skip + len(buffer)]
        buffer[: len(data)] = data
        return len(data)

    def _load(self, wanted: int) -> None:
        start = self._position
        in_order = start == self._piece_start + len(self._piece)
        ahead, self._next = self._next, None
        if in_order and ahead:
            self._piece = ahead.result()
        else:
            size = min(max(wanted, _FIRST_REQUEST), _LARGEST_REQUEST)
            self._piece = self._fetch(start, self._request_size(start, size))
        self._piece_start = start
        self._pieces_read += 1
        following = start + len(self._piece)
        begins_a_scan = self._pieces_read == 1 and wanted > _OVERHANG
        if self._can_overlap and (in_order or begins_a_scan) and following < self._end:
            size = min(2 * len(self._piece), _LARGEST_REQUEST)
            self._next = self._pool.submit(
                self._fetch, following, self._request_size(following, size)
            )
        # A check after the first piece, and one after the last, vouch for all between.
        if self._pieces_read == 1:
            self._check()

    def _request_size(self, start: int, wanted: int) -> int:
        size = self._clip(start, wanted)
        self._attempt.counters["BYTES_READ"] += size
        return size

    def _fetch(self, start: int, size: int) -> bytes:
        location = self._file._location

        def request() -> bytes:
            try:
                data, info = self._request(range(start, start + size))
                # A DataNode's error page can arrive as if it were data.
                if len(data) != size:
                    raise OSError(f"asked for {size:,} bytes at {start:,}, and got {len(data):,}")
            except Exception:
                check_unchanged(self._file, info_of(location))
                raise
            if info:
                check_unchanged(self._file, info)
                self._answers_tell_version = True
            return data

        return _retrying(self._file, self._attempt, request)

    def _request(self, wanted: range) -> Fetched:
        location = self._file._location
        if not overlap.is_async(location):
            return fetch_blocking(location, wanted), None
        answer = overlap.start(location, fetch(location, wanted))
        return overlap.finish(answer, self._attempt.stop_if_cancelled)

    def _check(self) -> None:
        if not self._answers_tell_version:
            _check_remote(self._file, self._attempt)


def _download(file: FileStatus, attempt: Attempt) -> Iterator[bytes]:
    """A file that only comes whole.

    A server may hang up on a slow mapper. The download then starts over, and passes what was given
    out, for as long as each try gets further than the last.
    """
    _check_remote(file, attempt)
    given, given_hash = 0, xxh3_64()
    while True:
        received, passed_hash, resumed_at = 0, xxh3_64(), given
        is_gzip = file.compression == "gzip"
        try:
            with closing(
                http.read_whole(file._location, is_gzip, attempt.stop_if_cancelled)
            ) as body:
                for piece in body:
                    attempt.counters["BYTES_READ"] += len(piece)
                    attempt.signs_of_life += 1
                    passed_hash.update(piece[: (old := max(resumed_at - received, 0))])
                    received += len(piece)
                    if old and received >= given and passed_hash.digest() != given_hash.digest():
                        raise input_changed(file, "it began differently on a second download")
                    if new := piece[old:]:
                        given += len(new)
                        given_hash.update(new)
                        attempt.bytes_done += len(new)
                        yield new
            break
        except MapReduceError:
            raise
        except Exception as error:
            if given == resumed_at:
                raise _unreadable(file, error) from None
            _check_remote(file, attempt)
    if received < given:
        raise input_changed(file, "it was shorter on a second download")
    check_unchanged(file, {"size": received})


def _check_remote(file: FileStatus, attempt: Attempt) -> None:
    check_unchanged(file, _retrying(file, attempt, lambda: info_of(file._location)))


def _retrying(file: FileStatus, attempt: Attempt, request: Callable[[], T]) -> T:
    delays = iter(_RETRY_DELAYS)
    while True:
        try:
            with taking_turns(file._location):
                return request()
        except MapReduceError:
            raise
        except (FileNotFoundError, PermissionError) as error:
            raise _hopeless(file, error) from None
        except Exception as error:
            if (delay := next(delays, None)) is None:
                raise _unreadable(file, error) from None
        time.sleep(delay)
        attempt.stop_if_cancelled()


def _unreadable(file: FileStatus, error: Exception) -> OSError:
    """Not one of our errors, so that the task is tried again."""
    return OSError(f"{file.path} cannot be read ({describe_failure(error)}).")


def _hopeless(file: FileStatus, error: OSError) -> InputError:
    if isinstance(error, FileNotFoundError):
        return input_changed(file, "it is gone, or this machine cannot see it")
    return InputError(
        f"{_unreadable(file, error)}\n"
        "Check its permissions, and storage_options (--storage-option)."
    )
