"""The ways to measure a task's input, and so to cut it: by offset, record, member or key."""

import itertools
import sys
from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from mr_dask.core.attempt import Attempt
from mr_dask.core.sizes import KIB
from mr_dask.kernel.groups import Groups, sample_groups
from mr_dask.kernel.runs import Run
from mr_dask.tasks.spec import Bounds

_SAMPLED_BLOCKS = 32
_GROUPS_PER_BLOCK = 256
# Opening a file takes about as long as mapping this many bytes.
_COST_OF_OPENING = 4 * KIB


class Ruler(ABC):
    """It measures work in a unit of its own."""

    @abstractmethod
    def done(self) -> float:
        """How far the attempt has come. Only differences between two readings count."""

    @abstractmethod
    def left(self, bounds: Bounds) -> float:
        """How much lies ahead."""

    @abstractmethod
    def cut(self, bounds: Bounds, amounts: Sequence[float]) -> list[Bounds]:
        """`bounds` in pieces, cut about these rising amounts ahead, where that is possible."""


def _pieces(bounds: Bounds, unit: Any, places: Sequence[Any]) -> list[Bounds]:
    inner = sorted({place for place in places if bounds.stop is None or place < bounds.stop})
    edges = itertools.pairwise([bounds.start, *inner, bounds.stop])
    return [replace(bounds, unit=unit, start=start, stop=stop) for start, stop in edges]


@dataclass
class OffsetRuler(Ruler):
    """For a reader that can start anywhere in a file, up to the offset `end`."""

    attempt: Attempt
    end: int
    # Past any bad record that a reader has already noted while it looked ahead.
    noted_to: int = 0

    def done(self) -> int:
        position = self.attempt.record_position or self.attempt.record_offset
        return (position and position()) or 0

    def left(self, bounds: Bounds) -> float:
        return (self.end if bounds.stop is None else bounds.stop) - self.done()

    def cut(self, bounds: Bounds, amounts: Sequence[float]) -> list[Bounds]:
        here = max(self.done(), self.noted_to) + 1
        places = [here + int(amount) for amount in amounts]
        return _pieces(bounds, "offset", [place for place in places if place <= self.end])


@dataclass
class RecordRuler(Ruler):
    """For any reader. A later piece reads the earlier records, and skips them."""

    count: int = 0
    # How many records the split has, as far as that can be told.
    total: float = 0

    def done(self) -> int:
        return self.count

    def left(self, bounds: Bounds) -> float:
        return min(self.total, sys.maxsize if bounds.stop is None else bounds.stop) - self.count

    def cut(self, bounds: Bounds, amounts: Sequence[float]) -> list[Bounds]:
        places = [self.count + max(round(amount), 1) for amount in amounts]
        return _pieces(bounds, "record", [place for place in places if place < self.total])


class MemberRuler(Ruler):
    """For a combined split, which is cut between the splits that it combines."""

    def __init__(self, lengths: Sequence[int]) -> None:
        # The number of the member that is being read.
        self.current = -1
        costs = (length + _COST_OF_OPENING for length in lengths)
        self._starts = [0, *itertools.accumulate(costs)]

    def members_of(self, bounds: Bounds) -> range:
        return bounds.members or range(len(self._starts) - 1)

    def done(self) -> float:
        return (self._starts[self.current] + self._starts[self.current + 1]) / 2

    def left(self, bounds: Bounds) -> float:
        return self._starts[self.members_of(bounds).stop] - self.done()

    def cut(self, bounds: Bounds, amounts: Sequence[float]) -> list[Bounds]:
        members, here = self.members_of(bounds), self.done()
        nearest = (bisect_left(self._starts, here + amount) for amount in amounts)
        inner = sorted({min(max(place, self.current + 1), members.stop - 1) for place in nearest})
        edges = itertools.pairwise([members.start, *inner, members.stop])
        return [replace(bounds, members=range(*pair)) for pair in edges]


class KeyRuler(Ruler):
    """For a reducer. It learns the keys ahead from a sample of the blocks yet to be merged."""

    def __init__(self, groups: Groups, runs: Sequence[Run], group_prefix: int) -> None:
        self._groups, self._runs, self._group_prefix = groups, runs, group_prefix
        self._ahead: list[tuple[bytes, float]] = []

    def done(self) -> int:
        return self._groups.weight

    def at_most_left(self) -> int:
        """Costs far less than `left`."""
        return sum(run.rest().length for run in self._runs)

    def left(self, bounds: Bounds) -> float:
        latest, stop = self._groups.latest(), bounds.stop
        self._ahead = sorted(
            (group, weight)
            for group, weight in self._sample()
            if latest < group and (stop is None or group < stop)
        )
        return sum(weight for _, weight in self._ahead)

    def cut(self, bounds: Bounds, amounts: Sequence[float]) -> list[Bounds]:
        totals = list(itertools.accumulate(weight for _, weight in self._ahead))
        places = (min(bisect_right(totals, amount), len(totals) - 1) for amount in amounts)
        return _pieces(bounds, "key", [self._ahead[place][0] for place in places if totals])

    def _sample(self) -> list[tuple[bytes, float]]:
        """The blocks at even steps along all that is left, each standing for one step."""
        rests = [run.rest() for run in self._runs]
        step = max(sum(rest.length for rest in rests) / _SAMPLED_BLOCKS, 1)
        found: list[tuple[bytes, float]] = []
        at = step / 2
        for rest in rests:
            distances = []
            while at < rest.length:
                distances.append(int(at))
                at += step
            at -= rest.length
            for block, repeats in itertools.groupby(rest.blocks_at(distances) if distances else ()):
                scale = len(list(repeats)) * step / len(block)
                groups = sample_groups(block, self._group_prefix, _GROUPS_PER_BLOCK)
                found += [(group, weight * scale) for group, weight in groups]
        return found
