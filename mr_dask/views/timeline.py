"""A run's attempts, laid out as bars in lanes: one lane for each task that a worker ran at once."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mr_dask.core.history import JobHistory, TaskAttempt
from mr_dask.views.pieces import on_cores
from mr_dask.views.wording import counted, format_seconds

# Neighbours too thin to point at share a bar, so the page's size does not grow with the job's.
_BARS_PER_LANE = 300
_BARS_IN_ALL = 6000


class NamedAttempt(NamedTuple):
    name: str
    attempt: TaskAttempt


@dataclass
class Bar:
    style: str
    start: float
    end: float
    first: NamedAttempt
    attempts: int = 1

    @property
    def title(self) -> str:
        name, attempt = self.first
        seconds = format_seconds(self.end - self.start)
        if self.attempts > 1:
            return f"{counted(self.attempts, 'attempt')} in {seconds}, from {name}"
        if "wait" in attempt.phases:
            return f"{name}: {seconds}, on one side of a wait for the others\n{attempt.source}"
        return f"{name}: {attempt.status} after {seconds}\n{attempt.source}"


@dataclass(frozen=True)
class Timeline:
    seconds: float
    ticks: list[float]
    workers: dict[str, list[list[Bar]]]
    styles: list[str]


def named_attempts(
    result: JobHistory, choose: Callable[[Sequence[TaskAttempt]], Iterable[TaskAttempt]] = iter
) -> Iterator[NamedAttempt]:
    """The attempts of the whole chain, as `choose` gives each job's."""
    stages = result.stages
    for number, stage in enumerate(stages, 1):
        job = f"job {number}, " if len(stages) > 1 else ""
        for each in choose(stage.attempts):
            piece = f", piece {each._piece + 1} of {each._pieces}" if each._pieces > 1 else ""
            again = f", attempt {each.attempt}" if each.attempt else ""
            yield NamedAttempt(f"{job}{each.kind} {each.index}{piece}{again}", each)


def lay_out(result: JobHistory, seconds: float = 0, workers: Iterable[str] = ()) -> Timeline:
    """The axis spans at least `seconds`, and each of `workers` has a lane even if it was idle."""
    attempts = sorted(named_attempts(result, on_cores), key=lambda named: named.attempt.start)
    seconds = max(seconds, result.seconds, 0.001, *(attempt.end for _, attempt in attempts))
    lanes: dict[str, list[list[NamedAttempt]]] = defaultdict(list, {name: [[]] for name in workers})
    for named in attempts:
        _free_lane(lanes[named.attempt.worker], named.attempt.start).append(named)
    lane_count = max(1, sum(map(len, lanes.values())))
    thin = seconds / min(_BARS_PER_LANE, _BARS_IN_ALL / lane_count)
    return Timeline(
        seconds,
        _ticks(seconds),
        {worker: [_bars(lane, thin) for lane in lanes[worker]] for worker in sorted(lanes)},
        list(dict.fromkeys(_style(attempt) for _, attempt in attempts)),
    )


def _free_lane(lanes: list[list[NamedAttempt]], start: float) -> list[NamedAttempt]:
    for lane in lanes:
        if not lane or lane[-1].attempt.end <= start:
            return lane
    lanes.append([])
    return lanes[-1]


def _style(attempt: TaskAttempt) -> str:
    if attempt.status != "won":
        return attempt.status
    return f"{attempt.kind} piece" if attempt._piece else attempt.kind


def _bars(lane: Sequence[NamedAttempt], thin: float) -> list[Bar]:
    bars: list[Bar] = []
    for named in lane:
        attempt, style = named.attempt, _style(named.attempt)
        if bars and bars[-1].style == style and attempt.end - bars[-1].start <= thin:
            bars[-1].end = attempt.end
            bars[-1].attempts += 1
        else:
            bars.append(Bar(style, attempt.start, attempt.end, named))
    return bars


def _ticks(seconds: float) -> list[float]:
    """Up to ten round times."""
    unit = 3600 if seconds > 18000 else 60 if seconds > 300 else 1
    decade = unit * 10 ** math.floor(math.log10(seconds / unit / 10))
    step = next(decade * factor for factor in (1, 2, 5, 10) if seconds / (decade * factor) <= 10)
    return list(itertools.takewhile(lambda tick: tick < 0.95 * seconds, itertools.count(0, step)))
