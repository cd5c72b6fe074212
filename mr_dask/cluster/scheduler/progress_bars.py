"""A run's real progress, in the dashboard's Progress plot.

Dask draws a bar for each prefix of its tasks' names, from the tasks that it has now. Ours reach
it only as they start, and are forgotten as they end. So those bars are hidden, and each stage gets
a prefix with no tasks, whose counts we set. Dask promises neither `task_prefixes` nor `states`.
"""

from collections.abc import Iterable
from typing import Any

from dask.utils import key_split
from distributed import Scheduler
from distributed.scheduler import TaskPrefix

from mr_dask.core.history import Progress


class _UnlistedStates(dict[Any, int]):
    """Dask counts in it as before. The plot skips a prefix that lists no state."""

    def items(self) -> Any:
        return ()

    def copy(self) -> dict[Any, int]:
        return dict(super().items())


class ProgressBars:
    def __init__(self, scheduler: Scheduler, job_id: str) -> None:
        self._prefixes, self._job_id = scheduler.task_prefixes, job_id
        self._bars: list[str] = []
        self._hidden: list[TaskPrefix] = []

    def draw(self, progress: Progress, labels: Iterable[str]) -> None:
        """`labels` begin the names of the run's Dask tasks."""
        self.clear()
        for label in labels:
            if prefix := self._prefixes.get(key_split(f"{label}-0")):
                prefix.states = _UnlistedStates(prefix.states.copy())
                self._hidden.append(prefix)
        for number, stage in enumerate(progress.stages):
            # The plot shows only the start of a long name.
            if (name := f"{stage.kind} {stage.job}") in self._prefixes:
                name += f" ({self._job_id}, {number})"
            bar = self._prefixes[name] = TaskPrefix(name)
            left = stage.tasks_total - stage.tasks_done
            running = min(stage._running, left)
            bar.states.update(
                {"released": stage.tasks_done, "processing": running, "queued": left - running}
            )
            self._bars.append(name)

    def clear(self) -> None:
        while self._bars:
            self._prefixes.pop(self._bars.pop(), None)
        while self._hidden:
            prefix = self._hidden.pop()
            prefix.states = prefix.states.copy()
