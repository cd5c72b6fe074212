"""Jobs that another process drives: detaching one, and attaching to one."""

from __future__ import annotations

import math
import pickle
import time
from typing import TYPE_CHECKING, Any

from mr_dask.core.errors import ClusterError, UsageError
from mr_dask.core.history import Progress
from mr_dask.result import JobResult
from mr_dask.running import RunningJob, check_may_run, submitted_here

if TYPE_CHECKING:
    from mr_dask.cluster.client.jobs import ClusterJobs
    from mr_dask.cluster.messages import JobStatus
    from mr_dask.tasks.program import Program

_POLL_SECONDS = 2


class RemoteJob(RunningJob):
    """It goes on when Python exits."""

    def __init__(self, cluster: ClusterJobs, handler: str, status: JobStatus) -> None:
        self._cluster, self._handler, self._status = cluster, handler, status
        self._fetched: JobResult | BaseException | None = None
        self._id = status.id

    @property
    def progress(self) -> Progress:
        return self._refresh().progress

    def cancel(self) -> None:
        if not self._status.ended:
            self._cluster.call(self._handler, "cancel")

    def wait_for_completion(self, timeout: float | None = None) -> JobResult:
        from mr_dask.cluster.client.outcomes import unpack_outcome

        self._require_detached("result goes")
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while not self._refresh(min(deadline - time.monotonic(), _POLL_SECONDS)).ended:
            if time.monotonic() >= deadline:
                state = self._status.progress.state
                raise TimeoutError(f"The job is still {state} after {timeout:g} s.")
        if self._fetched is None:
            self._fetched = unpack_outcome(self._call("outcome"))
            self._cluster.close()
        if isinstance(self._fetched, BaseException):
            raise self._fetched
        return self._fetched

    def __repr__(self) -> str:
        return f"<RunningJob {self.id}: last seen {self._status.progress.state}>"

    def _log(self) -> bytes:
        self._require_detached("logs go")
        return bytes(self._call("log"))

    def _refresh(self, seconds: float = 0) -> JobStatus:
        """Waits up to so long for the job to end."""
        if not self._status.ended:
            self._status = pickle.loads(self._call("status", seconds=max(seconds, 0)))
        return self._status

    def _call(self, verb: str, **arguments: Any) -> Any:
        if (answer := self._cluster.call(self._handler, verb, **arguments)) is None:
            raise ClusterError(
                f"The job {self.id} has left the cluster.\n"
                "Of the jobs that have ended, the scheduler keeps only the latest detached ones."
            )
        return answer

    def _require_detached(self, what: str) -> None:
        if not self._status.detached:
            raise UsageError(
                f"The job {self.id} is not detached, so its {what} to the client that runs it.\n"
                "From elsewhere you can see its progress, and cancel it."
            )


def attach(id: str, scheduler: Any = None) -> RunningJob:
    """The job with this id, on a cluster that is named as for `Job.run`.

    Raises:
        UsageError: The scheduler knows no such job. The message lists those that it knows.
    """
    return submitted_here.get(id) or find_job(id, scheduler)


def find_job(id: str, scheduler: Any) -> RemoteJob:
    from mr_dask.cluster.client.jobs import ClusterJobs

    cluster = ClusterJobs(scheduler)
    try:
        return RemoteJob(cluster, *cluster.find(id))
    except BaseException:
        cluster.close()
        raise


def submit_detached(program: Program, scheduler: Any) -> RemoteJob:
    from mr_dask.cluster.client.jobs import ClusterJobs
    from mr_dask.tasks.shipping.run_spec import packed_run_spec

    check_may_run()
    spec = packed_run_spec(program)
    cluster = ClusterJobs(scheduler)
    return RemoteJob(cluster, *cluster.detach(spec))
