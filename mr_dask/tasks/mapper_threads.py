"""Several calls of one mapper at once, for mappers that wait.

The calls run ahead in threads, and all that each does is only noted. The task's own thread then
goes through the records in order and acts out each call, so nothing after it can tell.
"""

import contextvars
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, TypeVar

from mr_dask.core.context import BadRecord, TaskContext, split_of, state_of, using_context
from mr_dask.kernel.values import snapshot
from mr_dask.tasks.shipping.pickling import SharedCode

T = TypeVar("T")
R = TypeVar("R")

# So that one slow call does not leave the other threads idle.
_CALLS_AHEAD_PER_THREAD = 3
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class _Place:
    """Where the reader stands, which is what errors and bad records go by."""

    split: Any
    path: str | None
    record_offset: Callable[[], int | None] | None
    row_offset: Callable[[int], int | None] | None

    @classmethod
    def of(cls, context: TaskContext) -> "_Place":
        attempt = state_of(context).attempt
        return cls(split_of(context), context.path, attempt.record_offset, attempt.row_offset)

    def fixed(self) -> "_Place":
        """The same, even once the reader has moved on."""
        offset = self.record_offset() if self.record_offset else None
        return _Place(self.split, self.path, lambda: offset, self.row_offset)

    def restore(self, context: TaskContext) -> None:
        attempt = state_of(context).attempt
        context.split, context.path = self.split, self.path
        attempt.record_offset, attempt.row_offset = self.record_offset, self.row_offset


class _NotingContext(TaskContext):
    """What a call that runs ahead sees. Its `effects` are for the real context, in their turn."""

    def __init__(self, real: TaskContext, code: SharedCode) -> None:
        vars(self).update(vars(real))
        self.effects: list[Callable[[], None]] = []
        self._real, self._code = real, code

    def increment(self, name: str, by: int = 1) -> None:
        state_of(self).attempt.signs_of_life += 1
        self.effects.append(partial(self._real.increment, name, by))

    def write(self, name: str, key: Any, value: Any) -> None:
        self.effects.append(partial(self._real.write, name, *snapshot((key, value), self._code)))

    def bad_record(self, error: Exception | str, *, offset: int | None = None) -> None:
        self.effects.append(partial(self._real.bad_record, error, offset=offset))


@dataclass
class _Call(Generic[T, R]):
    """`skipped` are the bad records that the reader met just before its `item`."""

    item: T
    place: _Place
    context: _NotingContext
    results: Future[list[R]]
    skipped: Sequence[BadRecord] = field(default_factory=list)


class MapperThreads(Generic[T, R]):
    """Pass the items through `ahead`, and call `results` on each as it comes out."""

    def __init__(
        self,
        mapper: Callable[[T], Iterable[R]],
        threads: int,
        context: TaskContext,
        code: SharedCode,
    ) -> None:
        self._mapper, self._context, self._code = mapper, context, code
        self._pool = ThreadPoolExecutor(threads, "mr-dask mapper")
        self._most_ahead = threads * _CALLS_AHEAD_PER_THREAD
        self._calls: deque[_Call[T, R]] = deque()
        self._current: _Call[T, R] | None = None
        self._skipped: list[BadRecord] = []

    def ahead(self, items: Iterable[T]) -> Iterator[T]:
        items, failure = iter(items), None
        while True:
            try:
                if not self._start_next(items):
                    break
            except Exception as error:  # The mapper may yet fail on an earlier record.
                failure = error
                break
            if len(self._calls) >= self._most_ahead:
                yield from self._give_oldest()
        while self._calls:
            yield from self._give_oldest()
        state_of(self._context).bad_records.extend(self._skipped)
        if failure:
            raise failure

    def results(self, item: T) -> Iterator[R]:
        call, self._current = self._current, None
        if not call:  # A batch that failed is tried again in halves.
            yield from self._mapper(item)
            return
        while not wait([call.results], _POLL_SECONDS).done:
            state_of(self._context).attempt.stop_if_cancelled()
        for effect in call.context.effects:
            effect()
        yield from call.results.result()

    def close(self) -> None:
        """Calls that are under way as the attempt fails may be stuck, and are left behind."""
        self._pool.shutdown(wait=not (self._calls or self._current), cancel_futures=True)

    def _start_next(self, items: Iterator[T]) -> bool:
        bad_records = state_of(self._context).bad_records
        known = len(bad_records)
        item = next(items, None)
        self._skipped = bad_records[known:]
        del bad_records[known:]
        if item is None:
            return False
        context = _NotingContext(self._context, self._code)
        results = self._pool.submit(contextvars.copy_context().run, self._call, item, context)
        self._calls.append(_Call(item, _Place.of(context).fixed(), context, results, self._skipped))
        self._skipped = []
        return True

    def _call(self, item: T, context: TaskContext) -> list[R]:
        with using_context(context):
            return list(self._mapper(item))

    def _give_oldest(self) -> Iterator[T]:
        self._current = call = self._calls.popleft()
        state_of(self._context).bad_records.extend(call.skipped)
        reader_place = _Place.of(self._context)
        call.place.restore(self._context)
        yield call.item
        reader_place.restore(self._context)
