"""What goes into the tracker, and what comes out of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from mr_dask.driver.tracker.state import AttemptState
from mr_dask.tasks.messages import Outcome, Vitals


@dataclass(frozen=True)
class Joined:
    worker: str
    slots: int
    hosts: Sequence[str] = ()


@dataclass(frozen=True)
class Left:
    worker: str


@dataclass(frozen=True)
class Report:
    """A worker's news: its running attempts, those that ended, and those that it gave back."""

    worker: str
    vitals: Mapping[int, Vitals] = field(default_factory=dict)
    outcomes: Sequence[Outcome] = ()
    returned: Sequence[int] = ()


Event: TypeAlias = Joined | Left | Report


@dataclass(frozen=True)
class Launch:
    attempt: AttemptState


@dataclass(frozen=True)
class Cancel:
    """Stop an attempt; or, `if_waiting`, give it back unless it has begun."""

    worker: str
    serial: int
    if_waiting: bool = False


@dataclass(frozen=True)
class Drop:
    bin: str


@dataclass(frozen=True)
class Abandon:
    """No attempt up to this serial should wait any longer for this worker's map output."""

    worker: str
    serial: int


@dataclass(frozen=True)
class Won:
    attempt: AttemptState


Order: TypeAlias = Cancel | Drop | Abandon
Decision: TypeAlias = Launch | Won | Order
