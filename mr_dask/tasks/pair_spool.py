"""Pairs that an attempt sets aside, to take up again later."""

import sys
from collections.abc import Iterable, Iterator

from mr_dask.core.attempt import Attempt
from mr_dask.core.functions import Pair
from mr_dask.core.sizes import KIB
from mr_dask.kernel.values import decode_values, encode_values
from mr_dask.storage.scratch import Spool
from mr_dask.tasks.shipping.pickling import SharedCode

_BLOCK_BYTES = 128 * KIB


class PairSpool:
    """Each pair keeps the state that it was added in."""

    def __init__(self, attempt: Attempt, code: SharedCode) -> None:
        self._blocks = Spool[bytes](attempt)
        self._last_block = bytearray()
        self._code = code

    def add(self, pair: Pair) -> None:
        self._last_block += encode_values((pair,), self._code, sys.maxsize) or b""
        if len(self._last_block) >= _BLOCK_BYTES:
            self._blocks.add(bytes(self._last_block))
            self._last_block.clear()

    def copying(self, pairs: Iterable[Pair]) -> Iterator[Pair]:
        for pair in pairs:
            self.add(pair)
            yield pair

    def __iter__(self) -> Iterator[Pair]:
        """They can be read once."""
        for block in self._blocks:
            yield from decode_values(block, self._code)
        yield from decode_values(bytes(self._last_block), self._code)
        self.close()

    def close(self) -> None:
        self._blocks.close()
        self._last_block = bytearray()
