"""Running a program as a whole process, and watching its memory."""

import os
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

# Taken before any LocalCluster starts: one leaves OMP_NUM_THREADS=1 and more in os.environ.
_ENVIRONMENT = dict(os.environ)
_REPOSITORY = Path(__file__).parent.parent


@dataclass
class Peak:
    bytes: int = 0


@dataclass(frozen=True)
class Finished:
    seconds: float
    peak_bytes: int
    stdout: str


@contextmanager
def watching_memory(pids: Sequence[int]) -> Iterator[Peak]:
    """The most resident memory that these processes and their descendants hold together."""
    peak, stop = Peak(), threading.Event()

    def watch() -> None:
        while not stop.wait(0.1):
            peak.bytes = max(peak.bytes, sum(map(_resident_bytes, pids)))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peak
    finally:
        stop.set()
        watcher.join()


def _resident_bytes(pid: int) -> int:
    total = 0
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            total += process.memory_info().rss
    return total


def run_process(command: Sequence[object], scratch: Path) -> Finished:
    """Run `command` from the repository's folder, with its temporary files in `scratch`."""
    words = [str(word) for word in command]
    environment = _ENVIRONMENT | {"TMPDIR": str(scratch), "LC_ALL": "C", "PYTHONUTF8": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    began = time.perf_counter()
    with (
        subprocess.Popen(words, cwd=_REPOSITORY, env=environment, **pipes) as process,
        watching_memory([process.pid]) as peak,
    ):
        stdout, stderr = process.communicate()
        seconds = time.perf_counter() - began
    if process.returncode:
        raise ChildProcessError(f"{words} exited with {process.returncode}:\n{stderr[-4000:]}")
    return Finished(seconds, peak.bytes, stdout)
