"""The fork server's process, and the life of a worker that is forked from it.

A worker and its nanny have a line. The worker sends its pid, gets its settings, and answers with
its address and folder, or with an error. When the line closes, whichever is left acts on that.
"""

import asyncio
import gc
import io
import os
import select
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

import dask.config
import psutil
from distributed import Worker
from distributed.versions import get_versions

from mr_dask.cluster.worker import entry_points  # noqa: F401  (so that no worker has to)

_POLL_SECONDS = 0.5


@dataclass(frozen=True)
class WorkerSettings:
    """What a worker takes over from the client, as a spawned process would."""

    options: dict[str, Any]
    environment: dict[str, str]
    config: dict[str, Any]
    path: list[str]
    argv: list[str]


def main(control: int, client: int, last_at_exit: list[Callable[[], None]]) -> None:
    get_versions()  # Dask keeps the answer, and every worker asks.
    last_at_exit.append(_spare_loaded_modules())
    # The collector would otherwise write to every page that the workers could share.
    gc.freeze()
    gc.enable()
    with socket.socket(fileno=control) as requests:
        line = _fork_on_request(requests, client)
    os.set_inheritable(line.fileno(), False)
    # This also keeps the line open until the interpreter has flushed the user's files.
    os.register_at_fork(after_in_child=line.close)
    try:
        line.send(os.getpid())
        settings: WorkerSettings = line.recv()
    except (EOFError, ConnectionError):  # The cluster is closing already.
        return
    sys.path[:], sys.argv[:] = settings.path, settings.argv
    os.environ.update(settings.environment)
    dask.config.set(settings.config)
    if numpy_random := sys.modules.get("numpy.random"):  # Python's own is seeded by the fork.
        numpy_random.seed()
    asyncio.run(_work(line, settings.options))


def _spare_loaded_modules() -> Callable[[], None]:
    """A call that hides them from Python's exit, which would take long to pull them apart.

    A worker exits in the ordinary way otherwise, so that the user's objects are finalized.
    """
    names = sys.modules.keys() - {"sys", "builtins", "__main__"}
    kept: list[object] = [*sys.modules.values()]
    kept.append(kept)  # Once frozen, a cycle is never freed.

    def hide() -> None:
        # A file that these modules keep alive, as through get_worker(), will never be closed.
        for each in gc.get_objects():
            if type(each) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
                with suppress(Exception):
                    each.flush()
        for name in names:
            sys.modules.pop(name, None)

    return hide


def _fork_on_request(requests: socket.socket, client: int) -> Connection:
    """Returns only in a new worker."""
    signal.signal(signal.SIGCHLD, _reap)
    # A process that the client has forked would keep the socket open after the client's death.
    while os.getppid() == client:
        if not select.select([requests], [], [], _POLL_SECONDS)[0]:
            continue
        if not (lines := socket.recv_fds(requests, 1, 1)[1]):
            break
        if not os.fork():
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return Connection(lines[0])
        os.close(lines[0])
    # A worker cannot be left to end itself, as a call that holds the GIL stops all its threads.
    if _reap():
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                process.kill()
        with suppress(ChildProcessError):
            while True:
                os.wait()
    os._exit(0)


def _reap(*_: object) -> bool:
    """Whether any worker is still running."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


async def _work(line: Connection, options: dict[str, Any]) -> None:
    try:
        worker = await Worker(**options)
    except Exception as error:
        line.send(error)
        return
    line.send((worker.address, worker.local_directory))

    def close_with_line() -> None:
        line.poll(None)
        worker.loop.add_callback(worker.close, nanny=False, reason="nanny-close")

    threading.Thread(target=close_with_line, name="mr-dask nanny watch", daemon=True).start()
    await worker.finished()
