"""Dask's dashboard, loaded at its first visit: it takes longer to load than a small job to run."""

from typing import Any

from distributed import LocalCluster, Scheduler


def offer_dashboard(cluster: LocalCluster) -> None:
    """For a cluster that was started without one."""
    assert cluster.scheduler
    cluster.scheduler.http_application.add_application(_Unloaded(cluster.scheduler))
    cluster.scheduler_spec["options"]["dashboard"] = True


class _Unloaded:
    """The scheduler's web server asks this for the pages that it lacks."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler

    def find_handler(self, request: Any, **options: Any) -> Any:
        from distributed.dashboard.scheduler import connect

        site = self._scheduler.http_application
        site.applications.remove(self)
        connect(site, self._scheduler.http_server, self._scheduler, prefix="/")
        return site.find_handler(request, **options)
