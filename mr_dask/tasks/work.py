"""What an attempt's source and sinks are given to work with."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import BinaryIO

from mr_dask.core.sizes import MIB
from mr_dask.storage.scratch import local_disk_error
from mr_dask.tasks.division.guard import NotDivisible, StateGuard
from mr_dask.tasks.messages import Assignment, Outcome
from mr_dask.tasks.monitor import Monitor
from mr_dask.tasks.shuffle.locations import MapLocations
from mr_dask.tasks.shuffle.map_output import MapOutput
from mr_dask.tasks.workspace import Workspace


@dataclass
class Work:
    """`closing` unwinds as the attempt ends. `budget` is the memory of its source, or of a sink."""

    assignment: Assignment
    workspace: Workspace
    monitor: Monitor
    outcome: Outcome
    closing: ExitStack
    budget: int
    may_divide: bool = False
    guard: StateGuard | None = None
    _later_pieces: Sequence[MapLocations] | None = None

    @property
    def is_divided(self) -> bool:
        return self.assignment.is_divided or bool(self.monitor.division.cuts)

    def require_no_state(self) -> None:
        """At the end of a piece: the next has assumed that all is still as it was at the start."""
        if self.is_divided and self.guard and (reason := self.guard.why_whole()):
            raise NotDivisible(reason)

    def continuing_writer(self) -> bytes:
        """For the Bounds of later pieces."""
        writer = self.monitor.attempt.writer
        maker = writer and writer._continuation()
        return self.workspace.code.dumps(maker) if maker else b""

    def later_pieces(self) -> Sequence[MapLocations]:
        """Where their output is, once they have all ended."""
        if self._later_pieces is None:
            self.require_no_state()
            with self.monitor.phase("wait"):
                self._later_pieces = self.workspace.wait_for_driver(self.monitor)
        return self._later_pieces or ()

    @contextmanager
    def output_file(self, shuffle_id: str) -> Iterator[BinaryIO]:
        """What is written to it, and flushed, becomes a MapOutput of the attempt's."""
        with self.workspace.store.lease_file(shuffle_id) as path:
            try:
                file = path.open("ab", buffering=MIB // 4)
            except OSError as error:
                raise local_disk_error(error, self.monitor.attempt) from None
            try:
                start = file.tell()
                yield file
                self.outcome.outputs[shuffle_id] = MapOutput(str(path), start, file.tell() - start)
            finally:
                with suppress(OSError):  # The writer has flushed, or has already failed.
                    file.close()
