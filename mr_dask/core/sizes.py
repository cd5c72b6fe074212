"""Sizes in bytes and counts, as people write and read them."""

import re
from decimal import Decimal
from numbers import Integral
from typing import TypeAlias

from mr_dask.core.errors import UsageError

Size: TypeAlias = int | str

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30

_PREFIXES = "KMGTP"
_SIZE = re.compile(rf"(\d+(?:\.\d+)?) ?(?:([{_PREFIXES}])(?:i?B|i)?|B)?", re.IGNORECASE)


def parse_size(size: Size, name: str) -> int:
    """The bytes in `size`, which errors call `name`. As in Hadoop, M, MB and MiB are all 2**20."""
    count = Decimal(0)
    if match := _SIZE.fullmatch(str(size).strip()):
        number, prefix = match.groups()
        count = Decimal(number) * KIB ** (_PREFIXES.index(prefix.upper()) + 1 if prefix else 0)
        if not prefix and count % 1:
            count = Decimal(0)
    if count < 1:
        raise UsageError(
            f"{name} cannot be {size!r}.\nGive a positive number of bytes, or a size like 128MiB."
        )
    return int(count)


def is_whole_number(given: object) -> bool:
    """NumPy's integers are, and True is not."""
    return isinstance(given, Integral) and not isinstance(given, bool)


def format_size(count: float) -> str:
    """Such as "300 MiB", "1.5 GiB" or "12 B"."""
    unit = "B"
    for prefix in _PREFIXES:
        if count < KIB:
            break
        count, unit = count / KIB, f"{prefix}iB"
    return f"{count:.1f}".removesuffix(".0") + f" {unit}"
