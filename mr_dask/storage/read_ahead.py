"""Fetches small remote files before their turn, since the wait for each outweighs its bytes."""

from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace

from mr_dask.core.attempt import Attempt
from mr_dask.core.sizes import MIB
from mr_dask.storage import overlap
from mr_dask.storage.fetching import fetch
from mr_dask.storage.status import FileStatus, check_unchanged

_MOST_BYTES_AHEAD = 16 * MIB
_SHARE_OF_BUDGET = 4
_FILES_THAT_MUST_FIT = 4


def read_ahead(
    files: Iterable[FileStatus | None], attempt: Attempt
) -> Generator[FileStatus | None, None, None]:
    """For each file in order, a status that holds its bytes, or None if it must be read as usual.

    A file that fails or has changed gives None too: reading it as usual retries, or says why not.
    """
    room = min(_MOST_BYTES_AHEAD, attempt.memory_budget // _SHARE_OF_BUDGET)
    largest = room // _FILES_THAT_MUST_FIT
    ahead: deque[tuple[Future[FileStatus | None] | None, int]] = deque()

    def take() -> FileStatus | None:
        nonlocal room
        future, length = ahead.popleft()
        room += length
        return overlap.finish(future, attempt.stop_if_cancelled) if future else None

    try:
        for file in files:
            capacity = _capacity(file) if file and 0 < file.length <= largest else 1
            if file is None or capacity == 1:
                ahead.append((None, 0))
                continue
            while len(ahead) >= capacity or file.length > room:
                yield take()
            room -= file.length
            ahead.append((overlap.start(file._location, _with_content(file)), file.length))
        while ahead:
            yield take()
    finally:
        for future, _ in ahead:
            if future:
                future.cancel()


def _capacity(file: FileStatus) -> int:
    return overlap.capacity(file._found_at) if file._found_at and file._ranged else 1


async def _with_content(file: FileStatus) -> FileStatus | None:
    with suppress(Exception):
        data, info = await fetch(file._location, range(file.length))
        check_unchanged(file, info or await overlap.call(file._location, "info"))
        if len(data) == file.length:
            return replace(file, _content=data)
    return None
