"""From measured costs to the time of somewhat larger jobs and clusters, with no task divided.

A job's time is a fixed part, then its maps, then the rest. The maps last as long as the busiest
slot needs for its bytes, or as the driver needs to launch them all. The rest is work in proportion
to the input, which as many slots share as there are reducers. Both costs per byte depend on the
size of a split, and are interpolated between the sizes measured.
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from mr_dask.core.settings import load_settings
from mr_dask.driver.graph import default_num_reducers
from mr_dask.protocol.planning.splitting import busiest_load
from mr_dask.tuning.points import Point, measured, widest

# Times what was measured. Further out, the costs that the model lacks would take over.
_INPUTS = (2, 5, 10)
_WORKERS = (1, 2, 4)


@dataclass(frozen=True)
class Prediction:
    """Not measured: the model's quickest block size for this input and cluster, and its time."""

    input_bytes: int
    workers: int
    block_size: int
    seconds: float


@dataclass(frozen=True)
class Check:
    """A measured point, and what a model that was fitted without it predicts."""

    block_size: int
    workers: int
    measured_seconds: float
    predicted_seconds: float

    @property
    def error(self) -> float:
        return self.predicted_seconds / self.measured_seconds - 1


@dataclass(frozen=True)
class Costs:
    """Seconds. `map_byte` and `later_byte` are one slot's, for each of `split_sizes`."""

    fixed: float
    launch: float
    split_sizes: Sequence[float]
    map_byte: Sequence[float]
    later_byte: Sequence[float]

    def seconds(self, total: int, splits: int, load: int, slots: int, later_tasks: int) -> float:
        """The time for `total` bytes, of which the busiest slot reads `load`."""
        import numpy as np

        map_byte, later_byte = (
            float(np.interp(math.log(total / splits), np.log(self.split_sizes), costs))
            for costs in (self.map_byte, self.later_byte)
        )
        later = total * later_byte / _sharing(slots, later_tasks)
        return (
            self.fixed
            + max(load * map_byte, splits * self.launch)
            + max(later, later_tasks * self.launch)
        )


def forecast(
    points: Sequence[Point], launch: float, num_reducers: int | None
) -> tuple[list[Prediction], list[Check]]:
    """For a job that was given `num_reducers`, and whose tasks take `launch` seconds to start."""
    if not (usable := fittable(points)):
        return [], []
    shuffles = any(task.kind == "reduce" for task in usable[0].tasks)

    def reducers_for(input_bytes: int) -> int:
        return (num_reducers or default_num_reducers(input_bytes)) if shuffles else 0

    predictions = predict(usable, launch, reducers_for, load_settings().max_splits)
    return list(predictions), list(check(usable, launch))


def fit(points: Sequence[Point], launch: float) -> Costs:
    fixed = []
    by_size: dict[float, list[tuple[float, float]]] = defaultdict(list)
    for point in points:
        total, slots = sum(point.lengths), point.crew.slots
        began = min(task.start for task in point.maps)
        mapped = max(task.end for task in point.maps)
        ended = max(task.end for task in point.tasks)
        fixed.append(point.typical.seconds - (ended - began))
        map_byte = (mapped - began) / busiest_load(point.lengths, slots)
        later_byte = (ended - mapped) * _sharing(slots, _later_tasks(point)) / total
        by_size[total / point.splits].append((map_byte, later_byte))
    sizes = sorted(by_size)
    map_bytes, later_bytes = (
        [statistics.mean(costs[which] for costs in by_size[size]) for size in sizes]
        for which in (0, 1)
    )
    return Costs(statistics.median(fixed), launch, sizes, map_bytes, later_bytes)


def _later_tasks(point: Point) -> int:
    return len([task for task in point.tasks if task.kind in ("map", "reduce")]) - point.splits


def _sharing(slots: int, tasks: int) -> float:
    """How many slots equal tasks keep busy, on average."""
    return tasks / math.ceil(tasks / slots) if tasks else 1


def fittable(points: Sequence[Point]) -> list[Point]:
    """Those that show what a core can do: each task had one, and there were bytes to read."""
    return [point for point in measured(points) if not point.crew.is_crowded and any(point.lengths)]


def check(points: Sequence[Point], launch: float) -> Iterator[Check]:
    """Predict the largest cluster from the smaller ones, or else each size from the others."""
    largest = widest(points)
    smaller = [point for point in points if point not in largest]
    for unseen in largest:
        if seen := smaller or [point for point in largest if point is not unseen]:
            slots = unseen.crew.slots
            load = busiest_load(unseen.lengths, slots)
            seconds = fit(seen, launch).seconds(
                sum(unseen.lengths), unseen.splits, load, slots, _later_tasks(unseen)
            )
            yield Check(unseen.block_size, unseen.workers, unseen.seconds, seconds)


def predict(
    points: Sequence[Point], launch: float, reducers_for: Callable[[int], int], max_splits: int
) -> Iterator[Prediction]:
    """For workers like the measured ones. `reducers_for(bytes)` is the job's number of reducers."""
    costs, row = fit(points, launch), widest(points)
    tried = {point.block_size for point in points}
    # Beyond the sizes tried, the cost per byte would change by an unknown amount.
    between = range(min(tried).bit_length(), max(tried).bit_length())
    sizes = sorted(tried | {1 << power for power in between})
    for total in (times * sum(row[0].lengths) for times in _INPUTS):
        for times in _WORKERS:
            workers, slots = times * row[0].workers, times * row[0].crew.slots
            options = []
            for size in sizes:
                if (splits := math.ceil(total / size)) <= max_splits:
                    load = min(total, math.ceil(splits / slots) * size)
                    seconds = costs.seconds(total, splits, load, slots, reducers_for(total))
                    options.append(Prediction(total, workers, size, seconds))
            if options:
                yield min(options, key=lambda option: option.seconds)
