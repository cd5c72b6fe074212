"""An aggregator as a job runs it: folding in each map, and merging in the reducer.

A key's value in the shuffle is a tuple, with a state for each of the aggregator's leaves: those
within an Aggregate, or else itself.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from mr_dask.aggregators.aggregate import Aggregate
from mr_dask.aggregators.base import Aggregator
from mr_dask.aggregators.built_in import Count
from mr_dask.core.errors import MapReduceError, UsageError
from mr_dask.core.functions import Pair
from mr_dask.core.showing import brief
from mr_dask.kernel.folds import Fold
from mr_dask.kernel.state_table import StateTable
from mr_dask.kernel.states import UserStates

NEVER_SKIPPED = "An error in an aggregator is never skipped as a bad record."


def folds_in_maps(function: Any) -> bool:
    """Whether it is an aggregator, other than a bare Sum(), Min() or Max()."""
    is_bare = isinstance(function, Fold) and function._is_bare
    return isinstance(function, Aggregator) and not is_bare


def combiner_and_reducer(combiner: Any, reducer: Any) -> tuple[Any, Any]:
    """What a job that was given these runs on each side of its shuffle."""
    return (
        (MapSide(reducer), ReduceSide(reducer)) if folds_in_maps(reducer) else (combiner, reducer)
    )


class MapSide:
    def __init__(self, aggregator: Aggregator) -> None:
        self._leaves = _leaves_of(aggregator)

    def new_table(self, pickler: Any, budget: int, max_pair_size: int) -> StateTable:
        columns = [
            UserStates(leaf, None, pickler, max_pair_size)
            if isinstance(leaf, _Checked)
            else leaf._states(leaf, leaf._field, pickler, max_pair_size)
            for leaf in self._leaves
        ]
        # One key's states may fill the table, and must then fit in one pair.
        return StateTable(columns, min(budget, max_pair_size // 2), max_pair_size)


class ReduceSide:
    def __init__(self, aggregator: Aggregator) -> None:
        self._aggregator = aggregator
        self._leaves = _leaves_of(aggregator)

    def __call__(self, key: Any, rows: Iterable[tuple[Any, ...]]) -> list[Pair]:
        leaves, rows = self._leaves, iter(rows)
        states = list(next(rows))
        for place, leaf in enumerate(leaves):
            if type(leaf) is not _Checked:
                states[place], packed = leaf._accumulator(), states[place]
                states[place].absorb(packed)
        for row in rows:
            for place, leaf in enumerate(leaves):
                if type(leaf) is _Checked:
                    states[place] = leaf.merge(states[place], row[place])
                else:
                    states[place].absorb(row[place])
        return [(key, _result(self._aggregator, iter(states)))]


class _Checked:
    """A user's aggregator. That includes a subclass of one of ours, which may change any step."""

    def __init__(self, aggregator: Aggregator) -> None:
        self._aggregator = aggregator

    def start(self) -> Any:
        try:
            return self._aggregator.start()
        except Exception as error:
            error.add_note(NEVER_SKIPPED)
            raise

    def add(self, state: Any, value: Any) -> Any:
        try:
            return self._returned(state, self._aggregator.add(state, value), "add")
        except Exception as error:
            if not isinstance(error, MapReduceError):
                error.add_note(f"The value was {brief(value)}.")
                error.add_note(NEVER_SKIPPED)
            raise

    def merge(self, state: Any, later_state: Any) -> Any:
        return self._returned(state, self._aggregator.merge(state, later_state), "merge")

    def _returned(self, state: Any, new_state: Any, step: str) -> Any:
        if new_state is None and isinstance(state, list | set | dict):
            raise UsageError(
                f"{type(self._aggregator).__name__}.{step} returned None.\n"
                "End it with `return state`, even if it changes the state in place."
            )
        return new_state


def _leaves_of(aggregator: Aggregator) -> list[Any]:
    if type(aggregator) is Aggregate:
        return [leaf for part in aggregator._parts.values() for leaf in _leaves_of(part)]
    is_built_in = type(aggregator).__module__ == Count.__module__
    return [aggregator if is_built_in else _Checked(aggregator)]


def _result(aggregator: Aggregator, states: Iterator[Any]) -> Any:
    if type(aggregator) is Aggregate:
        return {name: _result(part, states) for name, part in aggregator._parts.items()}
    return aggregator.finish(next(states))
