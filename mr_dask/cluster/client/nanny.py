"""Dask's nanny, with a worker that is forked from our server and not spawned.

Dask has no hook for this. We rely on the nanny's `process`, and on what it asks of that object.
"""

import asyncio
import os
import pickle
import shutil
import socket
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import psutil
from distributed import Nanny, Status
from distributed.nanny import WorkerProcess

from mr_dask.cluster.client.fork_server import ForkServer
from mr_dask.cluster.worker.forking import WorkerSettings

# Dask's word for an exit status that it cannot learn.
_UNKNOWN_STATUS = 255


class ForkingNanny(Nanny):
    def __init__(self, *arguments: Any, fork_server: ForkServer, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._fork_server = fork_server
        fork_server.start(self.pre_spawn_env)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "process" and value is not None:
            value = ForkedWorker(value, self._fork_server)
        super().__setattr__(name, value)


class ForkedWorker:
    """Stands in for the WorkerProcess that `planned` would have been."""

    def __init__(self, planned: WorkerProcess, fork_server: ForkServer) -> None:
        self.process: psutil.Process | None = None
        self.worker_address: str | None = None
        self.worker_dir: str | None = None
        self._on_exit, self._fork_server = planned.on_exit, fork_server
        # Now, so that a replacement gets the settings that the first worker had.
        self._settings = pickle.dumps(
            WorkerSettings(planned.worker_kwargs, planned.env, planned.config, sys.path, sys.argv)
        )
        self._life: asyncio.Task[None] | None = None

    @property
    def pid(self) -> int | None:
        return self.process.pid if self.process else None

    def is_alive(self) -> bool:
        return self.process is not None

    async def start(self) -> Status:
        if not self._life or self._life.done():
            self._started: asyncio.Future[Status] = asyncio.Future()
            self._socket = self._fork_server.fork()
            self._life = asyncio.create_task(self._live())
        return await asyncio.shield(self._started)

    async def kill(self, timeout: float = 5, **_: Any) -> None:
        if not self._life or self._life.done():
            return
        life = self._life
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
        await asyncio.wait([life], timeout=timeout)
        if not life.done() and self.process:
            with suppress(psutil.Error):
                self.process.kill()
            await life

    async def _live(self) -> None:
        line = Connection(os.dup(self._socket.fileno()))
        with self._socket, line, suppress(Exception):
            self.process = psutil.Process(await _receive(line))
            line.send_bytes(self._settings)
            if isinstance(answer := await _receive(line), Exception):
                self._started.set_exception(answer)
            else:
                self.worker_address, self.worker_dir = answer
                self._started.set_result(Status.running)
            await _receive(line)  # Nothing more comes, so this raises when the process has ended.
        self.process = None
        if not self._started.done():
            self._started.set_result(Status.stopped)
        if self.worker_dir:
            shutil.rmtree(self.worker_dir, ignore_errors=True)
        self._on_exit(_UNKNOWN_STATUS)


async def _receive(line: Connection) -> Any:
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(line.fileno(), readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(line.fileno())
    return line.recv()
