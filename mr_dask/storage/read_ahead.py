"""Fetches small remote files before their turn, since the wait for each outweighs its bytes."""

import asyncio
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from typing import TypeAlias

from mr_dask.core.attempt import Attempt
from mr_dask.core.sizes import MIB
from mr_dask.storage import overlap
from mr_dask.storage.fetching import fetch
from mr_dask.storage.status import FileStatus, check_unchanged

_MOST_BYTES_AHEAD = 16 * MIB
_SHARE_OF_BUDGET = 4
_LEAST_FILES_PER_BATCH = 2

_Batch: TypeAlias = Sequence[FileStatus | None]


def read_ahead(
    files: Iterable[FileStatus | None], attempt: Attempt
) -> Generator[FileStatus | None, None, None]:
    """For each file in order, a status that holds its bytes, or None if it must be read as usual.

    Files come in batches, and the next is on its way while this one is read.
    A file that fails or has changed gives None too: reading it as usual retries, or says why not.
    """
    room = min(_MOST_BYTES_AHEAD, attempt.memory_budget // _SHARE_OF_BUDGET)
    batches = map(_start, _batches(files, room // 2))
    coming = next(batches, None)
    try:
        while coming:
            arrived = overlap.finish(coming, attempt.stop_if_cancelled)
            coming = next(batches, None)
            yield from arrived
    finally:
        if coming:
            coming.cancel()


def _batches(files: Iterable[FileStatus | None], room: int) -> Iterator[_Batch]:
    """None stands for a file that is not worth fetching ahead, or cannot be."""
    batch: list[FileStatus | None] = []
    length = 0
    for file in files:
        is_small = file and 0 < file.length <= room // _LEAST_FILES_PER_BATCH
        if not file or not is_small or (capacity := _capacity(file)) == 1:
            batch.append(None)
            continue
        if len(batch) >= capacity or length + file.length > room:
            yield batch
            batch, length = [], 0
        batch.append(file)
        length += file.length
    yield batch


def _start(batch: _Batch) -> Future[_Batch]:
    async def fetch_all() -> _Batch:
        return await asyncio.gather(*map(_with_content, batch))

    if first := next(filter(None, batch), None):
        return overlap.start(first._location, fetch_all())
    nothing: Future[_Batch] = Future()
    nothing.set_result(batch)
    return nothing


def _capacity(file: FileStatus) -> int:
    return overlap.capacity(file._found_at) if file._found_at and file._ranged else 1


async def _with_content(file: FileStatus | None) -> FileStatus | None:
    if file is None:
        return None
    with suppress(Exception):
        data, info = await fetch(file._location, range(file.length))
        check_unchanged(file, info or await overlap.call(file._location, "info"))
        if len(data) == file.length:
            return replace(file, _content=data)
    return None
