"""A stretch of a file that moves forward as it is searched."""

import re
import sys
from collections.abc import Iterator
from functools import partial
from typing import BinaryIO

from mr_dask.core.attempt import Attempt


def pieces_of(stream: BinaryIO, size: int) -> Iterator[bytes]:
    return iter(partial(stream.read1, size), b"")  # type: ignore[attr-defined]


class Window:
    """Every place is an offset in the file. `data` begins at `base`.

    Args:
        reach: No match that is searched for is longer.
    """

    def __init__(self, pieces: Iterator[bytes], base: int, reach: int, attempt: Attempt) -> None:
        self.data = bytearray()
        self.base = base
        self._pieces, self._reach, self._attempt = pieces, reach, attempt

    @property
    def end(self) -> int:
        return self.base + len(self.data)

    def search(
        self, pattern: re.Pattern[bytes], start: int, last: int = sys.maxsize, keep: int = -1
    ) -> tuple[int, bytes] | None:
        """The place and the bytes of the first match that begins from `start` to `last`.

        Args:
            keep: From here on, the bytes that are passed stay in `data`.
        """
        while not (found := pattern.search(self.data, start - self.base)):
            start = max(start, self.end - self._reach)
            if start > last or not (piece := next(self._pieces, b"")):
                return None
            passed = min(start if keep < 0 else keep, self.end) - self.base
            del self.data[:passed]
            self.base += passed
            self.data += piece
            # The next match may be gigabytes away.
            self._attempt.signs_of_life += 1
        place = self.base + found.start()
        return (place, found[0]) if place <= last else None
