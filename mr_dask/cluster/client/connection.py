"""The driver's line to its plugin and its workers. What comes back goes into one queue."""

import asyncio
import queue
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from distributed import Client

from mr_dask.cluster import rpc
from mr_dask.cluster.scheduler.plugin import DRIVER, RunPlugin, plugin_name
from mr_dask.cluster.worker import entry_points
from mr_dask.core.errors import ClusterError

_RETRY_SECONDS = 0.5
_CLOSE_SECONDS = 10


@dataclass(frozen=True)
class JoinAnswer:
    """What entry_points.join returned."""

    worker: str
    answer: tuple[int, str] | str | None


class RunConnection:
    """Its coroutines run on the client's event loop, and its methods on the driver's thread."""

    def __init__(self, client: Client, run_id: str, lease: float) -> None:
        self.inbox: queue.SimpleQueue[bytes | JoinAnswer | ClusterError] = queue.SimpleQueue()
        self._client, self._run_id = client, run_id
        self._pending: set[Future[None]] = set()
        try:
            client.register_plugin(RunPlugin(run_id, client.id, lease))
        except (ImportError, AttributeError) as error:
            raise ClusterError(
                f"The scheduler cannot run this job: {error}.\n"
                f"Install {entry_points.software()} on the scheduler, as on the workers."
            ) from None
        self._start(self._keep_collecting())

    def call(self, verb: str, poll: Callable[[], None], **arguments: Any) -> Any:
        def poll_all() -> None:
            poll()
            self.check_client()

        return rpc.wait_for(
            rpc.start_on_loop(self._client, self._call(verb, **arguments)), poll_all
        )

    def post(self, messages: Sequence[tuple[str, bytes]]) -> None:
        self._start(self._call("post", messages=messages))

    def invite(self, worker: str, checks: str) -> None:
        self._start(self._invite(worker, checks))

    def check_client(self) -> None:
        if self._client.status != "running":
            raise lost_scheduler()

    def close(self, silent: Sequence[str]) -> None:
        with suppress(ClusterError, OSError):
            self.check_client()
            closing = rpc.start_on_loop(self._client, self._call("close", silent=silent))
            self._pending.add(closing)
            closing.result(_CLOSE_SECONDS)
        for future in list(self._pending):
            with suppress(RuntimeError):  # The client's event loop has closed.
                future.cancel()

    def _start(self, coroutine: Coroutine[Any, Any, None]) -> None:
        try:
            future = rpc.start_on_loop(self._client, coroutine)
        except ConnectionError:
            raise lost_scheduler() from None
        self._pending.add(future)
        future.add_done_callback(self._pending.discard)

    async def _call(self, verb: str, **arguments: Any) -> Any:
        name = plugin_name(self._run_id)
        while True:
            self.check_client()
            try:
                return await rpc.call_scheduler(self._client, name, verb=verb, **arguments)
            except (OSError, RuntimeError):
                await asyncio.sleep(_RETRY_SECONDS)

    async def _keep_collecting(self) -> None:
        seen = 0
        while (messages := await self._call("collect", reader=DRIVER, seen=seen)) is not None:
            seen += len(messages)
            for message in messages:
                self.inbox.put(message)
        self.check_client()  # The run also ends when the client closes, which is no lapsed lease.
        self.inbox.put(
            ClusterError(
                "The cluster ended this run, as the client was silent for longer than its lease.\n"
                "Keep the client awake and connected, or raise the setting mr-dask.lease."
            )
        )

    async def _invite(self, worker: str, checks: str) -> None:
        arguments = self._run_id, entry_points.software(), checks
        while True:
            answers = await self._client.run(
                entry_points.join, *arguments, workers=[worker], on_error="return"
            )
            answer = answers.get(worker)
            if not (isinstance(answer, OSError) and answer.filename is None):  # Out of reach?
                break
            await asyncio.sleep(_RETRY_SECONDS)
            if worker not in await self._client.nthreads():
                return  # The plugin tells of its leaving.
        # Of a function that a worker cannot unpickle, Dask gives only the error's text.
        if type(answer) is Exception and "mr_dask" in str(answer):
            answer = f"It lacks mr_dask, or has another version: {answer}.\nInstall {arguments[1]}."
        elif isinstance(answer, Exception):
            answer = f"{type(answer).__name__}: {answer}.\nSee that worker's log."
        self.inbox.put(JoinAnswer(worker, answer))


def lost_scheduler() -> ClusterError:
    return ClusterError(
        "The client was closed, or lost its scheduler, while the job was running.\n"
        "Nothing was committed. Run the job again."
    )
