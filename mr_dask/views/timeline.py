"""A run's attempts, laid out as bars in lanes: one lane for each task that a worker ran at once."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mr_dask.core.history import JobHistory, TaskAttempt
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
        return f"{name}: {attempt.status} after {seconds}\n{attempt.source}"


@dataclass(frozen=True)
class Timeline:
    seconds: float
    ticks: list[float]
    workers: dict[str, list[list[Bar]]]
    styles: list[str]


def named_attempts(result: JobHistory) -> Iterator[NamedAttempt]:
    """Every attempt of the whole chain."""
    stages = result.stages
    for number, stage in enumerate(stages, 1):
        job = f"job {number}, " if len(stages) > 1 else ""
        for attempt in stage.attempts:
            again = f", attempt {attempt.attempt}" if attempt.attempt else ""
            yield NamedAttempt(f"{job}{attempt.kind} {attempt.index}{again}", attempt)


def lay_out(result: JobHistory) -> Timeline:
    attempts = [named for named in named_attempts(result) if not named.attempt._is_guest]
    attempts.sort(key=lambda named: named.attempt.start)
    seconds = max(result.seconds, 0.001, *(attempt.end for _, attempt in attempts))
    lanes: dict[str, list[list[NamedAttempt]]] = defaultdict(list)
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
        if lane[-1].attempt.end <= start:
            return lane
    lanes.append([])
    return lanes[-1]


def _style(attempt: TaskAttempt) -> str:
    return attempt.kind if attempt.status == "won" else attempt.status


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
