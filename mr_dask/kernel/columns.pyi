from enum import IntEnum
from typing import Any

class Kind(IntEnum):
    STRINGS = 0
    BINARIES = 1
    INTEGERS = 2
    BOOLEANS = 3
    REALS = 4
    DATES = 5
    DATETIMES = 6
    TUPLES = 7
    DICTS = 8
    REVERSED = 9
    OBJECTS = 10
    CONSTANT = 11

class Column:
    def __init__(self, kind: Kind, source: Any, length: int) -> None: ...
    @property
    def length(self) -> int: ...
