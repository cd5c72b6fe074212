"""Starting a run, and waiting for it."""

from __future__ import annotations

import atexit
import threading
import uuid
from contextlib import suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from mr_dask.cluster.client.deployment import Deployment
from mr_dask.cluster.without_numpy import without_numpy
from mr_dask.core.errors import MapReduceError, UsageError
from mr_dask.core.history import Progress
from mr_dask.core.loading import collector_paused
from mr_dask.core.settings import load_settings
from mr_dask.result import JobResult
from mr_dask.views.following import following

if TYPE_CHECKING:
    from mr_dask.driver.driver import Driver
    from mr_dask.tasks.program import Program

# Why no run may start, while the command is loading a job's file.
refusal: ContextVar[str] = ContextVar("refusal", default="")
# The jobs that this process drives, by id.
submitted_here: WeakValueDictionary[str, RunningJob] = WeakValueDictionary()


class RunningJob:
    """A submitted job. Unless it is detached, it is cancelled when Python exits."""

    def __init__(
        self, program: Program, deployment: Deployment, caller_waits: bool = False
    ) -> None:
        check_may_run()
        self._ended = threading.Event()
        self._outcome: JobResult | BaseException
        self._last_progress = Progress("failed")
        self._driver: Driver | None = None
        try:
            self._driver = driver = _make_driver(program, deployment, caller_waits)
        except MapReduceError as error:  # Like the job's other errors, it is for whoever waits.
            self._outcome, self._id = error, uuid.uuid4().hex
            self._ended.set()
            return
        # The driver may have only copies, and Dask drops a persisted collection with its original.
        self._id, self._formats = driver.job_id, program.formats
        submitted_here[self._id] = self
        atexit.register(self._stop)
        threading.Thread(
            target=self._run, args=[driver], name="mr-dask driver", daemon=True
        ).start()

    @property
    def id(self) -> str:
        """For `mr_dask.attach`, and the commands `wait`, `logs` and `cancel`."""
        return self._id

    @property
    def progress(self) -> Progress:
        driver = self._driver
        return driver.progress if driver else self._last_progress

    def cancel(self) -> None:
        """Stop the job, unless it is already committing. `wait_for_completion` sees it end."""
        if driver := self._driver:
            driver.cancel()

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

    def _run(self, driver: Driver) -> None:
        try:
            self._outcome = driver.run()
        except BaseException as error:
            self._outcome = error
        # A caller may keep this object for long, and the driver holds the whole job.
        self._last_progress, self._driver, self._formats = driver.progress, None, []
        atexit.unregister(self._stop)
        self._ended.set()

    def _stop(self) -> None:
        self.cancel()
        with suppress(KeyboardInterrupt):  # A second Ctrl-C does not wait for the clean-up.
            self._ended.wait()


def run_to_end(
    program: Program, deployment: Deployment, progress: bool | None = False
) -> JobResult:
    if deployment.is_synchronous:
        check_may_run()
        driver = _make_driver(program, deployment, caller_waits=True)
        with following(lambda: driver.progress, progress):
            return driver.run()
    # On its own thread, the driver cannot be interrupted halfway through a clean-up or commit.
    running = RunningJob(program, deployment, caller_waits=True)
    try:
        with following(lambda: running.progress, progress):
            return running.wait_for_completion()
    except KeyboardInterrupt:
        running._stop()
        raise


def _make_driver(program: Program, deployment: Deployment, caller_waits: bool) -> Driver:
    """On the caller's thread, so that the job and the settings are those of this moment."""
    with collector_paused():
        from mr_dask.driver.driver import Driver
        from mr_dask.tasks.shipping.run_spec import own_run_spec, packed_run_spec

    if deployment.is_synchronous:
        from mr_dask.driver.synchronous import SynchronousBackend

        return Driver(own_run_spec(program), SynchronousBackend())
    with collector_paused(), without_numpy():
        from mr_dask.cluster.client.backend import DaskBackend

    spec = packed_run_spec(program)
    return Driver(spec if caller_waits else spec.apart_from_caller(), DaskBackend(deployment))


def check_may_run() -> None:
    if reason := refusal.get():
        raise UsageError(reason)
    with collector_paused():  # The first call imports Dask.
        load_settings()
