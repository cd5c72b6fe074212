"""Where a shuffle's map outputs are: one table, and the few changes to it since it was made."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import TypeAlias

# A worker, and the shuffle_id under which it keeps one stage's output.
Place: TypeAlias = tuple[str, str]


@dataclass(frozen=True)
class MapLocations:
    """One stage's map outputs on one worker: each one's serial, and its place in input order."""

    worker: str
    shuffle_id: str
    ranks: Mapping[int, int]


@dataclass(frozen=True)
class ShuffleLocations:
    """What the driver publishes for reducers.

    Attributes:
        ranks: By place and serial. None: that output is no longer there.
        base: The name of the published table that these amend, if any.
        lacking: The ranks whose output was lost, and is being made again.
    """

    ranks: Mapping[Place, Mapping[int, int | None]]
    base: str = ""
    lacking: Set[int] = field(default_factory=frozenset)

    def applied_to(self, base: list[MapLocations]) -> list[MapLocations]:
        places = {(each.worker, each.shuffle_id): each for each in base}
        for place, changes in self.ranks.items():
            ranks = {**places[place].ranks, **changes} if place in places else changes
            held = {serial: rank for serial, rank in ranks.items() if rank is not None}
            places[place] = MapLocations(*place, held)
        return [each for each in places.values() if each.ranks]


def only(ranks: Set[int], locations: list[MapLocations]) -> list[MapLocations]:
    return [
        MapLocations(each.worker, each.shuffle_id, held)
        for each in locations
        if (held := {serial: rank for serial, rank in each.ranks.items() if rank in ranks})
    ]
