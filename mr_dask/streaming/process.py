"""A child process with its three pipes, served by one thread that never blocks on any of them."""

import errno
import fcntl
import os
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TypeAlias, cast

from mr_dask.core.attempt import current_attempt
from mr_dask.core.sizes import KIB, MIB

Child: TypeAlias = subprocess.Popen[bytes]

_CAN_WIDEN = hasattr(fcntl, "F_SETPIPE_SZ")
_PIPE_BYTES = MIB
_POLL_SECONDS = 0.1
# A command writes a few kilobytes at a time. Waking for each write would cost more than it does.
_TRICKLE_BYTES = 64 * KIB
_NAP_SECONDS = 0.002
# Leads the command's process group, and ends the group if this process is killed outright.
_GUARD = ["/bin/sh", "-c", "read line; kill -s KILL 0"]


@contextmanager
def started(words: Sequence[str], folder: Path, environment: Mapping[str, str]) -> Iterator[Child]:
    """The running command. On the way out it is killed, with every process that it started."""
    pipe, null = subprocess.PIPE, subprocess.DEVNULL
    with subprocess.Popen(_GUARD, stdin=pipe, stdout=null, stderr=null, process_group=0) as guard:

        def start(words: Sequence[str]) -> Child:
            return subprocess.Popen(
                words,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                bufsize=0,
                cwd=folder,
                env=environment,
                process_group=guard.pid,
            )

        try:
            child = start(words)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
            child = start(["/bin/sh", *words])  # As Java does for a script with no #! line.
        with child:
            try:
                yield child
            finally:
                child.kill()  # It may have left the group.
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(guard.pid, signal.SIGKILL)


def exchange(
    child: Child, blocks: Iterable[bytes], on_stderr: Callable[[bytes], None]
) -> Generator[bytes, None, None]:
    """Write `blocks` to the child and yield what it writes, until it has exited."""
    attempt = current_attempt()
    stdin, stdout, stderr = cast(list[IO[bytes]], [child.stdin, child.stdout, child.stderr])
    unsent = _Unsent(blocks)
    with selectors.DefaultSelector() as selector:
        for pipe in (stdin, stdout, stderr):
            _prepare(pipe)
            selector.register(
                pipe, selectors.EVENT_WRITE if pipe is stdin else selectors.EVENT_READ
            )
        while selector.get_map():
            attempt.stop_if_cancelled()
            moved = 0
            for ready, _ in selector.select(_POLL_SECONDS):
                attempt.signs_of_life += 1
                if ready.fileobj is stdin:
                    count = unsent.write_to(ready.fd)
                else:
                    count = len(data := os.read(ready.fd, _PIPE_BYTES))
                    if ready.fileobj is stderr:
                        on_stderr(data)
                    elif data:
                        yield data
                if count:
                    moved += count
                else:
                    selector.unregister(ready.fileobj)
                    cast(IO[bytes], ready.fileobj).close()
            if 0 < moved < _TRICKLE_BYTES and _CAN_WIDEN:
                time.sleep(_NAP_SECONDS)
    while child.returncode is None:
        attempt.stop_if_cancelled()
        with suppress(subprocess.TimeoutExpired):
            child.wait(_POLL_SECONDS)


def _prepare(pipe: IO[bytes]) -> None:
    os.set_blocking(pipe.fileno(), False)
    if _CAN_WIDEN:
        with suppress(PermissionError):  # Each user has an allowance of pipe memory.
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


class _Unsent:
    def __init__(self, blocks: Iterable[bytes]) -> None:
        self._blocks = filter(None, blocks)
        self._rest = memoryview(b"")

    def write_to(self, descriptor: int) -> int:
        """The bytes written: 0 once there are no more, or once the child takes no more."""
        if not self._rest:
            self._rest = memoryview(next(self._blocks, b""))
        try:
            count = os.write(descriptor, self._rest)
        except BrokenPipeError:
            return 0
        self._rest = self._rest[count:]
        return count
