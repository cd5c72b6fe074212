"""`-reducer aggregate`: each key begins with the name of what to make of its values."""

import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from functools import partial, reduce
from itertools import chain
from typing import Any, NamedTuple

from mr_dask.core.errors import UsageError
from mr_dask.core.showing import brief

Values = Iterable[bytes]


class _Kind(NamedTuple):
    """`combine` gives fewer values that mean the same. With no `report`, it gives the result."""

    combine: Callable[[Values], Values]
    report: Callable[[Values], bytes] | None = None


def combine(key: bytes, values: Values) -> list[tuple[bytes, bytes]]:
    return [(key, value) for value in _apply(_kind_of(key).combine, key, values)]


def aggregate(key: bytes, values: Values) -> list[tuple[bytes, bytes]]:
    kind = _kind_of(key)
    [value] = (
        [_apply(kind.report, key, values)] if kind.report else _apply(kind.combine, key, values)
    )
    return [(key.partition(b":")[2], value)]


def aggregate_ties(_: bytes, pairs: Iterator[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    """Under a comparator. As in Hadoop, keys that tie are one group, named after the first."""
    key, first = next(pairs)
    return aggregate(key, chain([first], map(operator.itemgetter(1), pairs)))


def _kind_of(key: bytes) -> _Kind:
    name, colon, _ = key.partition(b":")
    if not colon or name.lower() not in _BY_NAME:
        raise UsageError(
            f"-reducer aggregate got the key {brief(key)}, which names no aggregator.\n"
            f"Begin each key with a colon after one of {', '.join(_KINDS)}."
        )
    return _BY_NAME[name.lower()]


def _apply(function: Callable[[Values], Any], key: bytes, values: Values) -> Any:
    try:
        return function(values)
    except ValueError as error:
        raise UsageError(
            f"-reducer aggregate needs numbers for the key {brief(key)}: {error}.\n"
            "Have the mapper write the key, a tab and the number."
        ) from None


def _of_longs(fold: Callable[[Iterable[int]], int], values: Values) -> Values:
    return [b"%d" % fold(map(int, values))]


def _of_strings(choose: Callable[..., bytes], values: Values) -> Values:
    # Java compares UTF-16.
    return [choose(values, key=lambda text: text.decode(errors="replace").encode("utf-16-be"))]


def _sum_of_doubles(values: Values) -> Values:
    # `sum` would round otherwise, from Python 3.12 on.
    return [_as_java_prints(reduce(operator.add, map(float, values), 0.0))]


def _histogram(values: Values) -> Counter[bytes]:
    counts: Counter[bytes] = Counter()
    for value in values:
        item, tab, count = value.rpartition(b"\t")
        counts[item if tab else value] += int(count) if tab else 1
    return counts


def _describe_histogram(values: Values) -> bytes:
    counts = sorted(_histogram(values).values())
    mean = sum(counts) / len(counts)
    squares = reduce(operator.add, ((count - mean) * (count - mean) for count in counts))
    whole = len(counts), counts[0], counts[len(counts) // 2], counts[-1]
    deviation = math.sqrt(squares / len(counts))
    return b"%d\t%d\t%d\t%d\t%b\t%b" % (*whole, _as_java_prints(mean), _as_java_prints(deviation))


def _as_java_prints(number: float) -> bytes:
    exact = Decimal(repr(number))
    if not math.isfinite(number):
        return str(exact).encode()
    if not number or 1e-3 <= abs(number) < 1e7:
        return repr(number).encode()
    digits = "".join(map(str, exact.as_tuple().digits)).rstrip("0")
    return f"{'-' * (number < 0)}{digits[0]}.{digits[1:] or 0}E{exact.adjusted()}".encode()


_KINDS = {
    "LongValueSum": _Kind(partial(_of_longs, sum)),
    "LongValueMax": _Kind(partial(_of_longs, max)),
    "LongValueMin": _Kind(partial(_of_longs, min)),
    "DoubleValueSum": _Kind(_sum_of_doubles),
    "StringValueMax": _Kind(partial(_of_strings, max)),
    "StringValueMin": _Kind(partial(_of_strings, min)),
    "UniqValueCount": _Kind(dict.fromkeys, lambda values: b"%d" % len(set(values))),
    "ValueHistogram": _Kind(
        lambda values: [b"%b\t%d" % pair for pair in _histogram(values).items()],
        _describe_histogram,
    ),
}
_BY_NAME = {name.lower().encode(): kind for name, kind in _KINDS.items()}
