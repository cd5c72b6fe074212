"""Holds one of Dask's threads for an attempt, and gives it back even if the attempt is stuck."""

import contextvars
import ctypes
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from functools import partial
from queue import SimpleQueue
from typing import Any

from distributed import Client, get_worker, secede
from distributed.worker import thread_state

from mr_dask.core.attempt import AttemptCancelled
from mr_dask.core.errors import UsageError
from mr_dask.tasks.messages import Outcome
from mr_dask.tasks.monitor import Monitor

_GRACE_SECONDS = 1


class Slot:
    """Python cannot stop a thread that is blocked, so the work gets one that can be left behind."""

    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor
        self.name = "a task"
        self._news: SimpleQueue[bool] = SimpleQueue()
        monitor.step_aside = partial(self._news.put, False)
        monitor.attempt.gather = self._gather
        self._outcome: Outcome | None = None

    def run(self, work: Callable[[], Outcome]) -> Outcome | None:
        """None if it was cancelled, or was ended by something that is no Exception."""
        context, dask_state = contextvars.copy_context(), dict(vars(thread_state))

        def target() -> None:
            vars(thread_state).update(dask_state)  # For users who call get_worker().
            try:
                self._outcome = context.run(work)
            except AttemptCancelled:
                pass
            finally:
                self._news.put(True)

        thread = threading.Thread(target=target, name="mr-dask attempt", daemon=True)
        thread.start()
        has_seceded = False
        while not self._news.get():  # True once it is over.
            if not has_seceded:
                has_seceded = True
                secede()
        if not self.monitor.attempt.cancelled:
            return self._outcome
        thread.join(_GRACE_SECONDS)
        if thread.is_alive() and thread.ident:
            # This does reach a loop in Python code that never yields a pair.
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(thread.ident), ctypes.py_object(AttemptCancelled)
            )
            thread.join(_GRACE_SECONDS)
        return None

    def cancel(self) -> None:
        self.monitor.cancel()
        self._news.put(True)

    def _gather(self, key: Any) -> Any:
        # Dask may have yet to compute it, on the very thread that this attempt holds.
        self.monitor.step_aside()
        worker = get_worker()
        with Client(
            worker.scheduler.address, security=worker.security, set_as_default=False
        ) as client:
            try:
                return client.gather(client.get({}, key, sync=False), direct=True)
            except CancelledError:
                raise UsageError(
                    f"The job's cluster does not hold {key!r}.\nRun the job on the cluster where "
                    "its collection was persisted, and keep that client open."
                ) from None
