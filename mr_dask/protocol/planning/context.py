"""What a format is given to plan with."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from mr_dask.protocol.planning.splitting import FileLayout
from mr_dask.storage.status import FileStatus

T = TypeVar("T")
R = TypeVar("R")


def _run_here(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    return [function(item) for item in items]


@dataclass(frozen=True)
class PlanContext:
    """What a format may use while it plans.

    Attributes:
        parallelism: How many tasks can run at once.
        estimate: True when the plan is only to be shown, so no file should be scanned.
    """

    parallelism: int = 1
    estimate: bool = False
    _runner: Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]] = field(
        default=_run_here, repr=False
    )
    # File formats note here how they cut each file, so that a plan can explain itself.
    _layouts: list[FileLayout] = field(default_factory=list, repr=False, compare=False)
    # The split size that a checkpoint's tasks had for a file, or 0 if they read it whole.
    _kept_size: Callable[[FileStatus], int | None] | None = field(default=None, repr=False)

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """`function` of each item, in order. Each call is a task on the cluster, if any."""
        return self._runner(function, list(items))
