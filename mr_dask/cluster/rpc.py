"""Our calls over Dask's own connections, so that its TLS applies.

`handlers`, `rpc` and the pooled connection to the scheduler are not promised by Dask, though its
own shuffle uses them. This is the only module that touches them.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from distributed import Client, Scheduler, Worker

T = TypeVar("T")

_POLL_SECONDS = 0.05


def serve(server: Scheduler | Worker, name: str, handler: Callable[..., Awaitable[Any]]) -> None:
    server.handlers[name] = handler


def stop_serving(server: Scheduler | Worker, name: str) -> None:
    server.handlers.pop(name, None)


async def call_scheduler(caller: Client | Worker, handler: str, **arguments: Any) -> Any:
    """None if the handler is gone."""
    if caller.scheduler is None:
        raise ConnectionError("the client is closed")
    return await getattr(caller.scheduler, handler)(**arguments)


async def call_worker(caller: Worker, address: str, handler: str, **arguments: Any) -> Any:
    """None if the handler is gone."""
    return await getattr(caller.rpc(address), handler)(**arguments)


def start_on_loop(owner: Client | Worker, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    try:
        return asyncio.run_coroutine_threadsafe(coroutine, owner.loop.asyncio_loop)  # type: ignore[union-attr]
    except RuntimeError as error:
        coroutine.close()
        raise ConnectionError("its event loop has closed") from error


def wait_for(future: Future[T], poll: Callable[[], None]) -> T:
    """`poll` is called now and then, and can end the wait by raising."""
    try:
        while True:
            try:
                return future.result(_POLL_SECONDS)
            except TimeoutError:
                if future.done():
                    return future.result()
                poll()
    finally:
        future.cancel()
