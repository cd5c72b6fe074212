from array import array
from collections.abc import Callable, Iterable
from typing import Self

from mr_dask.kernel.calls import Pulse

class CorruptRun(BaseException): ...

class RunWriter:
    def __init__(
        self,
        write: Callable[[bytes], object],
        explain: Callable[[OSError], Exception],
        pulse: Pulse,
    ) -> None: ...
    def add(self, blocks: Iterable[tuple[int, bytes]]) -> None: ...
    @property
    def runs(self) -> array[int]: ...
    @property
    def offset(self) -> int: ...

class Run:
    def __init__(
        self,
        rank: int,
        source: int | None,
        read: Callable[[int, int], bytes],
        offset: int,
        length: int,
        largest_block: int,
        pulse: Pulse,
    ) -> None: ...
    def __iter__(self) -> Self: ...
    def __next__(self) -> bytes: ...
    @property
    def rank(self) -> int: ...
    @property
    def length(self) -> int: ...
    @property
    def largest_block(self) -> int: ...
