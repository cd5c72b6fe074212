"""What every aggregator is."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

from mr_dask.core.functions import Pair


class Aggregator(ABC):
    """A reducer that folds a key's values into a state, which each map begins for its own values.

    States must pickle. `add` and `merge` may change the state that they are given, and return it.
    """

    def __init__(self) -> None:
        """A subclass keeps its arguments on itself, and all else in its states."""
        super().__init__()

    @abstractmethod
    def start(self) -> Any:
        """A new state, of no values."""

    @abstractmethod
    def add(self, state: Any, value: Any) -> Any:
        """The state after one more value."""

    @abstractmethod
    def merge(self, state: Any, later_state: Any) -> Any:
        """The state of these values, followed by the later ones."""

    def finish(self, state: Any) -> Any:
        """The key's result. By default, the state itself."""
        return state

    def __call__(self, key: Any, values: Iterable[Any]) -> Iterable[Pair]:
        state = self.start()
        for value in values:
            state = self.add(state, value)
        return [(key, self.finish(state))]
