"""Notices state that a task keeps from record to record, which a cut would lose."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import fields
from typing import Any, TypeVar

from mr_dask.core.context import RunCache, TaskContext, state_of
from mr_dask.tasks.reach import StateWatch

T = TypeVar("T")

_CONTEXT_FIELDS = {field.name for field in fields(TaskContext)}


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
        self._is_later_piece = False

    def watch(self, context: TaskContext) -> None:
        self._contexts.append(context)
        step = state_of(context)
        step.cache = _WatchedCache(step.cache, self._watch_cached)

    def begin_later_piece(self) -> None:
        """It must not start from what another task left here, which it might undo by its end."""
        self._is_later_piece = True
        if reason := self.why_whole():
            raise NotDivisible(reason)

    def why_whole(self) -> str | None:
        asked: Iterable[str | None] = (state_of(each).asked_for for each in self._contexts)
        if name := next(filter(None, asked), None):
            return f"its code asks for the task's {name}"
        if added := {name for each in self._contexts for name in vars(each)} - _CONTEXT_FIELDS:
            return f"its code keeps {min(added)} on the task's context"
        return next(filter(None, (watch.change() for watch in self._watches)), None)

    def _watch_cached(self, key: Hashable, value: Any) -> None:
        # Should another stage have used it first, it is watched from now on.
        watch = self._baselines.get(("cached", key), lambda: StateWatch([value]))
        self._watches.append(watch)
        if self._is_later_piece:
            watch.change()  # It remembers, so the piece is refused at its end.


class _WatchedCache(RunCache):
    """One attempt's view of `task_context().cached`, which notes the values that it uses."""

    def __init__(self, cache: RunCache, note: Callable[[Hashable, Any], None]) -> None:
        super().__init__()
        self._cache, self._note = cache, note

    def _load(self, key: Hashable, load: Callable[[], T]) -> T:
        self._note(key, value := self._cache.get(key, load))
        return value
