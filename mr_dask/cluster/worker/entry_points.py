"""The two functions that Dask calls on a worker: one to join a run, and one for each attempt."""

import asyncio
import socket
import sys
from dataclasses import dataclass

from distributed import Worker, get_worker

from mr_dask.cluster import rpc
from mr_dask.cluster.messages import RUN_SPEC, Capacity
from mr_dask.cluster.worker.garbage import collect_if_grown
from mr_dask.cluster.worker.run import WorkerRun
from mr_dask.core import version
from mr_dask.core.attempt import AttemptCancelled
from mr_dask.core.errors import MapReduceError
from mr_dask.storage.location import redact

_SETTLING_SECONDS = 0.05


@dataclass(frozen=True)
class _Membership:
    run: WorkerRun
    serving: asyncio.Task[None]


# By worker and run, since one process can hold several workers.
_memberships: dict[tuple[str, str], _Membership] = {}


def software() -> str:
    """Pickled code runs only on the same minor version of Python."""
    return f"mr_dask {version.VERSION} on Python {sys.version_info.major}.{sys.version_info.minor}"


async def join(
    run_id: str, expected: str, checks: str, dask_worker: Worker
) -> Capacity | str | None:
    """What the worker has; or why it is unfit; or None if the run is over.

    It may be called again, with other checks. Its signature is the same in every release.
    """
    if software() != expected:
        return f"It has {software()}, and the client has {expected}.\nInstall the same on both."
    key = dask_worker.address, run_id
    if key not in _memberships:
        spec = await rpc.call_scheduler(
            dask_worker, rpc.run_name(run_id), verb="enrol", worker=key[0], name=RUN_SPEC
        )
        if spec is None:
            return None
        run = WorkerRun(dask_worker, spec)
        _memberships[key] = _Membership(run, serving := asyncio.create_task(run.serve()))
        serving.add_done_callback(lambda _: _leave(key))
    try:
        await asyncio.to_thread(_load_and_check, _memberships[key].run, checks)
    except AttemptCancelled:
        return None
    except MapReduceError as error:
        return str(error)
    except (Exception, SystemExit) as error:
        return redact(
            f"It cannot load the job: {type(error).__name__}: {error}.\n"
            "Install on the workers what the job imports. Only its own source files travel with it."
        )
    return dask_worker.state.nthreads, socket.gethostname(), dict(dask_worker.state.total_resources)


def _leave(key: tuple[str, str]) -> None:
    _memberships.pop(key, None)
    # Once the tasks of the event loop have let go of the run.
    asyncio.get_running_loop().call_later(_SETTLING_SECONDS, collect_if_grown)


def _load_and_check(run: WorkerRun, checks: str) -> None:
    with run.importer.in_effect(run.space.poll):
        run.space.load_program(run.spec.packed_program)
        for check in run.space.download(checks):
            check()


def attempt(run_id: str, serial: int, assignment: bytes, quarantined: bool) -> str:
    """The outcome goes to the driver by message. Dask gets one word of it, for its dashboard."""
    membership = _memberships.get((get_worker().address, run_id))
    return membership.run.attempt(serial, assignment, quarantined) if membership else "skipped"
