"""What a run's processes send each other, beside the tracker's events and orders."""

from dataclasses import dataclass

from mr_dask.driver.tracker.state import Pause
from mr_dask.tasks.messages import Vitals

# The readers of messages, beside each worker's address.
DRIVER = "driver"
EVERYONE = "everyone"
# The name under which the RunSpec is published.
RUN_SPEC = "spec"


@dataclass(frozen=True)
class Appeared:
    worker: str


@dataclass(frozen=True)
class JoinAnswer:
    """What entry_points.join returned."""

    worker: str
    answer: tuple[int, str] | str | None


@dataclass(frozen=True)
class ReportMessage:
    """A Report on its way. Its outcomes are pickled, and `clock` is the worker's as it left."""

    worker: str
    clock: float
    vitals: dict[int, Vitals]
    outcomes: list[bytes]
    returned: list[int]
    pause: Pause | None
