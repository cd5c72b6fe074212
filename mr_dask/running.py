"""Starting a run, and waiting for it."""

from __future__ import annotations

import atexit
import threading
import uuid
from contextlib import suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING

from mr_dask.cluster.client.deployment import Deployment
from mr_dask.core.errors import UsageError
from mr_dask.core.history import Progress
from mr_dask.core.settings import load_settings
from mr_dask.result import JobResult
from mr_dask.tasks.program import Program

if TYPE_CHECKING:
    from mr_dask.driver.driver import Driver

# Why no run may start, while the command is loading a job's file.
refusal: ContextVar[str] = ContextVar("refusal", default="")


class RunningJob:
    """A submitted job. If it is still running when Python exits, it is cancelled."""

    def __init__(self, program: Program, deployment: Deployment) -> None:
        self._driver = _make_driver(program, deployment)
        self._ended = threading.Event()
        self._outcome: JobResult | BaseException
        atexit.register(self._stop)
        threading.Thread(target=self._run, name="mr-dask driver", daemon=True).start()

    @property
    def progress(self) -> Progress:
        return self._driver.progress

    def cancel(self) -> None:
        """Stop the job, unless it is already committing. `wait_for_completion` sees it end."""
        self._driver.cancel()

    def wait_for_completion(self, timeout: float | None = None) -> JobResult:
        """The result, or the job's error. After a TimeoutError the job is still running."""
        if not self._ended.wait(timeout):
            raise TimeoutError(f"The job is still {self.progress.state} after {timeout:g} s.")
        if isinstance(self._outcome, BaseException):
            raise self._outcome
        return self._outcome

    def __repr__(self) -> str:
        return f"<RunningJob: {self.progress.state}>"

    def _repr_html_(self) -> str:
        from mr_dask.views.progress import progress_html

        return progress_html(self.progress)

    def _run(self) -> None:
        try:
            self._outcome = self._driver.run()
        except BaseException as error:
            self._outcome = error
        atexit.unregister(self._stop)
        self._ended.set()

    def _stop(self) -> None:
        self.cancel()
        with suppress(KeyboardInterrupt):  # A second Ctrl-C does not wait for the clean-up.
            self._ended.wait()


def run_to_end(program: Program, deployment: Deployment) -> JobResult:
    if deployment.is_synchronous:
        return _make_driver(program, deployment).run()
    # On its own thread, the driver cannot be interrupted halfway through a clean-up or commit.
    running = RunningJob(program, deployment)
    try:
        return running.wait_for_completion()
    except KeyboardInterrupt:
        running._stop()
        raise


def _make_driver(program: Program, deployment: Deployment) -> Driver:
    if reason := refusal.get():
        raise UsageError(reason)

    from mr_dask.driver.driver import Driver

    run_id, settings = uuid.uuid4().hex, load_settings()
    if deployment.is_synchronous:
        from mr_dask.driver.synchronous import SynchronousBackend

        return Driver(program, run_id, settings, SynchronousBackend(run_id, settings))
    from mr_dask.cluster.client.backend import DaskBackend

    return Driver(program, run_id, settings, DaskBackend(run_id, settings, deployment))
