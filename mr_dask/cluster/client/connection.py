"""The driver's line to its plugin and its workers. What comes back goes into one queue."""

import asyncio
import logging
import queue
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from distributed import Client

from mr_dask.cluster import rpc
from mr_dask.cluster.messages import DRIVER, JobStatus, JoinAnswer
from mr_dask.cluster.scheduler.plugin import RunPlugin
from mr_dask.cluster.worker import entry_points
from mr_dask.core.errors import ClusterError
from mr_dask.core.stopwatch import Stopwatch

_RETRY_SECONDS = 0.5
_CLOSE_SECONDS = 10
_WARNING_SECONDS = 4

logger = logging.getLogger(__name__)


class RunConnection:
    """Its coroutines run on the client's event loop, and its methods on the driver's thread."""

    def __init__(self, client: Client, run_id: str, lease: float, poll: Callable[[], None]) -> None:
        self.inbox: queue.SimpleQueue[bytes | JoinAnswer | ClusterError] = queue.SimpleQueue()
        self._client, self._run_id, self._lease, self._poll = client, run_id, lease, poll
        self._pending: set[Future[None]] = set()
        self._silence = Stopwatch()
        self._has_warned = self.is_open = False

    def open(self, status: JobStatus) -> None:
        plugin = RunPlugin(self._run_id, self._client.id, self._lease, status)
        try:
            self.ask(lambda: self._client.register_plugin(plugin))
        except (ImportError, AttributeError) as error:
            raise ClusterError(
                f"The scheduler cannot run this job: {error}.\n"
                f"Install {entry_points.software()} on the scheduler, as on the workers."
            ) from None
        self.is_open = True
        self._start(self._keep_collecting())

    def ask(self, request: Callable[[], Any]) -> Any:
        def poll() -> None:
            self._poll()
            self.check_client()
            self.check_scheduler()

        answer = rpc.ask(self._client, request, poll)
        self._silence.restart()
        return answer

    def check_scheduler(self) -> bool:
        """False while it is not answering. After a whole lease of that, the run is over."""
        if (seconds := self._silence.read()) > self._lease:
            self.is_open = False
            raise ClusterError(
                f"The scheduler has not answered for {self._lease:g} s, so nothing was committed.\n"
                "See if it is frozen, overloaded or cut off, or raise the setting mr-dask.lease."
            )
        if seconds > _WARNING_SECONDS and not self._has_warned:
            self._has_warned = True
            logger.warning(
                "The scheduler is not answering. The job waits %g s for it.", self._lease
            )
        return seconds < min(_WARNING_SECONDS, self._lease / 2)

    def call(self, verb: str, **arguments: Any) -> Any:
        return self.ask(lambda: self._call(verb, **arguments))

    def tell(self, verb: str, **arguments: Any) -> None:
        """As `call`, but it returns at once."""
        self._start(self._call(verb, **arguments))

    def invite(self, worker: str, checks: str) -> None:
        self._start(self._invite(worker, checks))

    def check_client(self) -> None:
        if self._client.status != "running":
            raise lost_scheduler()

    def close(self, silent: Sequence[str]) -> None:
        with suppress(ClusterError, OSError):
            self.check_client()
            if self.is_open:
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
        name = rpc.run_name(self._run_id)
        while True:
            self.check_client()
            try:
                return await rpc.call_scheduler(self._client, name, verb=verb, **arguments)
            except (OSError, RuntimeError):
                await asyncio.sleep(_RETRY_SECONDS)

    async def _keep_collecting(self) -> None:
        seen = 0
        while (messages := await self._call("collect", reader=DRIVER, seen=seen)) is not None:
            self._silence.restart()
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
