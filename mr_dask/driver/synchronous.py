"""Runs each attempt in the calling thread, where a debugger can reach it."""

import os
import tempfile
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import dask.config
import psutil

from mr_dask.core.resources import enough_for_each
from mr_dask.driver.backend import Backend, Check, Dispatch
from mr_dask.driver.tracker.events import Drop, Event, Joined, Order, Report
from mr_dask.tasks.execution import Execution
from mr_dask.tasks.messages import PROGRAM
from mr_dask.tasks.monitor import Monitor
from mr_dask.tasks.shipping.pickling import SharedCode
from mr_dask.tasks.shipping.run_spec import RunSpec
from mr_dask.tasks.workspace import Workspace, memory_budget

_WORKER = "synchronous"


class _OwnWorkspace(Workspace):
    has_peers = False
    published: dict[str, Any]

    def download(self, name: str) -> Any:
        return self.published[name]

    def ask(self, worker: str, question: str, arguments: Any, monitor: Monitor) -> Any:
        raise ConnectionError("there is no other worker")

    def wait_for_driver(self, monitor: Monitor) -> None:
        """The driver is this very thread."""


class SynchronousBackend(Backend):
    """Nothing is pickled but the values that cross a shuffle."""

    def __init__(self) -> None:
        self._published: dict[str, Any] = {}
        self._workspace: _OwnWorkspace | None = None
        self._queue: deque[Dispatch] = deque()
        self._events: list[Event] = []
        self._execution: Execution | None = None

    def load(self, spec: RunSpec, code: SharedCode, poll: Check) -> None:
        self._run_id, self._settings, self._code = spec.run_id, spec.settings, code
        self.publish(PROGRAM, program := spec.open()[0])
        resources = enough_for_each(job.resources for job in program.jobs)
        self._events.append(Joined(_WORKER, 1, ("127.0.0.1", os.uname().nodename), resources))

    def parallelism(self) -> int:
        return 1

    def admit_workers(self, checks: Sequence[Check]) -> None:
        if self._workspace is None:
            parent = dask.config.get("temporary-directory", None)
            folder = Path(tempfile.mkdtemp(prefix="mr-dask-", dir=parent))
            budget = memory_budget(self._settings, psutil.virtual_memory().total, threads=1)
            self._workspace = _OwnWorkspace(self._run_id, self._settings, _WORKER, folder, budget)
            self._workspace.published, self._workspace.code = self._published, self._code

    def publish(self, name: str, value: Any) -> None:
        self._published[name] = value

    def send(self, dispatches: Sequence[Dispatch], orders: Sequence[Order], unplaced: int) -> None:
        self._queue.extend(dispatches)
        for order in orders:
            if isinstance(order, Drop) and self._workspace:
                self._workspace.store.drop(order.shuffle_id)

    def receive(self, timeout: float) -> list[Event]:
        events, self._events = self._events, []
        if not (self._queue and self._workspace):
            return [*events, Report(_WORKER)]
        assignment = self._queue.popleft().assignment
        monitor = self._workspace.monitor(assignment.serial)
        self._execution = execution = Execution(assignment, self._workspace, monitor)
        outcome = self._workspace.keep(assignment, execution.run())
        self.cause = execution.error or self.cause
        return [*events, Report(_WORKER, outcomes=[outcome])]

    def interrupt(self) -> None:
        if execution := self._execution:
            execution.monitor.cancel()

    def stop_tasks(self) -> None:
        if self._workspace:
            self._workspace.clear()
