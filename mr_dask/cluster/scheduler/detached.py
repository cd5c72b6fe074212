"""A detached job on the scheduler: its driver's process, and then its outcome and its log.

The driver runs the user's formats, which may block or crash, so it has a process of its own. That
reads its launch on stdin, answers with frames on stdout, and logs to stderr. When its stdin
closes it cancels the job, so the scheduler's death cancels it too.
"""

import asyncio
import copy
import os
import pickle
import signal
import sys
import time
from asyncio.subprocess import PIPE, Process
from contextlib import suppress
from dataclasses import replace
from typing import Any

from distributed import Scheduler, SchedulerPlugin

from mr_dask.cluster import rpc
from mr_dask.cluster.messages import FRAME_HEADER, MAX_KEPT_BYTES, JobStatus
from mr_dask.core.errors import ClusterError
from mr_dask.core.sizes import KIB, MIB

MAX_KEPT_JOBS = 100
_MAX_LOG_BYTES = MIB
_DRIVER_MODULE = "mr_dask.cluster.client.driver_process"
_EXIT_SECONDS = 5


class DetachedJob(SchedulerPlugin):
    def __init__(self, status: JobStatus, launch: bytes) -> None:
        self.name = rpc.job_name(status.id)
        self.status = status
        self._launch = launch
        self._outcome = b""
        self._log = bytearray()
        self._log_is_cut = False

    async def start(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self.status = replace(self.status, submitted=time.time())
        self._process: Process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-u", "-m", _DRIVER_MODULE),
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,
        )
        assert self._process.stdin
        self._orders = self._process.stdin
        self._orders.write(pickle.dumps((scheduler.address, _as_client(scheduler.security))))
        # It may hold credentials, so it is not kept.
        self._orders.write(vars(self).pop("_launch"))
        self._life = asyncio.create_task(self._live())
        rpc.serve(scheduler, self.name, self._handle)

    async def before_close(self) -> None:
        await self.on_cancel()

    async def _handle(self, verb: str, **arguments: Any) -> Any:
        return await getattr(self, f"on_{verb}")(**arguments)

    async def on_status(self, seconds: float = 0) -> bytes:
        """Once the job has ended, or after so many seconds."""
        await asyncio.wait([self._life], timeout=seconds)
        return pickle.dumps(self.status)

    async def on_cancel(self) -> None:
        self._orders.close()

    async def on_outcome(self) -> bytes:
        return self._outcome

    async def on_log(self) -> bytes:
        return b"(Earlier lines were not kept.)\n" * self._log_is_cut + self._log

    async def _live(self) -> None:
        process, logging = self._process, asyncio.create_task(self._keep_log())
        with suppress(asyncio.IncompleteReadError):
            await self._read_frames()
        self._orders.close()
        with suppress(OSError):  # With whatever the job's code has started.
            os.killpg(process.pid, signal.SIGKILL)
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(logging, process.wait()), _EXIT_SECONDS)
        if not self._outcome:
            self._note_death(process.returncode or 0)
        self.status = replace(self.status, ended=time.time())
        _forget_oldest(self._scheduler)

    async def _read_frames(self) -> None:
        frames = self._process.stdout
        assert frames
        while not self._outcome:
            is_last, size = FRAME_HEADER.unpack(await frames.readexactly(FRAME_HEADER.size))
            content = await frames.readexactly(size)
            if is_last:
                self._outcome = content
            else:
                self.status = replace(self.status, progress=pickle.loads(content))

    async def _keep_log(self) -> None:
        assert self._process.stderr
        while piece := await self._process.stderr.read(64 * KIB):
            self._log += piece
            if (excess := len(self._log) - _MAX_LOG_BYTES) > 0:
                del self._log[: max(excess, self._log.find(b"\n", excess) + 1)]
                self._log_is_cut = True

    def _note_death(self, code: int) -> None:
        status = self.status
        cause = f"exit status {code}" if code >= 0 else signal.Signals(-code).name
        error = ClusterError(
            f"The driver of the job {status.id} died with {cause}. The job was last seen "
            f"{status.progress.state}.\nSee `mr-dask logs {status.id}`, and whether the "
            "scheduler's machine has run out of memory."
        )
        self._outcome = pickle.dumps(error)
        self.status = replace(status, progress=replace(status.progress, state="failed"))


def _as_client(security: Any) -> Any:
    """`dask scheduler` is given a certificate for its own role only."""
    security = copy.copy(security)
    if not security.tls_client_cert:
        security.tls_client_cert = security.tls_scheduler_cert
        security.tls_client_key = security.tls_scheduler_key
    return security


def _forget_oldest(scheduler: Scheduler) -> None:
    jobs = [each for each in scheduler.plugins.values() if isinstance(each, DetachedJob)]
    ended = [job for job in jobs if job.status.ended]
    size = 0
    for newer, job in enumerate(sorted(ended, key=lambda job: -(job.status.ended or 0))):
        size += len(job._outcome) + len(job._log)
        if newer and (newer >= MAX_KEPT_JOBS or size > MAX_KEPT_BYTES):
            rpc.stop_serving(scheduler, job.name)
            scheduler.remove_plugin(job.name)
