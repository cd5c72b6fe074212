"""How figures read, on the terminal and in the docs."""

import functools
import platform
import re
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

from mr_dask.core.sizes import GIB


def spread(seconds: Sequence[float]) -> str:
    """Such as "4.21 s (4.1 to 4.4, 3 runs)": the median, then the extremes."""
    extremes = f"{min(seconds):.3g} to {max(seconds):.3g}, {len(seconds)} runs"
    return f"{statistics.median(seconds):.3g} s ({extremes if len(seconds) > 1 else '1 run'})"


def outcome(target: Mapping[str, Any]) -> str:
    value = target["value"]
    return f"{value:.{3 if abs(value) < 1000 else 6}g} {target['unit']}"


def verdict(target: Mapping[str, Any]) -> str:
    return "met" if target["met"] else "missed"


@functools.cache
def machine() -> str:
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    return (
        f"{model[1] if model else platform.machine()}, {psutil.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / GIB:.0f} GiB, Python {platform.python_version()}"
    )
