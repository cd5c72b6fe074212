"""What one task is, apart from any attempt at it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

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
    """The keys of one partition of a shuffle: from `start`, and before `stop`."""

    partition: int
    start: bytes | None = None
    stop: bytes | None = None

    def __str__(self) -> str:
        return f"partition {self.partition:,}"


@dataclass(frozen=True, slots=True)
class Bounds:
    """The part of its input that one piece of a divided task has. By default, all of it.

    Attributes:
        unit: What `start` and `stop` are: records' "offset"s in a file, the number of a "record" or
            batch in its split, or a "key"'s order bytes. The piece has its start and not its stop.
        members: Which of the splits of a combined split it has.
        writer: Pickled: makes a writer whose bytes continue the part file of the first piece.
    """

    unit: Literal["offset", "record", "key"] | None = None
    start: Any = None
    stop: Any = None
    members: range | None = None
    writer: bytes = field(default=b"", repr=False)


WHOLE = Bounds()


@dataclass(frozen=True, slots=True)
class TaskSpec:
    """One task of a stage, or one piece of a divided task.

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
    bounds: Bounds = WHOLE

    @property
    def is_first_piece(self) -> bool:
        """True for an undivided task too."""
        return len(self.rank) == 1
