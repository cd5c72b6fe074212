"""What starting any server on loopback takes."""

import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

CACHE = Path.home() / ".cache" / "mr-dask"
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def free_port(host="127.0.0.1"):
    with socket.socket() as listener:
        listener.bind((host, 0))
        return listener.getsockname()[1]


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, **QUIET, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def fetch(url):
    """The body at a loopback URL, or None while nothing answers there."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(url, timeout=2) as reply:
            return reply.read()
    except OSError:
        return None


def wait_until_ready(name, is_ready, processes, seconds=120):
    deadline = time.monotonic() + seconds
    while not is_ready():
        if any(process.poll() is not None for process in processes):
            raise RuntimeError(f"{name} exited as it started")
        if time.monotonic() > deadline:
            raise TimeoutError(f"{name} did not start in {seconds} s")
        time.sleep(0.1)
