"""What goes into the tracker, and what comes out of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from mr_dask.core.resources import Resources
from mr_dask.driver.tracker.state import AttemptState, Pause, TaskState
from mr_dask.tasks.messages import Outcome, Vitals
from mr_dask.tasks.shuffle.locations import MapLocations


@dataclass(frozen=True)
class Joined:
    worker: str
    slots: int
    hosts: Sequence[str] = ()
    resources: Resources = field(default_factory=dict)


@dataclass(frozen=True)
class Left:
    worker: str


@dataclass(frozen=True)
class Retiring:
    """Dask lets it go once it has been abandoned."""

    worker: str


@dataclass(frozen=True)
class Staying:
    """Dask has called its retirement off."""

    worker: str


@dataclass(frozen=True)
class HandedOver:
    """How a HandOver ended: which outputs arrived whole, or why none did."""

    worker: str
    serial: int
    outputs: Sequence[int] = field(default=(), repr=False)
    error: str | None = None


@dataclass(frozen=True)
class Report:
    """A worker's news: its running attempts, those that ended, and those that it gave back."""

    worker: str
    vitals: Mapping[int, Vitals] = field(default_factory=dict)
    outcomes: Sequence[Outcome] = ()
    returned: Sequence[int] = ()
    pause: Pause | None = None


@dataclass(frozen=True)
class Blackout:
    """No news could arrive lately, since the driver or the scheduler stood still."""


Event: TypeAlias = Joined | Left | Retiring | Staying | HandedOver | Report | Blackout


@dataclass(frozen=True)
class Launch:
    attempt: AttemptState


@dataclass(frozen=True)
class Cancel:
    """Stop an attempt; or, `if_waiting`, give it back unless it has begun.

    `failure` says why, if the driver counts it as failed.
    """

    worker: str
    serial: int
    if_waiting: bool = False
    failure: str | None = None


@dataclass(frozen=True)
class Drop:
    shuffle_id: str


@dataclass(frozen=True)
class Abandon:
    """No attempt up to this serial should wait any longer for this worker's map output."""

    worker: str
    serial: int


@dataclass(frozen=True)
class HandOver:
    """Copy these attempts' outputs. It has a serial, as an attempt has, so Abandon stops it too."""

    worker: str
    serial: int
    recipient: str
    outputs: Sequence[int] = field(repr=False)


@dataclass(frozen=True)
class Won:
    attempt: AttemptState


@dataclass(frozen=True)
class Resume:
    """The map output that this reducer began without is there now."""

    attempt: AttemptState


@dataclass(frozen=True)
class Proceed:
    """For an attempt that is waiting for the driver.

    Its value is where any later pieces' output is or, after a Resume, the locations' name.
    """

    worker: str
    serial: int
    value: Sequence[MapLocations] | str = ()


@dataclass(frozen=True)
class Divide:
    """Ask an attempt to give up so many pieces, if that pays. With 0, only how long it has left."""

    worker: str
    serial: int
    pieces: int


@dataclass(frozen=True)
class Rejoined:
    """These pieces are one task again, and all that they did is void."""

    pieces: Sequence[TaskState]


Order: TypeAlias = Cancel | Drop | Abandon | Proceed | Divide | HandOver
Decision: TypeAlias = Launch | Won | Rejoined | Resume | Order
