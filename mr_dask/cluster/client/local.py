"""The LocalCluster that a job gets when it is given none."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

import dask.config
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster
from distributed.versions import get_versions

from mr_dask.cluster.client.dashboard import offer_dashboard
from mr_dask.cluster.client.fork_server import MALLOC_TUNING, ForkServer
from mr_dask.cluster.client.nanny import ForkingNanny
from mr_dask.protocol.planning.splitting import parse_count

# Dask's samplers interrupt a busy worker hundreds of times a second. The manual repeats these.
_TUNING = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.gil.enabled": False,
    **{f"distributed.nanny.pre-spawn-environ.{name}": v for name, v in MALLOC_TUNING.items()},
}


@contextmanager
def local_cluster(
    workers: int | None = None,
    memory_limit: str | int = "auto",
    *,
    dashboard: bool = False,
    fork_server: ForkServer | None = None,
) -> Iterator[Client]:
    """One process of one thread for each core, all on the loopback address.

    A `fork_server` that the caller started earlier saves time. It is closed with the cluster.
    """
    with ExitStack() as stack:
        fork_server = stack.enter_context(closing(fork_server or ForkServer()))
        get_versions()  # Dask keeps the answer, which the first worker would have to wait for.
        with dask.config.set(_TUNING):
            cluster = LocalCluster(
                n_workers=CPU_COUNT if workers is None else parse_count(workers, "workers"),
                threads_per_worker=1,
                memory_limit=memory_limit,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
                worker_class=ForkingNanny,
                fork_server=fork_server,
            )
        stack.enter_context(cluster)
        if dashboard:
            offer_dashboard(cluster)
        yield stack.enter_context(Client(cluster, set_as_default=False))
