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
    """Each host has a queue, largest task first. A task that has left is skipped when it is met.

    A host keeps its queue while it has no worker, so workers come and go at little cost.
    """

    def __init__(self) -> None:
        self._waiting: dict[int, T] = {}
        self._retries: dict[int, T] = {}
        self._queues: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
        # The hosts that have workers; None until the queues are made, when tasks' sizes are known.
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
            self._follow(hosts)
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

    def _follow(self, hosts: frozenset[str]) -> None:
        before, self._hosts = self._hosts, hosts
        if before is None:
            for task in self._waiting.values():
                self._enqueue(task, hosts)
            return
        for gone in sorted(before - hosts):
            for entry in self._queues.get(gone, ()):
                if (left := self._waiting.get(entry[1])) and hosts.isdisjoint(left.hosts):
                    heapq.heappush(self._queues[_ANYWHERE], entry)

    def _enqueue(self, task: T, hosts: frozenset[str]) -> None:
        for host in (*task.hosts, _ANYWHERE) if hosts.isdisjoint(task.hosts) else task.hosts:
            heapq.heappush(self._queues[host], (-task.size, task.key))

    def _pop(self, host: str) -> T | None:
        queue, hosts = self._queues.get(host), self._hosts or frozenset()
        while queue:
            task = self._waiting.get(heapq.heappop(queue)[1])
            # A worker may have come near a task that had none.
            if task and (host != _ANYWHERE or hosts.isdisjoint(task.hosts)):
                return self._waiting.pop(task.key)
        self._queues.pop(host, None)
        return None
