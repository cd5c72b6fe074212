"""One stage's waiting tasks, and which of them suits a worker best."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, Protocol, TypeVar

# The queue of the tasks that no worker is near.
_ANYWHERE = ""


class Placeable(Protocol):
    key: int
    size: int
    hosts: Sequence[str]
    avoid: frozenset[str]


T = TypeVar("T", bound=Placeable)


class Backlog(Generic[T]):
    """Each host has a queue, largest task first. A task that has left is skipped when it is met."""

    def __init__(self) -> None:
        self._waiting: dict[int, T] = {}
        self._retries: dict[int, T] = {}
        self._queues: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
        # The workers' hosts when the queues were made; None if they are yet to be made.
        self._hosts: frozenset[str] | None = None

    def __len__(self) -> int:
        return len(self._waiting) + len(self._retries)

    def __iter__(self) -> Iterator[T]:
        yield from self._retries.values()
        yield from self._waiting.values()

    def add(self, task: T) -> None:
        if task.avoid:
            self._retries[task.key] = task
            return
        self._waiting[task.key] = task
        if self._hosts is not None:
            self._enqueue(task, self._hosts)

    def discard(self, task: T) -> None:
        self._waiting.pop(task.key, None)
        self._retries.pop(task.key, None)

    def take_near(
        self, near: Sequence[str], hosts: frozenset[str], may_retry: Callable[[T], bool]
    ) -> T | None:
        """A task that no other worker has a better claim to than this one, on the hosts `near`."""
        for task in self._retries.values():
            if may_retry(task):
                return self._retries.pop(task.key)
        if hosts is not self._hosts:
            self._hosts = hosts
            self._queues.clear()
            for task in self._waiting.values():
                self._enqueue(task, hosts)
        for host in (*near, _ANYWHERE):
            if found := self._pop(host):
                return found
        return None

    def take_far(self) -> T | None:
        """A task of the host that has the most still to do."""
        while self._waiting and self._queues:
            if task := self._pop(max(self._queues, key=lambda host: len(self._queues[host]))):
                return task
        return None

    def _enqueue(self, task: T, hosts: frozenset[str]) -> None:
        for host in hosts.intersection(task.hosts) or (_ANYWHERE,):
            heapq.heappush(self._queues[host], (-task.size, task.key))

    def _pop(self, host: str) -> T | None:
        queue = self._queues.get(host)
        while queue:
            if task := self._waiting.pop(heapq.heappop(queue)[1], None):
                return task
        self._queues.pop(host, None)
        return None
