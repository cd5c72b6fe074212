"""The jobs on a cluster, as any client sees them, whichever one submitted them."""

import pickle
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from mr_dask.cluster import rpc
from mr_dask.cluster.client.connect import connect, current_scheduler
from mr_dask.cluster.client.deployment import Deployment
from mr_dask.cluster.messages import JobStatus
from mr_dask.cluster.scheduler.detached import DetachedJob
from mr_dask.cluster.scheduler.listing import list_jobs
from mr_dask.cluster.worker.entry_points import software
from mr_dask.core.errors import ClusterError, UsageError
from mr_dask.core.history import Progress
from mr_dask.core.settings import load_settings
from mr_dask.core.showing import brief
from mr_dask.core.stopwatch import Stopwatch
from mr_dask.tasks.logs import logging_levels
from mr_dask.tasks.shipping.run_spec import RunSpec, job_id

_IDS_SHOWN = 20


class ClusterJobs:
    """A connection that it makes lasts until it is closed or collected."""

    def __init__(self, scheduler: Any) -> None:
        scheduler = current_scheduler() if scheduler is None else scheduler
        if scheduler is None or Deployment(scheduler).is_synchronous:
            raise UsageError(
                "This needs a cluster that outlives the client, and none was named.\n"
                "Start one with `dask scheduler` and `dask worker`, and give its address."
            )
        self._patience = load_settings().lease
        closing = ExitStack()
        self._client = closing.enter_context(connect(scheduler))
        self.close = weakref.finalize(self, closing.close)

    def statuses(self) -> dict[str, JobStatus]:
        """By the name of each job's handler, oldest first."""
        try:
            theirs, pickled = self._ask(lambda: self._client.run_on_scheduler(list_jobs))
        except (ImportError, AttributeError) as error:
            theirs = f"no mr_dask, or an earlier one ({error})"
        if theirs != software():
            raise ClusterError(
                f"The scheduler has {theirs}, and the client has {software()}.\n"
                "Install the same on both."
            )
        return dict(sorted(pickle.loads(pickled).items(), key=lambda item: item[1].submitted))

    def find(self, wanted: str) -> tuple[str, JobStatus]:
        statuses = self.statuses()
        for handler, status in statuses.items():
            if status.id == wanted:
                return handler, status
        known = [f"{status.id} ({status.name})" for status in reversed(statuses.values())]
        more = f" and {len(known) - _IDS_SHOWN:,} more" if len(known) > _IDS_SHOWN else ""
        raise UsageError(
            f"The scheduler knows no job {brief(wanted)}.\n"
            f"It knows {', '.join(known[:_IDS_SHOWN]) or 'none at all'}{more}."
        )

    def detach(self, spec: RunSpec) -> tuple[str, JobStatus]:
        if str(getattr(self._client.scheduler, "address", "")).startswith("inproc://"):
            raise UsageError(
                "A job cannot be detached on a cluster that lives inside this process.\n"
                "Start one with `dask scheduler` and `dask worker`, and give its address."
            )
        self.statuses()  # Checks the scheduler's version.
        status = JobStatus(job_id(spec.run_id), spec.name, Progress("starting"), detached=True)
        plugin = DetachedJob(status, pickle.dumps((spec, logging_levels())))
        self._ask(lambda: self._client.register_plugin(plugin))
        return plugin.name, status

    def call(self, handler: str, verb: str, **arguments: Any) -> Any:
        """None if the scheduler no longer has the job."""
        return self._ask(lambda: rpc.call_scheduler(self._client, handler, verb=verb, **arguments))

    def _ask(self, request: Callable[[], Any]) -> Any:
        waited = Stopwatch()

        def poll() -> None:
            if self._client.status != "running":
                raise ConnectionError("the client is closed")
            if waited.read() > self._patience:
                raise ConnectionError(f"no answer in {self._patience:g} s")

        try:
            poll()
            return rpc.ask(self._client, request, poll)
        except OSError as error:
            raise ClusterError(
                f"The request to the scheduler failed: {error}.\nA detached job goes on for as "
                "long as its scheduler does, and can be attached to again."
            ) from None
