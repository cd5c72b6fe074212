"""The client's handle on the process that its own cluster's workers are forked from.

That process imports Dask once for all of them, while the client is still importing it too. So
this module must not import Dask. multiprocessing has a fork server as well, but only one, which
is the user's, and which keeps the environment that it was first started in.
"""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress

from mr_dask.core.sizes import MIB

# These count only if a process starts with them. Dask's own malloc setting gives every large buffer
# back to the system, to be faulted in again. Huge pages speed up a user's large sets and dicts.
# docs/clusters.md repeats them.
MALLOC_TUNING = {
    "MALLOC_TRIM_THRESHOLD_": str(32 * MIB),
    "MALLOC_MMAP_THRESHOLD_": str(4 * MIB),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}
# What a nanny will ask for, unless Dask's configuration says otherwise.
_NANNY_DEFAULTS = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")}
_NANNY_HASH_SEED = {"PYTHONHASHSEED": "6640"}

# Imports leave no garbage, and collecting during them only costs time.
_MAIN = """
import atexit, gc, sys
gc.disable()
last_at_exit = []
atexit.register(lambda: [call() for call in last_at_exit])
_, control, client, *sys.path[:] = sys.argv
from mr_dask.cluster.without_numpy import without_numpy
with without_numpy():
    from mr_dask.cluster.worker.forking import main
main(int(control), int(client), last_at_exit)
"""


class ForkServer:
    """It serves one cluster. Its workers end with it, and it ends with the client."""

    def __init__(self) -> None:
        self._server: _Server | None = None

    def start(self, variables: Mapping[str, str] | None = None) -> None:
        """Returns at once. A server that was started with other `variables` is replaced."""
        if variables is None:
            environment = {**MALLOC_TUNING, **_NANNY_DEFAULTS, **os.environ, **_NANNY_HASH_SEED}
        else:
            environment = {**os.environ, **variables}
        origin = environment, os.getcwd()
        if not (self._server and (self._server.has_forked or self._server.origin == origin)):
            self.close()
            self._server = _Server(*origin)

    def fork(self) -> socket.socket:
        """A line to a new process, which closes when that process ends."""
        assert self._server
        if self._server.process.poll() is not None:
            self._server = _Server(*self._server.origin)
        line, far_end = socket.socketpair()
        with far_end:
            socket.send_fds(self._server.control, [b"f"], [far_end.fileno()])
        self._server.has_forked = True
        return line

    def close(self) -> None:
        server, self._server = self._server, None
        if server:
            server.close()


class _Server:
    def __init__(self, environment: dict[str, str], folder: str) -> None:
        self.origin = environment, folder
        self.has_forked = False
        self.control, far_end = socket.socketpair()
        flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
        arguments = [far_end.fileno(), os.getpid(), *sys.path]
        # Ctrl-C reaches the whole process group, but is the driver's to handle. Workers inherit.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            self.process = subprocess.Popen(
                [sys.executable, *flags, "-c", _MAIN, *map(str, arguments)],
                env=environment,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                pass_fds=[far_end.fileno()],
            )
        finally:
            far_end.close()
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def close(self) -> None:
        if not self.has_forked:
            self.process.kill()
        with self.control, suppress(OSError):
            self.control.shutdown(socket.SHUT_RDWR)
        self.process.wait()
