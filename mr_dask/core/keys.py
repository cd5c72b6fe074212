"""What a key may contain beyond Python's own types."""

import functools
from dataclasses import dataclass
from typing import Any


@functools.total_ordering
@dataclass(frozen=True, slots=True)
class Descending:
    """A key, or one field of a tuple key, that sorts in reverse."""

    value: Any

    def __lt__(self, other: object) -> bool:
        if not isinstance(other, Descending):
            return NotImplemented
        return bool(other.value < self.value)

    def __repr__(self) -> str:
        return f"Descending({self.value!r})"

    def __str__(self) -> str:
        return str(self.value)
