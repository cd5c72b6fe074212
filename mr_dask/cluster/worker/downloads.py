"""Fetches the values that the driver has published, and passes large ones on to other workers."""

import asyncio
from contextlib import suppress

from distributed import Worker

from mr_dask.cluster import rpc
from mr_dask.cluster.scheduler.published import RELAYED_SIZES

_PEER_SECONDS = 3
_MAX_KEPT = 4


class Downloads:
    """On the worker's event loop. Whatever a peer does not give, the scheduler does."""

    def __init__(self, worker: Worker, run_name: str) -> None:
        self._worker, self._run_name = worker, run_name
        self.handler_name = f"{run_name}-downloads"
        self._latest: dict[str, asyncio.Task[bytes | None]] = {}

    async def get(self, name: str) -> bytes | None:
        """None if the run is over."""
        self._latest[name] = fetching = asyncio.create_task(self._fetch(name))
        value = None
        try:
            return (value := await fetching)
        finally:
            if len(value or b"") not in RELAYED_SIZES:
                self._latest.pop(name, None)
            for old in list(self._latest)[:-_MAX_KEPT]:
                del self._latest[old]

    async def relay(self, name: str) -> bytes | None:
        if fetching := self._latest.get(name):
            await asyncio.wait([fetching])
            if not (fetching.cancelled() or fetching.exception()):
                return fetching.result()
        return None

    async def _fetch(self, name: str) -> bytes | None:
        answer = await self._ask_scheduler(name, self._worker.address)
        if isinstance(answer, str) and answer != self._worker.address:
            with suppress(OSError):
                async with asyncio.timeout(_PEER_SECONDS):
                    answer = await rpc.call_worker(
                        self._worker, answer, self.handler_name, name=name
                    )
        value = answer if isinstance(answer, bytes) else await self._ask_scheduler(name, None)
        assert not isinstance(value, str)
        return value

    async def _ask_scheduler(self, name: str, worker: str | None) -> bytes | str | None:
        answer: bytes | str | None = await rpc.call_scheduler(
            self._worker, self._run_name, verb="get", name=name, worker=worker
        )
        return answer
