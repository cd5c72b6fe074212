"""From whatever names a cluster to a Client of it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask.config
from dask.system import cpu_count
from distributed import Client as Client
from distributed.comm import get_address_host

from mr_dask.core.errors import ClusterError, UsageError
from mr_dask.core.showing import brief
from mr_dask.storage.location import redact


def current_scheduler() -> Client | str | None:
    """The current client, else the address in Dask's configuration, else None."""
    try:
        client: Client = Client.current()
    except ValueError:
        address: str | None = dask.config.get("scheduler-address", None)
        return address
    return client


@contextmanager
def connect(scheduler: Any) -> Iterator[Client]:
    """A Client that is given is left open, and one that is made here is closed."""
    if isinstance(scheduler, Client):
        if scheduler.status != "running" or scheduler.asynchronous:
            raise ClusterError(
                f"The client is {scheduler.status}, or is asynchronous.\n"
                "Give a running, blocking Client, or the scheduler's address."
            )
        yield scheduler
        return
    with _new_client(scheduler) as client:
        yield client


def _new_client(scheduler: Any) -> Client:
    if not (isinstance(scheduler, str | os.PathLike) or hasattr(scheduler, "scheduler_address")):
        raise _not_a_scheduler(scheduler)
    is_file = isinstance(scheduler, os.PathLike) or str(scheduler).endswith(".json")
    if isinstance(scheduler, str | os.PathLike) and (is_file or os.path.isfile(scheduler)):
        if not os.path.isfile(scheduler):
            raise ClusterError(
                f"{scheduler}: there is no such scheduler file.\nStart the scheduler first."
            )
        where = {"scheduler_file": os.fspath(scheduler)}
    elif isinstance(scheduler, str) and ":" not in scheduler:
        raise _not_a_scheduler(scheduler)
    else:
        where = {"address": scheduler}
    try:
        return Client(**where, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        cause = error.__cause__ or error
        raise ClusterError(
            redact(f"Cannot reach the scheduler at {scheduler}: {cause}.\n")
            + "Check the address, that it is running, and for tls:// Dask's TLS settings."
        ) from None


def _not_a_scheduler(given: Any) -> UsageError:
    return UsageError(
        f"The scheduler cannot be {brief(given)}.\nGive an address such as "
        'tcp://host:8786, a scheduler file, a Client, a cluster, or "synchronous".'
    )


def worker_hosts(client: Client) -> dict[str, tuple[str, int, int]]:
    """Each worker's host and threads, and the cores of its machine."""
    threads, cores = client.nthreads(), client.run(cpu_count, on_error="ignore")
    return {
        name: (get_address_host(name), threads[name], cores[name])
        for name in threads.keys() & cores
    }


def dashboard_link(client: Client) -> str | None:
    """Dask gives a link even for a cluster that was started without a dashboard."""
    options = (getattr(client.cluster, "scheduler_spec", None) or {}).get("options", {})
    return None if options.get("dashboard") is False else redact(client.dashboard_link)
