"""Tells reducers where a shuffle's map outputs are, at a cost that goes by what has changed."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from mr_dask.driver.tracker.state import StageState, TaskState
from mr_dask.tasks.shuffle.locations import Place, ShuffleLocations

# The table is made anew once one map in so many has moved.
_MAPS_PER_CHANGE = 8


class LocationTable:
    """`stages` write the shuffle. Ranks stay as they are for as long as its tasks do."""

    def __init__(
        self, job: int, stages: Sequence[StageState], publish: Callable[[str, Any], None]
    ) -> None:
        self._job, self._stages, self._publish = job, stages, publish
        self._seen = [0] * len(stages)
        self._name = self._base = ""
        self._ranks: dict[TaskState, int] = {}
        self._in_base: dict[TaskState, tuple[Place, int]] = {}
        self._moved: dict[TaskState, None] = {}

    def latest(self) -> str:
        """The name under which the locations, as they are now, are published."""
        stages = self._stages
        moves = [t for each, n in zip(stages, self._seen, strict=True) for t in each.moves[n:]]
        if self._name and not moves:
            return self._name
        self._seen = [len(stage.moves) for stage in stages]
        self._name = f"locations-{self._job}-{sum(self._seen)}"
        self._moved.update(dict.fromkeys(moves))
        count = sum(len(stage.tasks) for stage in stages)
        is_same = count == len(self._ranks) and all(task in self._ranks for task in moves)
        if self._base and is_same and len(self._moved) * _MAPS_PER_CHANGE <= count:
            self._publish(self._name, self._changes())
        else:
            self._start_afresh()
        return self._name

    def _start_afresh(self) -> None:
        tasks = [task for stage in self._stages for task in stage.by_rank()]
        self._ranks = {task: rank for rank, task in enumerate(tasks)}
        self._base, self._in_base, self._moved = "", {}, dict.fromkeys(tasks)
        self._publish(self._name, self._changes())
        self._base = self._name
        self._in_base = {task: found for task in tasks if (found := task.whereabouts)}
        self._moved = {task: None for task in tasks if task not in self._in_base}

    def _changes(self) -> ShuffleLocations:
        ranks: defaultdict[Place, dict[int, int | None]] = defaultdict(dict)
        lacking = set()
        for task in self._moved:
            if before := self._in_base.get(task):
                ranks[before[0]][before[1]] = None
            if now := task.whereabouts:
                ranks[now[0]][now[1]] = self._ranks[task]
            else:
                lacking.add(self._ranks[task])
        return ShuffleLocations(dict(ranks), self._base, lacking)
