"""Several aggregators over the same values."""

from typing import Any

from mr_dask.aggregators.base import Aggregator
from mr_dask.core.errors import UsageError
from mr_dask.core.showing import brief

_EXAMPLE = 'Aggregate(n=Count(), ms=Mean("ms"))'


class Aggregate(Aggregator):
    """A dict of each aggregator's result under its name, which a table takes as its columns."""

    def __init__(self, /, *unnamed: object, **aggregators: Aggregator) -> None:
        if unnamed or not aggregators:
            raise UsageError(f"Aggregate needs aggregators by name.\nWrite it as {_EXAMPLE}.")
        for name, given in aggregators.items():
            if isinstance(given, Aggregator):
                continue
            shown, remedy = brief(given), f"Give an aggregator, as in {_EXAMPLE}."
            if isinstance(given, type) and issubclass(given, Aggregator):
                shown = given.__name__
                remedy = f"Give an instance, not the class: {shown}()."
            raise UsageError(f"Aggregate's {name} cannot be {shown}.\n{remedy}")
        self._parts = aggregators

    def start(self) -> Any:
        return [part.start() for part in self._parts.values()]

    def add(self, state: Any, value: Any) -> Any:
        parts = zip(self._parts.values(), state, strict=True)
        return [part.add(own, value) for part, own in parts]

    def merge(self, state: Any, later_state: Any) -> Any:
        parts = zip(self._parts.values(), state, later_state, strict=True)
        return [part.merge(own, later) for part, own, later in parts]

    def finish(self, state: Any) -> Any:
        parts = zip(self._parts.items(), state, strict=True)
        return {name: part.finish(own) for (name, part), own in parts}

    def __repr__(self) -> str:
        parts = ", ".join(f"{name}={part!r}" for name, part in self._parts.items())
        return f"{type(self).__name__}({parts})"
