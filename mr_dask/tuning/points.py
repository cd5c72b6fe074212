"""One point of a sweep, and what its runs measured."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from mr_dask.core.history import TaskAttempt, without_guests
from mr_dask.core.sizes import Size, format_size
from mr_dask.protocol.file_input import AUTO
from mr_dask.protocol.planning.splitting import busiest_load
from mr_dask.result import JobResult
from mr_dask.views.wording import counted, format_seconds


@dataclass(frozen=True)
class Crew:
    """Some of a cluster's workers. `cores` counts only those that their threads can use."""

    addresses: Sequence[str]
    slots: int
    cores: int

    @property
    def is_crowded(self) -> bool:
        return self.slots > self.cores


def choose_crew(hosts: Mapping[str, tuple[str, int, int]], count: int) -> Crew:
    """`count` workers, spread over the machines. `hosts` gives each one's host, threads, cores."""
    by_host: dict[str, list[str]] = {}
    for address in sorted(hosts):
        by_host.setdefault(hosts[address][0], []).append(address)
    in_turn = sorted(
        hosts, key=lambda address: (by_host[hosts[address][0]].index(address), address)
    )
    chosen = in_turn[:count]
    slots = cores = 0
    for neighbours in by_host.values():
        threads = sum(hosts[address][1] for address in neighbours if address in chosen)
        slots += threads
        cores += min(threads, hosts[neighbours[0]][2])
    return Crew(chosen, slots, cores)


class Place(NamedTuple):
    """Where a point lies. `size` is a number of bytes, or "auto"."""

    size: Size
    workers: int
    divided: bool = False

    def __str__(self) -> str:
        division = " with division" * self.divided
        return f"{name_of(self.size)} on {counted(self.workers, 'worker')}{division}"


def name_of(size: Size) -> str:
    return size if isinstance(size, str) else format_size(size)


@dataclass(frozen=True, repr=False)
class Point:
    """The timed runs at one block size and worker count.

    Attributes:
        block_size: For "auto", the longest split that it gave.
        times: Each run's seconds, in the order run.
        typical: The run with the median time, or the quicker of the middle two.
        speedup: Against the fewest workers, at the same block size.
        same_as: Another size that gives the same splits, and whose runs these are.
    """

    block_size: int
    crew: Crew
    times: Sequence[float]
    typical: JobResult
    speedup: float = 1.0
    auto: bool = False
    divided: bool = False
    same_as: int | None = None

    def __str__(self) -> str:
        return str(Place(self.size, self.workers, self.divided))

    def __repr__(self) -> str:
        return f"<{self}: {format_seconds(self.seconds)}>"

    @property
    def size(self) -> Size:
        return AUTO if self.auto else self.block_size

    @property
    def workers(self) -> int:
        return len(self.crew.addresses)

    @property
    def seconds(self) -> float:
        return statistics.median(self.times)

    @property
    def spread(self) -> float:
        """From the quickest run to the slowest, in seconds."""
        return max(self.times) - min(self.times)

    @cached_property
    def tasks(self) -> list[TaskAttempt]:
        return without_guests(task for stage in self.typical.stages for task in stage.tasks)

    @cached_property
    def maps(self) -> list[TaskAttempt]:
        """The tasks that read the first job's splits."""
        return [task for task in self.typical.stages[0].tasks if task.kind == "map"]

    @cached_property
    def lengths(self) -> list[int]:
        return [task.input_bytes for task in self.maps]

    @property
    def splits(self) -> int:
        return len(self.maps)

    @property
    def divisions(self) -> int:
        """How many pieces the tasks gave to idle cores."""
        return sum(task._pieces - 1 for task in self.tasks)

    @property
    def core_utilisation(self) -> float:
        """The tasks' CPU time, as a share of what the cores could have given."""
        cpu_seconds = sum(task.cpu_seconds for task in self.tasks)
        return cpu_seconds / (self.typical.seconds * self.crew.cores)

    @property
    def idle_share(self) -> float:
        """The part of the map stage for which slots have no split left to take."""
        capacity = self.crew.slots * busiest_load(self.lengths, self.crew.slots)
        return 1 - sum(self.lengths) / capacity if capacity else 0

    @property
    def remote_bytes(self) -> int | None:
        """None where the filesystem does not say which hosts hold a block."""
        counters = self.typical.stages[0].counters
        is_known = counters["LOCAL_BYTES"] or counters["REMOTE_BYTES"]
        return counters["REMOTE_BYTES"] if is_known else None


def measured(points: Sequence[Point]) -> list[Point]:
    """Those with runs of their own."""
    return [point for point in points if point.same_as is None]


def widest(points: Sequence[Point]) -> list[Point]:
    """The points with the most workers that all had a core, by rising size and then "auto"."""
    if not points:
        return []
    roomy = [point.workers for point in points if not point.crew.is_crowded]
    workers = max(roomy, default=min(point.workers for point in points))
    chosen = [point for point in points if point.workers == workers]
    return sorted(chosen, key=lambda point: (point.auto, point.block_size))
