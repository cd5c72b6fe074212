"""Notices state that a task keeps from record to record, which a cut would lose."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

from mr_dask.core.context import RunCache, TaskContext, state_of
from mr_dask.tasks.reach import StateWatch

T = TypeVar("T")


def is_ours(thing: Any) -> bool:
    """Whether this class or function is part of the library, and not a user's or an example."""
    module = getattr(thing, "__module__", None) or ""
    return module.startswith("mr_dask.") and not module.startswith("mr_dask.examples")


class NotDivisible(BaseException):
    """Unwinds a piece, with a reason. No `except Exception` in user code can swallow it."""


class StateGuard:
    """Looks for state in one attempt: in all that its code reaches, caches or asks for.

    `baselines` is where a worker keeps its watches for the whole run.
    """

    def __init__(self, stage: Hashable, roots: Sequence[Any], baselines: RunCache) -> None:
        self._contexts: list[TaskContext] = []
        self._baselines = baselines
        self._watches = [baselines.get(stage, lambda: StateWatch(roots))]

    def watch(self, context: TaskContext) -> None:
        self._contexts.append(context)
        step = state_of(context)
        step.cache = _WatchedCache(step.cache, self._baselines, self._watches)

    def why_whole(self) -> str | None:
        asked: Iterable[str | None] = (state_of(each).asked_for for each in self._contexts)
        if name := next(filter(None, asked), None):
            return f"its code asks for the task's {name}"
        return next(filter(None, (watch.change() for watch in self._watches)), None)


class _WatchedCache(RunCache):
    """One attempt's view of `task_context().cached`, which notes the values that it uses."""

    def __init__(self, cache: RunCache, baselines: RunCache, watches: list[StateWatch]) -> None:
        super().__init__()
        self._cache, self._baselines, self._watches = cache, baselines, watches

    def _load(self, key: Hashable, load: Callable[[], T]) -> T:
        value = self._cache.get(key, load)
        # Should another stage have used it first, it is watched from now on.
        self._watches.append(self._baselines.get(("cached", key), lambda: StateWatch([value])))
        return value
