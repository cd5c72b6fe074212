"""Answers the driver when it asks a running attempt to divide."""

import time
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from mr_dask.kernel.calls import Stretch
from mr_dask.tasks.division.rulers import Ruler
from mr_dask.tasks.messages import Cut
from mr_dask.tasks.work import Work

# Runs of records, each of which must be used up before the next is asked for.
Runs: TypeAlias = Generator[Iterable[Any], None, None]

# About what it takes to start a piece elsewhere, and the least work that is worth that.
_LAUNCH_SECONDS = 0.03
_LEAST_PIECE_SECONDS = 0.06
_TIMING_SECONDS = 0.015
_MOST_TIMED_AT_ONCE = 32
_ALL = 2**63


@dataclass
class Pace:
    """How an attempt has lately gone: how long its latest `records` took, and reading them."""

    ruler: Ruler
    start: float
    start_at: float
    seconds: float = 0
    reading_seconds: float = 0
    records: int = 0


def shares_of(seconds_left: float, pieces_wanted: int) -> list[float]:
    """Where to cut the work ahead, as parts of it, so that all the pieces end together."""
    count = min(pieces_wanted + 1, int(seconds_left / _LEAST_PIECE_SECONDS))
    if count < 2:
        return []
    given = (1 - _LAUNCH_SECONDS / seconds_left) / count
    return [1 - given * later for later in range(count - 1, 0, -1)]


class Divider(ABC):
    """Passes an attempt's records on in stretches, and gets its turn between them.

    When asked, it times the records that come next, and cuts if enough work lies ahead.
    """

    def __init__(self, work: Work) -> None:
        self.bounds = work.assignment.task.bounds
        # How many records it has passed on.
        self.count = 0
        self._work, self._monitor = work, work.monitor
        # A reader that has just moved to its next block does not yet know where it stands.
        self._is_placed = False
        self._is_due = False
        self._pace: Pace | None = None
        self._since_start: Pace | None = None
        if work.guard and not work.assignment.task.is_first_piece:
            work.guard.begin_later_piece()

    @abstractmethod
    def _ruler(self) -> Ruler: ...

    def _stretch(self, records: Iterator[Any], most: int = _ALL) -> Generator[Stretch, None, bool]:
        """Pass on up to `most` records, or fewer if there is cause to. True if they have ended."""
        pace = self._pace
        if pace or not self._is_placed:
            most = min(
                most, pace.records + 1 if pace and self._is_placed else 1, _MOST_TIMED_AT_ONCE
            )
        yield (stretch := Stretch(records, most, self._monitor.pulse, timed=bool(pace)))
        self._passed(stretch.taken, stretch.seconds)
        return stretch.ended

    def _passed(self, records: int, reading_seconds: float = 0) -> None:
        self.count += records
        self._is_placed |= records > 0
        if pace := self._pace:
            pace.records += records
            pace.reading_seconds += reading_seconds

    def _take_turn(self) -> None:
        """Between two records."""
        pulse = self._monitor.pulse
        if pulse.asked:
            self._is_due, pulse.asked = True, False
        if not self._is_placed or (self._since_start and not (self._is_due or self._pace)):
            return
        ruler, now = self._ruler(), time.perf_counter()
        if not (self._since_start and self._since_start.ruler is ruler):
            self._since_start = Pace(ruler, now, ruler.done())
            self._is_due, self._pace = self._is_due or bool(self._pace), None
        if self._is_due:
            self._is_due, self._pace = False, self._pace or Pace(ruler, now, ruler.done())
        elif (pace := self._pace) and pace.records and now - pace.start >= _TIMING_SECONDS:
            self._pace, pace.seconds = None, now - pace.start
            self._answer(pace)

    def _answer(self, pace: Pace) -> None:
        state, guard = self._monitor.division, self._work.guard
        state = replace(state, answers=state.answers + 1, seconds_left=self._seconds_left(pace))
        if shares := shares_of(state.seconds_left, self._monitor.pieces_wanted):
            state = replace(
                state, why_whole=self._why_whole(pace) or (guard.why_whole() if guard else None)
            )
            if not state.why_whole and (cut := self._cut(shares)):
                seconds_left = state.seconds_left * shares[0]
                state = replace(state, cuts=(*state.cuts, cut), seconds_left=seconds_left)
        self._monitor.division = state
        self._work.workspace.report_soon()

    def _seconds_left(self, pace: Pace) -> float:
        ruler = self._ruler()
        # A coarse ruler may not have moved lately.
        for each in filter(None, (pace, self._since_start)):
            if (moved := ruler.done() - each.start_at) > 0:
                seconds_each = (time.perf_counter() - each.start) / moved
                return max(self._left(seconds_each) * seconds_each, 0)
        return 0

    def _left(self, seconds_each: float) -> float:
        return self._ruler().left(self.bounds)

    def _why_whole(self, pace: Pace) -> str | None:
        """A reason of the input's own."""
        return None

    def _cut(self, shares: list[float]) -> Cut | None:
        ruler = self._ruler()
        left = ruler.left(self.bounds)
        kept, *given = ruler.cut(self.bounds, [left * share for share in shares])
        if not given:
            return None
        done = ruler.done() - (self._since_start.start_at if self._since_start else 0)
        share = (1 - shares[0]) * left / max(left + done, 1) / len(given)
        self.bounds = kept
        writer = kept.writer or self._work.continuing_writer()
        return Cut(kept, [replace(bounds, writer=writer) for bounds in given], share)
