"""Has several requests to one filesystem under way at once, where its client allows that.

Work is written as a coroutine, and runs on fsspec's event loop. An async filesystem is called
there directly, and any other from a thread.
"""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from fsspec.asyn import AsyncFileSystem, get_loop
from fsspec.implementations.dirfs import DirFileSystem

from mr_dask.storage.location import CONNECTIONS, Location

T = TypeVar("T")

# Of the blocking clients, only these are known to bear threads. SFTP, FTP and archives have one
# connection or one open file, on which two requests would take each other's answers.
_THREAD_SAFE = {"webhdfs", "hdfs", "memory"}
# The `requests` library keeps this many connections to a host.
_THREADS = 10
_connections = threading.Semaphore(_THREADS)


def capacity(location: Location) -> int:
    """How many requests may be under way at once."""
    fs = location.fs
    if isinstance(fs, DirFileSystem):
        return min(capacity(Location(location.url, location.path, fs.fs)), _THREADS)
    if isinstance(fs, AsyncFileSystem):
        return CONNECTIONS
    return 1 if _THREAD_SAFE.isdisjoint(location.protocols) else _THREADS


def is_async(location: Location) -> bool:
    # A DirFileSystem has the async methods even when the filesystem below it has none.
    return isinstance(location.fs, AsyncFileSystem) and not isinstance(location.fs, DirFileSystem)


async def call(location: Location, method: str, *arguments: Any, **options: Any) -> Any:
    """An fsspec method, such as "info", on this location's path."""
    if is_async(location):
        return await getattr(location.fs, f"_{method}")(location.path, *arguments, **options)
    return await in_thread(getattr(location.fs, method), location.path, *arguments, **options)


async def in_thread(function: Callable[..., T], *arguments: Any, **options: Any) -> T:
    """The thread ends with the call, so that none outlives a job on a shared worker."""

    def work() -> T:
        with _connections:
            return function(*arguments, **options)

    pool = ThreadPoolExecutor(1, "mr-dask-request")
    future = pool.submit(work)
    pool.shutdown(wait=False)
    return await asyncio.wrap_future(future)


def start(location: Location, work: Coroutine[Any, Any, T]) -> Future[T]:
    loop = location.fs.loop if is_async(location) else get_loop()
    return asyncio.run_coroutine_threadsafe(work, loop)


def finish(future: Future[T], stop_if_cancelled: Callable[[], None] = lambda: None) -> T:
    """Its result. The work is given up if the wait is."""
    try:
        while not wait([future], timeout=0.2).done:
            stop_if_cancelled()
        return future.result()
    finally:
        future.cancel()


def run(location: Location, work: Coroutine[Any, Any, T]) -> T:
    return finish(start(location, work))


def for_each(
    location: Location, action: Callable[[T], Awaitable[object]], items: Iterable[T]
) -> None:
    """After a failure nothing more begins, and what has begun ends before the failure is raised.

    So no straggler can change the store behind the back of whoever cleans up.
    """
    waiting, stopping = iter(items), threading.Event()
    failures: list[Exception] = []

    async def take_turns() -> None:
        for item in waiting:
            if failures or stopping.is_set():
                return
            try:
                await action(item)
            except Exception as error:
                failures.append(error)

    async def all_at_once() -> None:
        await asyncio.gather(*(take_turns() for _ in range(capacity(location))))

    future = start(location, all_at_once())
    try:
        future.result()
    finally:
        stopping.set()
        wait([future])
    if failures:
        raise failures[0]
