"""A run's workspace on a Dask worker."""

import pickle
import queue
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from distributed import Worker
from distributed.comm import get_address_host
from distributed.worker import thread_state

from mr_dask.cluster import rpc
from mr_dask.cluster.worker.downloads import Downloads
from mr_dask.core.attempt import AttemptCancelled
from mr_dask.core.stopwatch import Stopwatch
from mr_dask.driver.tracker.state import SCHEDULER
from mr_dask.tasks.monitor import Monitor
from mr_dask.tasks.shipping.importing import Importer
from mr_dask.tasks.shipping.run_spec import RunSpec
from mr_dask.tasks.workspace import Workspace, memory_budget

_POLL_SECONDS = 0.1


class WorkerWorkspace(Workspace):
    def __init__(self, worker: Worker, spec: RunSpec, report_soon: Callable[[], None]) -> None:
        run_id, settings, self._report_soon = spec.run_id, spec.settings, report_soon
        self.name = rpc.run_name(run_id)
        self.memory_limit = worker.memory_manager.memory_limit or psutil.virtual_memory().total
        budget = memory_budget(settings, self.memory_limit, worker.state.nthreads)
        folder = Path(worker.local_directory, self.name).absolute()
        super().__init__(run_id, settings, worker.address, folder, budget)
        # For each worker that the driver has given up on, the last attempt that this concerns.
        self.abandoned: dict[str, int] = {}
        self.closed = False
        self.importer = Importer.open(spec.modules_needed_here)
        self.downloads = Downloads(worker, self.name)
        self._worker = worker

    def download(self, name: str) -> Any:
        return self.code.loads(self.download_bytes(name))

    def download_bytes(self, name: str) -> bytes:
        value = rpc.wait_for(rpc.start_on_loop(self._worker, self.downloads.get(name)), self.poll)
        if value is None:
            raise AttemptCancelled
        return value

    def wait_for_driver(self, monitor: Monitor) -> Any:
        rpc.release_resources(self._worker, thread_state.key)
        monitor.waits += 1
        self.report_soon()
        # The pieces that it waits for may need this worker's thread, or another job its modules.
        monitor.step_aside()
        with self.importer.lent(monitor.beat):
            while True:
                monitor.beat()
                with suppress(queue.Empty):
                    return monitor.from_driver.get(timeout=_POLL_SECONDS)

    def report_soon(self) -> None:
        self._report_soon()

    def poll(self) -> None:
        if self.closed:
            raise AttemptCancelled

    def is_near(self, worker: str) -> bool:
        return worker != SCHEDULER and bool(
            get_address_host(worker) == get_address_host(self.worker)
        )

    def ask(self, worker: str, question: str, arguments: Any, monitor: Monitor) -> Any:
        waited = Stopwatch()

        def poll() -> None:
            monitor.beat()
            if monitor.attempt.serial <= self.abandoned.get(worker, 0):
                raise FileNotFoundError("it has gone")
            if waited.read() > self.settings.worker_timeout:
                raise ConnectionError(f"no answer in {self.settings.worker_timeout:g} s")

        poll()
        request = pickle.dumps((question, arguments))
        if worker == SCHEDULER:
            call = rpc.call_scheduler(self._worker, self.name, verb="ask", request=request)
        else:
            call = rpc.call_worker(self._worker, worker, self.name, request=request)
        reply = rpc.wait_for(rpc.start_on_loop(self._worker, call), poll)
        answer = FileNotFoundError("it has left the run") if reply is None else pickle.loads(reply)
        if isinstance(answer, OSError):
            raise answer
        return answer
