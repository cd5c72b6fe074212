"""Rows that wait to be converted together."""

import pickle
from typing import Any, NamedTuple

from mr_dask.core.errors import OutputError
from mr_dask.core.plain import plain
from mr_dask.core.showing import brief
from mr_dask.core.sizes import KIB, MIB
from mr_dask.protocol.pickled_blocks import PickleBuffer, unpickle_block

_MAX_CHUNK_BYTES = MIB
_BYTES_PER_COLUMN = 4 * KIB


def bytes_for_width(columns: int, memory_budget: int) -> int:
    """The least to convert at once. Each column has a cost, which a few rows would not repay."""
    return min(columns * _BYTES_PER_COLUMN, memory_budget // 16)


class Chunk(NamedTuple):
    pickles: list[bytes]
    # The rows from the first that pickle alone refused, as it does a script's own classes.
    block: bytes | None

    def rows(self) -> list[dict[str, Any]]:
        return [
            *map(pickle.loads, self.pickles),
            *(unpickle_block(self.block) if self.block else ()),
        ]


class RowBuffer:
    """Pickled, a row has a known size and is safe from a mapper that reuses its objects."""

    def __init__(self, memory_budget: int) -> None:
        self._budget = memory_budget
        self._pickles: list[bytes] = []
        self._block: PickleBuffer | None = None
        self._room = 0

    def __bool__(self) -> bool:
        return bool(self._pickles or self._block)

    def add(self, row: dict[str, Any]) -> bool:
        """Returns whether it is time to take the rows."""
        if not self._pickles:
            usual = min(self._budget // 32, _MAX_CHUNK_BYTES)
            self._room = max(usual, bytes_for_width(len(row), self._budget))
        if self._block is None:
            try:
                self._pickles.append(pickled := pickle.dumps(row))
            except (pickle.PicklingError, AttributeError, TypeError):
                self._block = PickleBuffer()
            else:
                self._room -= len(pickled)
                return self._room < 0
        try:
            return self._block.add(plain(row)) > self._room
        except (pickle.PicklingError, TypeError) as error:
            raise OutputError(
                f"The row {brief(row)} cannot be written: {error}.\n"
                "Yield text, numbers, dates, and lists and dicts of these."
            ) from None

    def take(self) -> Chunk:
        chunk = Chunk(self._pickles, self._block.take() if self._block else None)
        self._pickles, self._block = [], None
        return chunk
