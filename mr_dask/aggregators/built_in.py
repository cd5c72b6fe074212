"""The aggregators that the kernel runs.

Each takes an optional `field`: a name or an index into each value. A None there is skipped.
"""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

from mr_dask.aggregators.fields import Field, FieldAggregator, is_whole
from mr_dask.kernel.accumulators import Accumulator, Extreme, Tally, Top, Total
from mr_dask.kernel.folds import Fold
from mr_dask.kernel.sketches import Distinct, Histogram, HyperLogLog
from mr_dask.kernel.states import CountStates, TopStates

_MAX_K = 1 << 40


class Count(FieldAggregator):
    """How many values a key has; with a field, how many of them are not None there."""

    _states = CountStates

    def _accumulator(self) -> Accumulator:
        return Tally(self)

    def add(self, state: Any, value: Any) -> Any:
        state.add(True if self._field is None else self._item_of(value))
        return state


class _Foldable(Fold, FieldAggregator):
    """With no field it is bare: a reducer that sees every value in turn, or a combiner."""

    def __init__(self, field: Field = None) -> None:
        FieldAggregator.__init__(self, field)
        steps = "start", "add", "merge", "finish"
        is_changed = any(getattr(type(self), s) is not getattr(_Foldable, s) for s in steps)
        if field is not None or is_changed:
            self._become_aggregator()

    def __reduce__(self) -> tuple[Any, ...]:
        if self._is_bare:
            return type(self), ()
        return _restore, (type(self), self._field), vars(self)


def _restore(kind: type[_Foldable], field: Field) -> _Foldable:
    """A subclass's constructor may take other arguments."""
    _Foldable.__init__(restored := kind.__new__(kind), field)
    return restored


class Sum(_Foldable):
    """Adds a key's values. Integers are exact at any size.

    With a field, or within an Aggregate, floats are added exactly too, and rounded once.
    """

    _operation = "add"

    def _accumulator(self) -> Accumulator:
        return Total(self)


class Min(_Foldable):
    """Keeps a key's least value; the first, if several are equal."""

    _operation = "least"

    def _accumulator(self) -> Accumulator:
        return Extreme(self, False)


class Max(_Foldable):
    """Keeps a key's greatest value; the first, if several are equal."""

    _operation = "greatest"

    def _accumulator(self) -> Accumulator:
        return Extreme(self, True)


class Mean(FieldAggregator):
    """The exact sum of a key's values, divided by their count."""

    def _accumulator(self) -> Accumulator:
        return Total(self)

    def finish(self, state: Any) -> Any:
        return state.mean()


class TopK(FieldAggregator):
    """A list of the `k` whole values whose field is greatest, greatest first.

    Ties are in input order.
    """

    _states = TopStates

    def __init__(self, k: int, field: Field = None) -> None:
        if not is_whole(k) or not 1 <= k <= _MAX_K:
            remedy = 'Give how many values to keep, at least 1, and then the field: TopK(10, "ms").'
            raise self._wrong_argument("k", k, remedy)
        super().__init__(field)
        self._k = int(k)

    def _accumulator(self) -> Accumulator:
        return Top(self, self._k)

    def add(self, state: Any, value: Any) -> Any:
        state.add((self._item_of(value), value))
        return state

    def _arguments(self) -> list[str]:
        return [str(self._k), *super()._arguments()]


class CountDistinct(FieldAggregator):
    """How many different values a key has, by the equality of keys.

    It holds them all. If `approximate`, it holds 64 KiB at most, and is within 2 %.
    """

    def __init__(self, field: Field = None, approximate: bool = False) -> None:
        super().__init__(field)
        if not isinstance(approximate, bool):
            remedy = "Give True or False. To count combinations, yield them as a tuple."
            raise self._wrong_argument("approximate", approximate, remedy)
        self._approximate = approximate

    def _accumulator(self) -> Accumulator:
        return HyperLogLog(self) if self._approximate else Distinct(self)

    def _arguments(self) -> list[str]:
        return super()._arguments() + ["approximate=True"] * self._approximate


class Quantiles(FieldAggregator):
    """A list of floats, each within 1 % of the value at that share of the way through the order."""

    def __init__(self, quantiles: Iterable[float], field: Field = None) -> None:
        is_list = isinstance(quantiles, Iterable) and not isinstance(quantiles, Mapping | set)
        shares = list(quantiles) if is_list and not isinstance(quantiles, bytes) else []
        if not shares or not all(map(_is_share, shares)):
            remedy = 'Give a list of numbers from 0 to 1: Quantiles([0.5, 0.99], "ms").'
            raise self._wrong_argument("quantiles", quantiles, remedy)
        super().__init__(field)
        self._shares = tuple(map(float, shares))

    def _accumulator(self) -> Accumulator:
        return Histogram(self)

    def finish(self, state: Any) -> Any:
        return state.quantiles(self._shares)

    def _arguments(self) -> list[str]:
        return [str(list(self._shares)), *super()._arguments()]


def _is_share(given: Any) -> bool:
    return isinstance(given, Real) and not isinstance(given, bool) and 0 <= float(given) <= 1
