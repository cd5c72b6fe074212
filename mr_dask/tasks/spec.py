"""What one task is, apart from any attempt at it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mr_dask.protocol.planning.plan import describe_split
from mr_dask.protocol.split import InputSplit


@dataclass(frozen=True, slots=True)
class SplitRange:
    """The records of a map's split, or of the several that a sample reads."""

    splits: Sequence[InputSplit]

    def __str__(self) -> str:
        more = f" and {len(self.splits) - 1} more samples" if len(self.splits) > 1 else ""
        return describe_split(self.splits[0]) + more


@dataclass(frozen=True, slots=True)
class KeyRange:
    """The keys of one partition of a shuffle."""

    partition: int

    def __str__(self) -> str:
        return f"partition {self.partition:,}"


@dataclass(frozen=True, slots=True)
class TaskSpec:
    """One task of a stage.

    Attributes:
        key: Tells it from the stage's other tasks, and means nothing else.
        input: A SplitRange, a KeyRange, or the item that a scan is given.
        rank: A key's values reach a reducer in the order of their tasks' ranks. Between any two
            ranks there is room for more.
        part: The number of its split or partition, which names its output.
    """

    key: int
    input: Any
    rank: tuple[int, ...]
    part: int
