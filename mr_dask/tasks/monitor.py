"""A running attempt's instruments: what it has done, where it is, and the means to stop it."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from queue import SimpleQueue
from typing import Any

from mr_dask.core.attempt import Attempt
from mr_dask.core.context import TaskContext, split_of, state_of
from mr_dask.kernel.calls import Calls, Pulse
from mr_dask.protocol.file_split import FileSplit
from mr_dask.protocol.reading import RecordReader
from mr_dask.tasks.messages import NOT_ASKED, Vitals


class Monitor:
    """`vitals`, `ask_to_divide` and `cancel` are for other threads."""

    def __init__(self, attempt: Attempt) -> None:
        self.attempt = attempt
        self.pulse = Pulse()
        self.contexts: list[TaskContext] = []
        self.reader: object = None
        # Where in its file a later piece of a divided map begins.
        self.first_offset = 0
        # The calls of each step's function, which know the record that it is working on.
        self.calls: dict[TaskContext, Calls] = {}
        # The step that raised, unless it was the last: its error passes through all the later ones.
        self.culprit: TaskContext | None = None
        self.is_sorting = False
        self.phases: defaultdict[str, float] = defaultdict(float)
        # What it has gathered for the client.
        self.result_bytes = 0
        self.waits = 0
        self.from_driver: SimpleQueue[Any] = SimpleQueue()
        # How many pieces the driver would like it to give up, and what it has answered so far.
        self.pieces_wanted = 0
        self.division = NOT_ASKED
        # Gives its worker's thread to another task, as it has begun a long wait.
        self.step_aside: Callable[[], None] = lambda: None
        # The latest vitals of an attempt that runs in another process.
        self.relayed: Vitals | None = None

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.phases[name] += time.perf_counter() - start

    @contextmanager
    def sorting(self) -> Iterator[None]:
        """What fails in here is not the fault of the record that the mapper has paused at."""
        calls, self.calls, self.is_sorting = self.calls, {}, True
        with self.phase("sort"):
            yield
        self.calls, self.is_sorting = calls, False

    def beat(self) -> None:
        self.attempt.signs_of_life += 1
        self.attempt.stop_if_cancelled()

    def vitals(self) -> Vitals:
        if self.relayed:
            beats = self.relayed.beats + self.attempt.signs_of_life
            return replace(self.relayed, beats=beats, waits=self.waits)
        done = self.attempt.bytes_done or self.pulse.bytes_merged
        if isinstance(reader := self.reader, RecordReader):
            with suppress(Exception):  # A user's reader may have closed under us.
                done = max(done, int(reader.get_progress() * split_of(self.contexts[0]).length))
        counters = [
            self.attempt.counters,
            *(state_of(context).counters for context in self.contexts),
        ]
        counted = sum(sum(list(counter.values())) for counter in counters)
        beats = self.pulse.beats + self.attempt.signs_of_life + counted + done
        mapped = self._bytes_mapped()
        done = done if mapped is None else mapped
        return Vitals(beats, done, self.result_bytes, self.waits, self.division)

    def _bytes_mapped(self) -> int | None:
        """Where that is known. A costly mapper may be minutes behind what has been read."""
        if not self.contexts or (split := split_of(context := self.contexts[0])) is None:
            return None
        if (total := self.attempt.record_count) and len(split._members()) < 2:
            calls = self.calls.get(context)
            mapped = calls.records_in if calls else state_of(context).counters["MAP_INPUT_RECORDS"]
            return int(split.length * mapped / total)
        locate = self.attempt.record_offset
        if locate and isinstance(split, FileSplit) and not split.file.compression:
            with suppress(Exception):  # Its reader may have closed under us.
                offset = (locate() or 0) - (self.first_offset or split.start)
                return min(max(offset, 0), self.attempt.bytes_done)
        return None

    def ask_to_divide(self, pieces: int) -> None:
        self.pieces_wanted, self.pulse.asked = pieces, True

    def cancel(self) -> None:
        self.attempt.cancelled = self.pulse.cancelled = True
