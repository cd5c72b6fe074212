"""One worker's part in one run: it takes orders, runs attempts, reports, and cleans up."""

import asyncio
import logging
import math
import pickle
import threading
import time
import traceback
from contextlib import suppress
from functools import partial
from typing import Any

import psutil
from distributed import Worker

from mr_dask.cluster import rpc
from mr_dask.cluster.messages import DRIVER, ReportMessage
from mr_dask.cluster.shuffle_service import ShuffleService
from mr_dask.cluster.worker.log_capture import LogCapture
from mr_dask.cluster.worker.quarantine import Quarantine
from mr_dask.cluster.worker.slot import Slot
from mr_dask.cluster.worker.workspace import WorkerWorkspace
from mr_dask.core.attempt import AttemptCancelled
from mr_dask.core.sizes import MIB, format_size
from mr_dask.driver.tracker.events import (
    Abandon,
    Cancel,
    Divide,
    HandedOver,
    HandOver,
    Order,
    Proceed,
)
from mr_dask.driver.tracker.pace import report_seconds
from mr_dask.driver.tracker.state import Pause
from mr_dask.storage.location import redact
from mr_dask.tasks.execution import Execution
from mr_dask.tasks.messages import Failure, Outcome
from mr_dask.tasks.monitor import Monitor
from mr_dask.tasks.shipping.run_spec import RunSpec, job_id
from mr_dask.tasks.shuffle.handover import hand_over
from mr_dask.views.wording import one_line

_RETRY_SECONDS = 0.25
# Outcomes that follow each other closely share a message. The more there are, the longer the pause.
_PAUSE_SECONDS = 0.01
_MAX_PAUSES = 6
_STOP_SECONDS = 3
_MAX_LOGGED_LENGTH = 500
# An adaptive cluster keeps a worker that holds more, since the few that stay may lack the room.
_MAX_SCALED_AWAY = 256 * MIB

logger = logging.getLogger(__name__)
# Below Dask's own, so that its lines reach the dashboard and Client.get_worker_logs too.
worker_log = logging.getLogger("distributed.worker.mr_dask")


class WorkerRun:
    """`attempt` runs on Dask's threads, and all else on the worker's event loop."""

    def __init__(self, worker: Worker, spec: bytes) -> None:
        self.spec: RunSpec = pickle.loads(spec)
        self.space = WorkerWorkspace(worker, self.spec, self._wake)
        self.space.folder.mkdir(parents=True, exist_ok=True)
        self.importer = self.space.importer
        self._worker = worker
        self._loop = asyncio.get_running_loop()
        self._logs = LogCapture(self.spec.logs_wanted_here)
        self._quarantine = Quarantine(self.space, spec, self._logs)
        self._lock = threading.Lock()
        self._slots: dict[int, Slot] = {}
        # Attempts that have begun, or must not.
        self._settled: set[int] = set()
        self._outcomes: list[bytes] = []
        self._returned: list[int] = []
        self._has_news = asyncio.Event()
        self._handovers: dict[asyncio.Task[None], Monitor] = {}

    def attempt(self, serial: int, assignment: bytes, quarantined: bool) -> str:
        monitor = self.space.monitor(serial)
        with self._lock:
            if serial in self._settled or self.space.closed:
                return "skipped"
            self._settled.add(serial)
            slot = self._slots[serial] = Slot(monitor)
        try:
            with self.importer.in_effect(monitor.beat):
                outcome = slot.run(lambda: self._execute(assignment, slot, quarantined))
                ending = outcome or _failed(serial, "It was interrupted.")
                message = self._seal(ending)
        except BaseException:  # Dask would log the task's arguments, which can hold credentials.
            message = self._seal(ending := _failed(serial, traceback.format_exc()))
        if isinstance(ending.problem, Failure) and not monitor.attempt.cancelled:
            self._log_failure(slot, ending.problem.summary)
        with self._lock:
            del self._slots[serial]
            self._outcomes.append(message)
        self._wake()
        return "failed" if ending.problem else "succeeded"

    def _log_failure(self, slot: Slot, why: str) -> None:
        line = f"Job {job_id(self.spec.run_id)}: {slot.name} failed: {redact(why)}"
        worker_log.warning("%s", one_line(line, _MAX_LOGGED_LENGTH))

    def _wake(self) -> None:
        """Report soon."""
        with suppress(RuntimeError):  # The worker has closed.
            self._loop.call_soon_threadsafe(self._has_news.set)

    def _execute(self, pickled: bytes, slot: Slot, quarantined: bool) -> Outcome:
        monitor = slot.monitor
        try:
            assignment = self.space.code.loads(pickled)
        except Exception:
            return _failed(monitor.attempt.serial, traceback.format_exc())
        slot.name = self.space.name_of(assignment)
        if quarantined:
            return self.space.keep(
                assignment, self._quarantine.run(pickled, monitor, assignment.alone)
            )
        with self._logs.of_task(slot.name):
            return self.space.keep(assignment, Execution(assignment, self.space, monitor).run())

    def _seal(self, outcome: Outcome) -> bytes:
        return self.space.code.dumps(outcome)

    async def serve(self) -> None:
        """Until the run is over, or the scheduler has been out of reach for a whole lease."""
        rpc.serve(self._worker, self.space.name, ShuffleService(self.space.store).answer)
        rpc.serve(self._worker, self.space.downloads.handler_name, self.space.downloads.relay)
        reporting = asyncio.create_task(self._keep_reporting())
        try:
            seen = 0
            while (
                messages := await self._call("collect", reader=self.space.worker, seen=seen)
            ) is not None:
                seen += len(messages)
                for message in messages:
                    await self._obey(pickle.loads(message))
        finally:
            reporting.cancel()
            await self._clean_up()

    async def _obey(self, order: Order) -> None:
        if isinstance(order, Abandon):
            self.space.abandoned[order.worker] = order.serial
        elif isinstance(order, Proceed):
            if slot := self._slots.get(order.serial):
                slot.monitor.from_driver.put(order.value)
        elif isinstance(order, Divide):
            if slot := self._slots.get(order.serial):
                slot.monitor.ask_to_divide(order.pieces)
        elif isinstance(order, HandOver):
            monitor = self.space.monitor(order.serial)
            self._handovers[asyncio.create_task(self._hand_over(order, monitor))] = monitor
        elif isinstance(order, Cancel):
            with self._lock:
                if order.serial not in self._settled:
                    self._settled.add(order.serial)
                    if order.if_waiting:
                        self._returned.append(order.serial)
                        self._has_news.set()
                elif not order.if_waiting and (slot := self._slots.get(order.serial)):
                    slot.cancel()
                    if order.failure:
                        self._log_failure(slot, order.failure.partition("\n")[0])
        else:
            await asyncio.to_thread(self.space.store.drop, order.shuffle_id)

    async def _hand_over(self, order: HandOver, monitor: Monitor) -> None:
        call = partial(self.space.ask, order.recipient, monitor=monitor)
        try:
            arrived = await asyncio.to_thread(hand_over, self.space.store, set(order.outputs), call)
            news = HandedOver(order.worker, order.serial, arrived)
        except AttemptCancelled:
            return
        except Exception as error:
            news = HandedOver(order.worker, order.serial, error=str(error) or repr(error))
        await self._call("post", messages=[(DRIVER, pickle.dumps(news))])

    async def _keep_reporting(self) -> None:
        interval, quiet = report_seconds(1), min(5, self.space.settings.worker_timeout / 4)
        last_sent, pause = time.monotonic(), None
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(min(interval, quiet)):
                    await self._has_news.wait()
            was_paused, pause = bool(pause), self._pause()
            is_due = time.monotonic() > last_sent + quiet or bool(pause) != was_paused
            if not (self._has_news.is_set() or self._slots or is_due):
                continue
            self._has_news.clear()
            with self._lock:
                slots, outcomes, returned = dict(self._slots), self._outcomes, self._returned
                self._outcomes, self._returned = [], []
            vitals = {serial: slot.monitor.vitals() for serial, slot in slots.items()}
            last_sent, logs = time.monotonic(), self._logs.take()
            message = pickle.dumps(
                ReportMessage(self.space.worker, last_sent, vitals, outcomes, returned, pause, logs)
            )
            needed = bool(slots) or self.space.store.size > _MAX_SCALED_AWAY
            asked = await self._call(
                "report", worker=self.space.worker, message=message, needed=needed
            )
            interval = asked or interval
            await asyncio.sleep(_PAUSE_SECONDS * min(len(outcomes), _MAX_PAUSES))

    def _pause(self) -> Pause | None:
        worker, limit = self._worker, self.space.memory_limit
        if worker.status.name != "paused":
            return None
        used = psutil.Process().memory_info().rss
        reason = f"{worker.address} holds {format_size(used)} of its {format_size(limit)}"
        # Other work that ends, or that Dask spills to the disk, may yet make room.
        return Pause(reason, not worker.state.executing_count and worker.state.nbytes < limit / 20)

    async def _call(self, verb: str, **arguments: Any) -> Any:
        """None once it has failed for a whole lease. A pause of our own is one failure."""
        deadline = math.inf
        while time.monotonic() < deadline and self._worker.status.name not in ("closing", "closed"):
            try:
                async with asyncio.timeout(self.space.settings.lease):
                    return await rpc.call_scheduler(
                        self._worker, self.space.name, verb=verb, **arguments
                    )
            except (OSError, RuntimeError) as error:
                logger.debug("The scheduler is out of reach: %s", error)
                deadline = min(deadline, time.monotonic() + self.space.settings.lease)
                await asyncio.sleep(_RETRY_SECONDS)
        return None

    async def _clean_up(self) -> None:
        with self._lock:
            self.space.closed = True
            for slot in self._slots.values():
                slot.cancel()
        for monitor in self._handovers.values():
            monitor.cancel()
        deadline = time.monotonic() + _STOP_SECONDS
        while self._slots and time.monotonic() < deadline:
            await asyncio.sleep(_PAUSE_SECONDS)
        rpc.stop_serving(self._worker, self.space.name)
        rpc.stop_serving(self._worker, self.space.downloads.handler_name)
        self.importer.close()
        self._quarantine.close()
        self._logs.close()
        await asyncio.to_thread(self.space.clear)
        await self._call("leave", worker=self.space.worker)


def _failed(serial: int, details: str) -> Outcome:
    details = redact(details.rstrip())
    return Outcome(serial, Failure(details.rpartition("\n")[2], details))
