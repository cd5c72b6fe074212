"""How much memory some code takes, in a process of its own."""

import subprocess
import sys
import textwrap

import pytest

_MEASURE = """
import dask
from mr_dask import *
from mr_dask.formats import *

def peak():
    [kibibytes] = [line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line]
    return int(kibibytes) // 1024

dask.config.set({{"mr-dask.task-memory": "8MiB"}})
Job(IterableInputFormat([(0, 0)])).run("synchronous")
{prepare}
before = peak()
{measured}
print(peak() - before)
"""


def mebibytes_taken(measured, prepare="", cwd=None):
    """By how much `measured` raises the peak, with a task-memory of 8 MiB."""
    if sys.platform != "linux":
        pytest.skip("reads /proc")
    script = _MEASURE.format(prepare=textwrap.dedent(prepare), measured=textwrap.dedent(measured))
    return int(subprocess.check_output([sys.executable, "-c", script], cwd=cwd))
