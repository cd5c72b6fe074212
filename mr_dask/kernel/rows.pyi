from collections.abc import Iterator
from typing import Any

from mr_dask.core.attempt import Attempt

def take_rows(
    records: Iterator[tuple[Any, Any]], attempt: Attempt, max_rows: int, max_bytes: int
) -> tuple[list[Any], list[Any], list[int | None]]: ...
def rows_of_columns(
    names: tuple[str, ...], columns: list[list[Any]], count: int
) -> Iterator[dict[str, Any]]: ...
