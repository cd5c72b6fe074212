from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import Any, Protocol, final, type_check_only

class State(IntEnum):
    QUOTE_OPENS = 0
    UNQUOTED = 1
    QUOTED = 2
    ESCAPED = 3
    QUOTED_ESCAPED = 4

@type_check_only
class _Syntax(Protocol):
    @property
    def delimiter(self) -> str: ...
    @property
    def quote(self) -> str | None: ...
    @property
    def escape(self) -> str | None: ...
    @property
    def strip_spaces(self) -> bool: ...

def scan(data: bytes, syntax: _Syntax, state: State) -> tuple[State, int]: ...
def first_row_end(data: bytes, syntax: _Syntax, state: State) -> int: ...

@final
class Rows:
    def __init__(
        self,
        data: bytes,
        syntax: _Syntax,
        encoding: str = "utf-8",
        errors: str = "strict",
        most: int = ...,
    ) -> None: ...
    def __len__(self) -> int: ...
    def start(self, row: int) -> int: ...
    def end(self, row: int) -> int: ...
    def is_misquoted(self, row: int) -> bool: ...
    def cells(self, row: int) -> list[str]: ...
    def columns(self, width: int, spare: int) -> list[tuple[bytes, bytes]] | None: ...

@final
class Records(Iterator[tuple[int, Any]]):
    def __init__(
        self,
        rows: Rows,
        start: int,
        names: tuple[str, ...],
        spare: int,
        named: bool,
        limit: int,
        irregular: Callable[[int], Any],
    ) -> None: ...
    def last_offset(self) -> int: ...
    def __next__(self) -> tuple[int, Any]: ...
