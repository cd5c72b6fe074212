"""Runs attempts in a child process, when they may be what killed a worker.

An innocent attempt just finishes there. A guilty one kills only the child, and is charged for it.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

from mr_dask.cluster.worker.log_capture import LogCapture
from mr_dask.core.sizes import format_size
from mr_dask.tasks.execution import Execution
from mr_dask.tasks.messages import Failure, Outcome, Vitals
from mr_dask.tasks.monitor import Monitor
from mr_dask.tasks.shipping.importing import Importer
from mr_dask.tasks.workspace import Workspace

if TYPE_CHECKING:
    from mr_dask.cluster.worker.workspace import WorkerWorkspace

_POLL_SECONDS = 0.05


class Quarantine:
    """The worker's side. A child that survives is kept for the next suspect."""

    def __init__(self, space: "WorkerWorkspace", spec: bytes, logs: LogCapture) -> None:
        self._space, self._spec, self._logs = space, spec, logs
        self._idle: list[_Child] = []

    def run(self, assignment: bytes, monitor: Monitor, alone: bool) -> Outcome:
        """An attempt that runs `alone` has a child that no other has used, or will."""
        space, start = self._space, time.monotonic()
        try:
            child = _Child() if alone else self._idle.pop()
        except IndexError:
            child = _Child()
        try:
            if not child.is_ready:
                child.is_ready = True
                child.pipe.send((space.run_id, space.folder, space.memory_budget, self._spec))
            child.pipe.send(assignment)
            outcome = self._attend(child, monitor)
        except (EOFError, ConnectionError, MemoryError) as error:
            cause = str(error) if isinstance(error, MemoryError) else child.cause_of_death()
            child.end()
            return Outcome(monitor.attempt.serial, _crash(cause), start, time.monotonic())
        except BaseException:
            child.end()
            raise
        if alone:
            child.end()
        else:
            self._idle.append(child)
        return outcome

    def close(self) -> None:
        while self._idle:
            self._idle.pop().end()

    def _attend(self, child: "_Child", monitor: Monitor) -> Outcome:
        while True:
            monitor.attempt.stop_if_cancelled()
            if child.memory() > self._space.memory_limit:
                limit = format_size(self._space.memory_limit)
                raise MemoryError(f"it needed more than the worker's {limit} of memory")
            if not child.pipe.poll(_POLL_SECONDS):
                continue
            verb, content = child.pipe.recv()
            if verb == "done":
                outcome: Outcome = self._space.code.loads(content)
                return outcome
            child.pipe.send(self._answer(verb, content, monitor))

    def _answer(self, verb: str, content: Any, monitor: Monitor) -> Any:
        if verb == "logs":
            return self._logs.add_batch(content)
        if isinstance(content, Vitals):
            monitor.relayed = content
            return self._space.wait_for_driver(monitor) if verb == "wait" else None
        try:
            if verb == "download":
                return self._space.download_bytes(content)
            worker, question, arguments = content
            return self._space.ask(worker, question, arguments, monitor)
        except OSError as error:
            return error


def _crash(cause: str) -> Failure:
    summary = f"The task kills the process that runs it: {cause}."
    remedy = "Look in its input for a record that crashes a library or uses up the memory."
    return Failure(summary, f"{summary}\n{remedy}", crashed=True)


class _Child:
    def __init__(self) -> None:
        self.is_ready = False
        self.pipe, far_end = Pipe()
        with far_end:
            self._process = subprocess.Popen(
                [sys.executable, "-m", __name__, str(far_end.fileno())],
                pass_fds=[far_end.fileno()],
                stdin=subprocess.DEVNULL,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            )

    def memory(self) -> int:
        try:
            return int(psutil.Process(self._process.pid).memory_info().rss)
        except psutil.Error:
            return 0

    def cause_of_death(self) -> str:
        status = self._process.wait()
        return f"exit status {status}" if status >= 0 else signal.Signals(-status).name

    def end(self) -> None:
        self._process.kill()
        self._process.wait()
        self.pipe.close()


class _ChildSpace(Workspace):
    """The child's side. It reaches the driver and the workers through its parent."""

    pipe: Connection
    logs: LogCapture
    monitor_in_use: Monitor | None = None
    lock = threading.Lock()
    logs_lock = threading.Lock()

    def download(self, name: str) -> Any:
        return self.code.loads(self.call("download", name))

    def ask(self, worker: str, question: str, arguments: Any, monitor: Monitor) -> Any:
        return self.call("ask", (worker, question, arguments))

    def wait_for_driver(self, monitor: Monitor) -> Any:
        return self.call("wait", monitor.vitals())

    def call(self, verb: str, content: Any) -> Any:
        with self.lock:
            try:
                self.pipe.send((verb, content))
                answer = self.pipe.recv()
            except (EOFError, OSError):
                os._exit(0)  # The worker has gone, or has no more work.
        if isinstance(answer, OSError):
            raise answer
        return answer

    def keep_reporting(self) -> None:
        while True:
            time.sleep(2 * _POLL_SECONDS)
            if monitor := self.monitor_in_use:
                self.call("vitals", monitor.vitals())
                self.send_logs()

    def send_logs(self) -> None:
        with self.logs_lock:
            if (batch := self.logs.take()).lines or batch.dropped:
                self.call("logs", batch)


def _serve(pipe: Connection) -> None:
    run_id, folder, budget, pickled = pipe.recv()
    spec = pickle.loads(pickled)
    space = _ChildSpace(run_id, spec.settings, "quarantine", Path(folder), budget)
    space.logs = LogCapture(spec.logs)
    space.pipe, pickled = pipe, pipe.recv()
    threading.Thread(target=space.keep_reporting, daemon=True).start()
    with Importer.open(spec.bundle).in_effect(lambda: None):
        space.load_program(spec.packed_program)
        while True:
            assignment = space.code.loads(pickled)
            space.monitor_in_use = monitor = space.monitor(assignment.serial)
            with space.logs.of_task(space.name_of(assignment)):
                outcome = Execution(assignment, space, monitor).run()
            space.monitor_in_use = None
            space.send_logs()
            # The answer to this is the next assignment.
            pickled = space.call("done", space.code.dumps(outcome))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
