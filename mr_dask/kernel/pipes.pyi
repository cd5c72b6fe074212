from collections.abc import Iterable, Iterator
from typing import Any

def join_pairs(
    pairs: Iterable[tuple[Any, Any]], separator: bytes, block_size: int
) -> Iterator[bytes]: ...
def split_pairs(
    lines: bytes, separator: bytes, key_fields: int
) -> Iterator[tuple[bytes, bytes]]: ...
def split_columns(
    lines: bytes, separator: bytes, key_fields: int
) -> tuple[tuple[bytes, bytes], tuple[bytes, bytes]]: ...
