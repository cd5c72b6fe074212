"""What a run's processes send each other, beside the tracker's events and orders."""

import struct
from dataclasses import dataclass
from typing import TypeAlias

from mr_dask.core.history import Progress
from mr_dask.core.resources import Resources
from mr_dask.core.sizes import MIB
from mr_dask.driver.tracker.state import Pause
from mr_dask.tasks.logs import LogBatch
from mr_dask.tasks.messages import Vitals

# The readers of messages, beside each worker's address.
DRIVER = "driver"
EVERYONE = "everyone"
# The name under which the RunSpec is published.
RUN_SPEC = "spec"
# From a detached job's driver: whether the outcome follows, or else a Progress; and its size.
FRAME_HEADER = struct.Struct("=?Q")
# For the outcomes and logs of all the detached jobs that have ended.
MAX_KEPT_BYTES = 512 * MIB

# A worker's threads, host name and resources.
Capacity: TypeAlias = tuple[int, str, Resources]


@dataclass(frozen=True)
class JobStatus:
    """All that a scheduler lists of a job. The times are by its clock."""

    id: str
    name: str
    progress: Progress
    detached: bool = False
    submitted: float = 0
    ended: float | None = None


@dataclass(frozen=True)
class Appeared:
    worker: str


@dataclass(frozen=True)
class JoinAnswer:
    """What entry_points.join returned."""

    worker: str
    answer: Capacity | str | None


@dataclass(frozen=True)
class ReportMessage:
    """A Report on its way. Its outcomes are pickled, and `clock` is the worker's as it left."""

    worker: str
    clock: float
    vitals: dict[int, Vitals]
    outcomes: list[bytes]
    returned: list[int]
    pause: Pause | None
    logs: LogBatch
