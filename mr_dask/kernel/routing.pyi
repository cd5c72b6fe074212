from collections.abc import Callable, Iterable
from typing import Any

class Router:
    def __init__(self, partitions: int, group_prefix: int = 0) -> None: ...
    def partition_of(self, key: Any) -> int: ...

class RangeRouter(Router):
    def __init__(self, partitions: int, group_prefix: int, boundaries: Iterable[bytes]) -> None: ...

class FunctionRouter(Router):
    def __init__(
        self, partitions: int, group_prefix: int, partitioner: Callable[[Any, int], int]
    ) -> None: ...
