"""The LocalCluster that a job gets when it is given none."""

import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec
from multiprocessing import resource_tracker

import dask.config
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster

from mr_dask.core.sizes import MIB
from mr_dask.protocol.planning.splitting import parse_count

# Dask's samplers interrupt a busy worker hundreds of times a second, and its malloc setting gives
# every large buffer back to the system, to be faulted in again. Huge pages speed up a user's large
# sets and dicts. docs/clusters.md repeats these.
_TUNING = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 32 * MIB,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 4 * MIB,
    "distributed.nanny.pre-spawn-environ.GLIBC_TUNABLES": os.environ.get(
        "GLIBC_TUNABLES", "glibc.malloc.hugetlb=1"
    ),
}


@contextmanager
def local_cluster(
    workers: int | None = None, memory_limit: str | int = "auto", *, dashboard: bool = False
) -> Iterator[Client]:
    """One process of one thread for each core, all on the loopback address.

    The dashboard takes longer to start than a small job takes to run, so it must be asked for.
    """
    count = CPU_COUNT if workers is None else parse_count(workers, "workers")
    with ExitStack() as stack:
        stack.enter_context(_main_not_imported_again())
        with dask.config.set(_TUNING), _ctrl_c_blocked():
            stack.enter_context(_environment_kept())
            cluster = LocalCluster(
                n_workers=count,
                threads_per_worker=1,
                memory_limit=memory_limit,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": dashboard},
                silence_logs=logging.CRITICAL,
            )
            stack.enter_context(cluster)
        yield stack.enter_context(Client(cluster, set_as_default=False))


@contextmanager
def _main_not_imported_again() -> Iterator[None]:
    """The job travels by value, so a script needs no `if __name__ == "__main__"` guard.

    multiprocessing does not run a main module again in its children if it goes by this name.
    """
    main = sys.modules["__main__"]
    spec, ours = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    main.__spec__ = ours
    try:
        yield
    finally:
        if main.__spec__ is ours:
            main.__spec__ = spec


@contextmanager
def _environment_kept() -> Iterator[None]:
    """Nannies set the variables that are meant for their workers in this process too."""
    names = [*dask.config.get("distributed.nanny.pre-spawn-environ"), "PYTHONHASHSEED"]
    before = {name: os.environ.get(name) for name in names}
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _ctrl_c_blocked() -> Iterator[None]:
    """Ctrl-C reaches the whole process group, but is the driver's to handle. Workers inherit."""
    resource_tracker.ensure_running()  # Starting it later would unblock the signal.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
