from collections.abc import Iterator
from typing import Any

from mr_dask.core.attempt import Attempt

def take_rows(
    records: Iterator[tuple[Any, Any]], attempt: Attempt, max_rows: int, max_bytes: int
) -> tuple[list[Any], list[Any], list[int | None]]: ...
