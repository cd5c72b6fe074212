"""A run's published values and mailboxes, on the scheduler.

The driver publishes each large value here once, and each worker fetches it once. Messages carry
orders one way and reports the other. The plugin reads neither. It closes when the driver says so,
or leaves, or lets its lease run out, and the workers then delete the run's files. It also keeps
the map output of retiring workers that no other worker could take over.
"""

import asyncio
import pickle
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from distributed import Scheduler, SchedulerPlugin

from mr_dask.cluster import rpc
from mr_dask.cluster.messages import DRIVER, EVERYONE, Appeared, JobStatus
from mr_dask.cluster.scheduler.progress_bars import ProgressBars
from mr_dask.cluster.scheduler.published import PublishedValues
from mr_dask.cluster.scheduler.retirement import (
    DelaysRetirement,
    delay_retirements,
    stop_delaying_if_unused,
)
from mr_dask.cluster.shuffle_service import ShuffleService
from mr_dask.core.errors import JobCancelledError
from mr_dask.driver.tracker.events import Left, Retiring, Staying
from mr_dask.driver.tracker.pace import report_seconds
from mr_dask.tasks.shuffle.store import DiskStore

_FAREWELL_SECONDS = 5
# The longest that the driver goes without an answer from a scheduler that is well.
_DRIVER_POLL_SECONDS = 2
_LOOKS_PER_LEASE = 8
# For the driver to release a retiring worker's last futures, which Dask would report as lost.
_RELEASE_SECONDS = 0.25


@dataclass
class _Mailbox:
    """A message stays until its reader has acknowledged it, so a broken connection loses none."""

    messages: list[bytes] = field(default_factory=list)
    acknowledged: int = 0
    stirred: asyncio.Event = field(default_factory=asyncio.Event)
    closed: bool = False

    def add(self, message: bytes) -> None:
        self.messages.append(message)
        self.stirred.set()

    def close(self) -> None:
        self.closed = True
        self.stirred.set()

    async def collect(self, seen: int, seconds: float) -> list[bytes] | None:
        del self.messages[: seen - self.acknowledged]
        self.acknowledged = seen
        if not (self.messages or self.closed):
            self.stirred.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self.stirred.wait()
        return None if self.closed else self.messages[:]


class RunPlugin(SchedulerPlugin, DelaysRetirement):
    def __init__(self, run_id: str, client_id: str, lease: float, status: JobStatus) -> None:
        self.name = rpc.run_name(run_id)
        self.status = status
        self._client_id = client_id
        self._lease = lease

    async def start(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self.status = replace(self.status, submitted=time.time())
        self._bars = ProgressBars(scheduler, self.status.id)
        self._mailboxes = {DRIVER: _Mailbox()}
        self._published = PublishedValues(self._mailboxes)
        self._needed: set[str] = set()
        self._retiring: dict[str, asyncio.Event] = {}
        self._folder = Path(scheduler.local_directory, self.name).absolute()
        self._shuffles = ShuffleService(DiskStore(self._folder))
        self._looks_since_renewal = 0
        self._ending = asyncio.Event()
        self._departure = asyncio.Event()
        self._life = asyncio.create_task(self._live())
        rpc.serve(scheduler, self.name, self._handle)
        delay_retirements(scheduler)

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self._mailboxes[DRIVER].add(pickle.dumps(Appeared(worker)))

    def remove_worker(self, scheduler: Scheduler, worker: str, **_: Any) -> None:
        self._dismiss(worker)
        self._mailboxes[DRIVER].add(pickle.dumps(Left(worker)))

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        if client == self._client_id:
            self._ending.set()

    async def before_close(self) -> None:
        self._ending.set()

    def valid_workers_downscaling(self, scheduler: Scheduler, workers: list[Any]) -> list[Any]:
        """Dask cannot see our files, and takes a worker for idle however many it holds."""
        return [worker for worker in workers if worker.address not in self._needed]

    async def before_retirement(self, worker: str) -> None:
        self._mailboxes[DRIVER].add(pickle.dumps(Retiring(worker)))
        if worker in self._mailboxes:
            await self._retiring.setdefault(worker, asyncio.Event()).wait()
            await asyncio.sleep(_RELEASE_SECONDS)

    def retirement_called_off(self, worker: str) -> None:
        self._mailboxes[DRIVER].add(pickle.dumps(Staying(worker)))

    async def _handle(self, verb: str, **arguments: Any) -> Any:
        return await getattr(self, f"on_{verb}")(**arguments)

    async def on_put(self, name: str, value: bytes) -> list[str]:
        """Returns the cluster's workers."""
        self._published.values[name] = value
        return list(self._scheduler.workers)

    async def on_get(self, name: str, worker: str | None) -> bytes | str | None:
        return self._published.get(name, worker)

    async def on_ask(self, request: bytes) -> bytes | None:
        if self._ending.is_set():
            return None
        with suppress(OSError):  # Writing to it then fails, and says why.
            self._folder.mkdir(parents=True, exist_ok=True)
        return await self._shuffles.answer(request)

    async def on_drop(self, shuffle_id: str) -> None:
        await asyncio.to_thread(self._shuffles.store.drop, shuffle_id)

    async def on_release(self, worker: str) -> None:
        self._release(worker)

    async def on_show(self, progress: bytes, labels: Sequence[str]) -> None:
        self.status = replace(self.status, progress=pickle.loads(progress))
        self._bars.draw(self.status.progress, labels)

    async def on_status(self, seconds: float) -> bytes:
        """For any client, as is `on_cancel`. Only a detached job can be waited for."""
        return pickle.dumps(self.status)

    async def on_cancel(self) -> None:
        error = JobCancelledError(f"The job {self.status.name!r} was cancelled by another client.")
        self._mailboxes[DRIVER].add(pickle.dumps(error))

    async def on_enrol(self, worker: str, name: str) -> bytes | None:
        if self._ending.is_set():
            return None
        self._mailboxes[worker] = _Mailbox()
        return self._published.values[name]

    async def on_post(self, messages: Sequence[tuple[str, bytes]]) -> None:
        for reader, message in messages:
            for name in self._mailboxes.keys() - {DRIVER} if reader == EVERYONE else [reader]:
                if mailbox := self._mailboxes.get(name):
                    mailbox.add(message)

    async def on_report(self, worker: str, message: bytes, needed: bool) -> float:
        """Returns how soon the next report of progress is wanted."""
        if worker in self._mailboxes:
            self._mailboxes[DRIVER].add(message)
            (self._needed.add if needed else self._needed.discard)(worker)
        return report_seconds(len(self._mailboxes))

    async def on_collect(self, reader: str, seen: int) -> list[bytes] | None:
        """The messages after the first `seen`, once there are any. None: the run is over."""
        seconds = self._lease / 4
        if reader == DRIVER:
            self._looks_since_renewal, seconds = 0, min(seconds, _DRIVER_POLL_SECONDS)
        mailbox = self._mailboxes.get(reader)
        return await mailbox.collect(seen, seconds) if mailbox else None

    async def on_leave(self, worker: str) -> None:
        if worker in self._mailboxes and not self._ending.is_set():
            # It was cut off for a whole lease and has deleted its files, so it starts afresh.
            for news in (Left(worker), Appeared(worker)):
                self._mailboxes[DRIVER].add(pickle.dumps(news))
        self._dismiss(worker)

    async def on_close(self, silent: Sequence[str]) -> None:
        """Returns once the workers have cleaned up, without waiting for the `silent` ones."""
        for worker in silent:
            self._dismiss(worker)
        self._ending.set()
        await asyncio.shield(self._life)

    def _release(self, worker: str) -> None:
        if retirement := self._retiring.pop(worker, None):
            retirement.set()

    def _dismiss(self, worker: str) -> None:
        self._release(worker)
        self._needed.discard(worker)
        if mailbox := self._mailboxes.pop(worker, None):
            mailbox.close()
            self._departure.set()

    async def _live(self) -> None:
        # Counted, not timed: a scheduler that was suspended with its client has waited for nothing.
        while not self._ending.is_set() and self._looks_since_renewal <= _LOOKS_PER_LEASE:
            self._looks_since_renewal += 1
            with suppress(TimeoutError):
                await asyncio.wait_for(self._ending.wait(), self._lease / _LOOKS_PER_LEASE)
        self._ending.set()
        for mailbox in self._mailboxes.values():
            mailbox.close()
        with suppress(TimeoutError):
            async with asyncio.timeout(_FAREWELL_SECONDS):
                while len(self._mailboxes) > 1:
                    self._departure.clear()
                    await self._departure.wait()
        for worker in self._mailboxes.keys() - {DRIVER}:
            self._dismiss(worker)
        await asyncio.to_thread(self._shuffles.store.remove)
        rpc.stop_serving(self._scheduler, self.name)
        with suppress(ValueError):
            self._scheduler.remove_plugin(self.name)
        stop_delaying_if_unused(self._scheduler)
        self._published.values.clear()
        self._bars.clear()
