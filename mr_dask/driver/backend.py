"""What the driver needs of whatever runs its attempts."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from mr_dask.core.history import Progress
from mr_dask.core.resources import Resources
from mr_dask.driver.tracker.events import Event, Order
from mr_dask.tasks.messages import Assignment
from mr_dask.tasks.shipping.pickling import SharedCode
from mr_dask.tasks.shipping.run_spec import RunSpec

Check: TypeAlias = Callable[[], None]


@dataclass(frozen=True)
class Dispatch:
    """An assignment for one worker. `label` names its kind of task in Dask's dashboard."""

    assignment: Assignment
    worker: str
    label: str
    quarantined: bool
    resources: Resources


class Backend(ABC):
    """Serves one run. The times in its events are on this process's monotonic clock.

    Attributes:
        startup_seconds: How long it took to start a cluster, which is not the job's time.
        cause: The latest exception of a task, if tasks run in this process.
    """

    dashboard_link: str | None = None
    startup_seconds: float = 0
    cause: BaseException | None = None

    @abstractmethod
    def load(self, spec: RunSpec, code: SharedCode, poll: Check) -> None:
        """First. `code` pickles what is sent. `poll` can end any wait, by raising."""

    @abstractmethod
    def parallelism(self) -> int:
        """How many tasks can run at once."""

    @abstractmethod
    def admit_workers(self, checks: Sequence[Check]) -> None:
        """From now on, use the workers that pass these. Raises if one that is here does not."""

    def require(self, needed: Resources) -> None:
        """Raises if there are workers, and none of them has these."""

    @abstractmethod
    def publish(self, name: str, value: Any) -> None:
        """Let every attempt read `value` through Workspace.shared."""

    @abstractmethod
    def send(self, dispatches: Sequence[Dispatch], orders: Sequence[Order], unplaced: int) -> None:
        """`unplaced` tasks are waiting for workers, which an adaptive cluster should know."""

    @abstractmethod
    def receive(self, timeout: float) -> list[Event]: ...

    def show(self, progress: Progress) -> None:
        """For whoever looks at the cluster."""

    def interrupt(self) -> None:
        """From another thread: make `receive` return soon, even if it is running a task."""

    @abstractmethod
    def stop_tasks(self) -> None:
        """Stop the run's attempts, and remove its files from the workers."""

    def close(self) -> None:
        """Last: let go of the cluster."""
