"""Dividing a reducer: at a key, and never within a group."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from mr_dask.kernel.groups import Groups
from mr_dask.kernel.runs import Run
from mr_dask.tasks.division.divider import Divider, Runs, shares_of
from mr_dask.tasks.division.rulers import KeyRuler, Ruler
from mr_dask.tasks.work import Work


class GroupDivider(Divider):
    def __init__(self, work: Work, groups: Groups, runs: Sequence[Run], group_prefix: int) -> None:
        super().__init__(work)
        self._groups, self._keys = groups, KeyRuler(groups, runs, group_prefix)

    def pass_on(self, records: Iterable[Any]) -> Iterator[Any]:
        """`records` are the groups, or their pairs."""
        return chain.from_iterable(self._stretches(iter(records)))

    def _stretches(self, records: Iterator[Any]) -> Runs:
        ended = False
        while not ended:
            self._take_turn()
            self._groups.stop = self.bounds.stop
            ended = yield from self._stretch(records)

    def _ruler(self) -> Ruler:
        return self._keys

    def _left(self, seconds_each: float) -> float:
        at_most = self._keys.at_most_left()
        return self._keys.left(self.bounds) if shares_of(at_most * seconds_each, 1) else at_most
