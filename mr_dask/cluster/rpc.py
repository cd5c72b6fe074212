"""Our calls over Dask's own connections, so that its TLS applies.

`handlers`, `rpc` and the pooled connection to the scheduler are not promised by Dask, though its
own shuffle uses them. This is the only module that touches them, or a worker's state machine.
"""

import asyncio
import contextvars
import inspect
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from distributed import Client, Scheduler, Worker

T = TypeVar("T")

_POLL_SECONDS = 0.05

# By server and name, since one process can hold several servers.
_handlers: dict[tuple[str, str], Callable[..., Awaitable[Any]]] = {}


def run_name(run_id: str) -> str:
    """Of its plugin, its handlers and its folders."""
    return f"mr-dask-{run_id}"


def job_name(job_id: str) -> str:
    """Of a detached job's plugin and its handler."""
    return f"mr-dask-job-{job_id}"


def serve(server: Scheduler | Worker, name: str, handler: Callable[..., Awaitable[Any]]) -> None:
    key = server.address, name

    # Dask keeps every handler that it has called for good, so the one that it sees holds no state.
    async def dispatch(**arguments: Any) -> Any:
        return await found(**arguments) if (found := _handlers.get(key)) else None

    _handlers[key], server.handlers[name] = handler, dispatch


def stop_serving(server: Scheduler | Worker, name: str) -> None:
    server.handlers.pop(name, None)
    _handlers.pop((server.address, name), None)


async def call_scheduler(caller: Client | Worker, handler: str, **arguments: Any) -> Any:
    """None if the handler is gone."""
    if caller.scheduler is None:
        raise ConnectionError("the client is closed")
    return await getattr(caller.scheduler, handler)(**arguments)


async def call_worker(caller: Worker, address: str, handler: str, **arguments: Any) -> Any:
    """None if the handler is gone."""
    return await getattr(caller.rpc(address), handler)(**arguments)


def release_resources(worker: Worker, key: Any) -> None:
    """Of a task that has begun to wait. Dask frees its thread when it secedes, but not these."""

    def release() -> None:
        if (task := worker.state.tasks.get(key)) and task.resource_restrictions:
            worker.state._release_resources(task)
            task.resource_restrictions = {}

    worker.loop.add_callback(release)


def start_on_loop(owner: Client | Worker, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    try:
        # A pooled connection keeps the context that opened it, which would hold a task's state.
        loop = owner.loop.asyncio_loop  # type: ignore[union-attr]
        return contextvars.Context().run(asyncio.run_coroutine_threadsafe, coroutine, loop)
    except RuntimeError as error:
        coroutine.close()
        raise ConnectionError("its event loop has closed") from error


def ask(client: Client, request: Callable[[], Any], poll: Callable[[], None]) -> Any:
    """The answer to a call of the client's, which would itself wait for ever."""

    async def on_loop() -> Any:
        answer = request()
        return await answer if inspect.isawaitable(answer) else answer

    return wait_for(start_on_loop(client, on_loop()), poll)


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
