"""What the attempts of one run share within one process."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Set
from functools import partial
from pathlib import Path
from typing import Any

from mr_dask.core.attempt import Attempt
from mr_dask.core.context import RunCache
from mr_dask.core.key_types import KeyTypes
from mr_dask.core.settings import Settings
from mr_dask.core.sizes import MIB
from mr_dask.tasks.messages import PROGRAM, Assignment, MissingInput, Outcome, files_of
from mr_dask.tasks.monitor import Monitor
from mr_dask.tasks.shipping.pickling import SharedCode, unpack
from mr_dask.tasks.shipping.side_files import write_side_files
from mr_dask.tasks.shuffle.locations import MapLocations
from mr_dask.tasks.shuffle.store import DiskStore, PeerStore, ShuffleStore

# Beyond this, larger spills save little merging, and cost cache misses.
_MAX_BUDGET = 512 * MIB


def memory_budget(settings: Settings, memory_limit: int, threads: int) -> int:
    """A quarter of a thread's share, since Dask kills a worker at 95 % and cannot spill ours."""
    return settings.task_memory or min(_MAX_BUDGET, memory_limit // threads // 4)


class Workspace(ABC):
    """A subclass says how the driver and the other workers are reached."""

    # Without any, a task is never asked to divide.
    has_peers = True

    def __init__(
        self, run_id: str, settings: Settings, worker: str, folder: Path, memory_budget: int
    ) -> None:
        self.run_id = run_id
        self.settings = settings
        self.worker = worker
        self.folder = folder
        self.memory_budget = memory_budget
        self.code = SharedCode(grows=True)
        self.store = DiskStore(folder)
        self.user_cache = RunCache()
        # How the user's objects were before any task had used them.
        self.baselines = RunCache()
        self._cache = RunCache()

    @abstractmethod
    def download(self, name: str) -> Any:
        """What the driver has published under this name."""

    @abstractmethod
    def ask(self, worker: str, question: str, arguments: Any, monitor: Monitor) -> Any:
        """Call a method of another worker's DiskStore. Raises OSError without an answer."""

    @abstractmethod
    def wait_for_driver(self, monitor: Monitor) -> Any:
        """Until it says to proceed. Returns what it sent along."""

    def report_soon(self) -> None:
        """An attempt has news that the driver is waiting for."""

    def is_near(self, worker: str) -> bool:
        """Whether that worker's files may be on a disk that this one sees."""
        return worker == self.worker

    def store_of(self, worker: str, monitor: Monitor) -> ShuffleStore:
        if worker == self.worker:
            return self.store
        return PeerStore(partial(self.ask, worker, monitor=monitor))

    def load_program(self, packed: bytes) -> None:
        def load() -> Any:
            program, self.code = unpack(packed)
            return program

        self._cache.get(PROGRAM, load)

    def monitor(self, serial: int) -> Monitor:
        """The instruments for a new attempt."""
        attempt = Attempt(
            run_id=self.run_id,
            serial=serial,
            settings=self.settings,
            memory_budget=self.memory_budget,
            scratch=str(self.folder),
            classes=self.code.classes,
            key_types=KeyTypes(self.code),
        )
        return Monitor(attempt)

    def shared(self, name: str) -> Any:
        return self._cache.get(name, lambda: self.download(name))

    def locations(self, name: str) -> tuple[list[MapLocations], Set[int]]:
        """Where a shuffle's map outputs are, and the ranks of those that are yet to come."""

        def resolve() -> tuple[list[MapLocations], Set[int]]:
            table = self.download(name)
            base = self.locations(table.base)[0] if table.base else []
            return table.applied_to(base), table.lacking

        return self._cache.get(name, resolve)

    def name_of(self, assignment: Assignment) -> str:
        """For logs, such as "wordcount map 3"."""
        name = f"scan {assignment.task.part}"
        if assignment.stage is not None:
            program = self.shared(PROGRAM)
            step = program.stages[assignment.stage].steps[0]
            name = f"{program.jobs[step.job].name} {step.kind} {assignment.numbers[0]}"
        return f"{name}, attempt {assignment.attempt}" if assignment.attempt else name

    def keep(self, assignment: Assignment, outcome: Outcome) -> Outcome:
        """Begin to serve an attempt's map output. Returns what is left to tell the driver."""
        for shuffle_id, output in () if outcome.problem else outcome.outputs.items():
            try:
                self.store.register(shuffle_id, assignment.serial, output)
            except OSError as error:
                outcome.problem = MissingInput(f"its own output was lost: {error}")
        outcome.outputs = {}
        if (weight := assignment.stands_for) != 1:
            partitions, sizes = outcome.partition_sizes if weight else ((), ())
            outcome.partition_sizes = partitions, [size * weight for size in sizes]
        return outcome

    def clear(self) -> None:
        """At the end. What refers to itself would otherwise wait for the garbage collector."""
        self.store.remove()
        self.user_cache.clear()
        self.baselines.clear()
        self._cache.clear()

    def side_files(self, job: int) -> dict[str, str]:
        def write() -> dict[str, str]:
            folder = Path(tempfile.mkdtemp(prefix="files-", dir=self.folder))
            return write_side_files(self.download(files_of(job)), folder)

        return self._cache.get(files_of(job), write)
