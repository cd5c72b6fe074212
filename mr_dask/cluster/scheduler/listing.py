"""The jobs that a scheduler knows. Each is a plugin, so there is no register to keep in step."""

import pickle

from distributed import Scheduler

from mr_dask.cluster.scheduler.detached import DetachedJob
from mr_dask.cluster.scheduler.plugin import RunPlugin
from mr_dask.cluster.worker.entry_points import software


def list_jobs(dask_scheduler: Scheduler) -> tuple[str, bytes]:
    """The scheduler's software, and each job's status by the name of the handler that serves it.

    Its signature is the same in every release.
    """
    plugins = dask_scheduler.plugins.values()
    # A detached job has a run too, while its tasks are running.
    jobs = {p.status.id: p for kind in (RunPlugin, DetachedJob) for p in plugins if type(p) is kind}
    return software(), pickle.dumps({job.name: job.status for job in jobs.values()})
