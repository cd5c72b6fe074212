"""Two inputs, matched by key."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

from mr_dask.core.errors import UsageError
from mr_dask.core.functions import AnyMapper, Pair
from mr_dask.core.showing import brief

How: TypeAlias = Literal["inner", "left", "right", "outer"]


@dataclass(frozen=True, eq=False)
class Join:
    """An input whose records are `(key, (left_value, right_value))`, for each match of two keys.

    One key's right values are held in memory, so put on the right the side that has fewer.

    Args:
        left: A job, a format, or `(format, mapper)`; `right` likewise.
        how: Under "left", "right" or "outer", the pairs of that side, or of both, that match
            nothing are kept, with None for the other value.
    """

    left: Any
    right: Any
    how: How = "inner"

    def __post_init__(self) -> None:
        if self.how not in get_args(How):
            known = ", ".join(get_args(How))
            raise UsageError(f"A Join's how cannot be {brief(self.how)}.\nGive one of {known}.")


def sides_of(join: Join) -> list[tuple[Any, AnyMapper | None]]:
    """The left and the right, each with its mapper."""
    return [
        (side[0], side[1]) if isinstance(side, tuple | list) and len(side) == 2 else (side, None)
        for side in (join.left, join.right)
    ]


def match_sides(how: How, key: Any, values: Iterable[tuple[Any, Any]]) -> Iterator[Pair]:
    """The reducer. Each value has its branch: first come the right's, with 0, then the left's."""
    rights, has_left = [], False
    for has_left, value in values:
        if not has_left:
            rights.append(value)
        elif rights:
            for right in rights:
                yield key, (value, right)
        elif how in ("left", "outer"):
            yield key, (value, None)
    if not has_left and how in ("right", "outer"):
        for right in rights:
            yield key, (None, right)
