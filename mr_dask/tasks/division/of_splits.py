"""Dividing a map: between the files of a combined split, at an offset, or after so many records."""

import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Any, TypeAlias

from xxhash import xxh3_64

from mr_dask.core.context import TaskContext, state_of
from mr_dask.core.sizes import KIB
from mr_dask.core.why_whole import MOSTLY_READING
from mr_dask.formats.combine_file_input import CombinedSplit, CombineFileInputFormat
from mr_dask.formats.dask_input import DaskInputFormat
from mr_dask.kernel.values import encode_values
from mr_dask.protocol.file_split import file_splits
from mr_dask.protocol.input import InputFormat
from mr_dask.protocol.reading import ChainedReader, RecordReader
from mr_dask.protocol.split import InputSplit
from mr_dask.tasks.bad_records import Tentative
from mr_dask.tasks.division.divider import Divider, Pace, Runs
from mr_dask.tasks.division.guard import is_ours
from mr_dask.tasks.division.rulers import MemberRuler, OffsetRuler, RecordRuler, Ruler
from mr_dask.tasks.work import Work

Opener: TypeAlias = Callable[[InputSplit], AbstractContextManager[Iterable[Any]]]

# A piece begins to read this far before its start, which is more than any delimiter or marker.
_MARGIN = 16 * KIB
_MAX_DIGESTED = 64 * KIB
# A later piece repeats the reading, so that must be a small part of a task's time.
_MOST_READING = 0.5
_MOST_READING_IN_DOUBT = 0.15
_END = object()


class SplitDivider(Divider):
    """Gives the records of `split`, or its batches, that lie within the attempt's bounds."""

    def __init__(
        self,
        work: Work,
        input_format: InputFormat[Any, Any],
        split: InputSplit,
        context: TaskContext,
        in_batches: bool,
    ) -> None:
        super().__init__(work)
        self._context, self._attempt = context, work.monitor.attempt
        self._format, self._inner = input_format, input_format
        self._members: MemberRuler | None = None
        if isinstance(input_format, CombineFileInputFormat) and _has_our_reader(input_format):
            self._inner = input_format.format
            if not in_batches:
                self._members = MemberRuler([each.length for each in split._members()])
                self._members.current = self._members.members_of(self.bounds).start - 1
        self._whole_split = split
        self._in_batches = in_batches
        # Our readers give the same records every time, keep no count, and know their offsets.
        # A collection's partition is computed by the user's code, which need not.
        is_computed = isinstance(self._inner, DaskInputFormat)
        self._is_steady = _has_our_reader(self._inner) and not is_computed
        self._is_ours = self._is_steady and not in_batches
        self._offsets: OffsetRuler | None = None
        self._records, self._seams = RecordRuler(), _Seams(work)
        self._reader: Iterable[Any] = ()
        self._run_end = sys.maxsize
        self._total_hint = self._batch_rows = self._count_at_last_read = 0
        self._fetch_seconds = 0.0
        self._is_guessing = False
        self._note_split()

    def _note_split(self) -> None:
        """What is left of the split after any cuts between members, and if it has offsets."""
        self._split = split = self._whole_split
        if members := self.bounds.members:
            self._split = split = CombinedSplit.of(split._members()[members.start : members.stop])
        parts = file_splits([split])
        if not (self._is_ours and len(parts) == 1 and self.bounds.unit != "record"):
            return
        delimiter = getattr(self._inner, "_delimiter", None) or b""
        is_packed = parts[0].whole and parts[0].file.compression
        if not is_packed and len(delimiter) < _MARGIN and self._inner._narrow(parts[0], 0, 1):
            self._offsets = OffsetRuler(self._attempt, parts[0].end)

    def runs(self, open_reader: Opener) -> Runs:
        split, start, stack = self._split, self.bounds.start, ExitStack()
        if self._offsets:
            split = self._from_offset(start) if start else split
        state_of(self._context).disowns = self._disowns
        try:
            with self._uncounted(bool(start)):
                self._reader = stack.enter_context(open_reader(split))
                self._total_hint = len(self._reader) if isinstance(self._reader, list) else 0
                runs = self._leaves(self._reader, self._members)
                first = self._skip(runs, start) if self.bounds.unit == "record" and start else ()
            seam = self._seams.at(self._records.count, start)
            stopped = first is None or (yield from self._pass_on(iter(first), runs))
            if not self._is_ours:
                self._work.outcome.seams = (
                    seam,
                    self._seams.at(self._records.count, self.bounds.stop),
                )
            # What a reader counts as it closes is for the piece that reads its last record.
            with self._uncounted(stopped):
                stack.close()
        finally:
            stack.close()

    def _from_offset(self, start: int) -> InputSplit:
        [part] = file_splits([self._split])
        skip = max(start - _MARGIN - part.start, 0)
        narrowed = self._inner._narrow(part, skip, part.length - skip)
        assert narrowed
        return CombinedSplit.of([narrowed]) if self._members else narrowed

    def _leaves(
        self, reader: Iterable[Any], members: MemberRuler | None
    ) -> Iterator[Iterable[Any]]:
        """The reader's blocks, so that whole ones can be passed on unexamined."""
        if not isinstance(reader, ChainedReader):
            yield reader
            return
        while not (members and members.current + 1 >= members.members_of(self.bounds).stop):
            self._attempt.read_to, start = sys.maxsize, time.perf_counter()
            if (run := next(reader.runs, None)) is None:
                return
            self._fetch_seconds += time.perf_counter() - start
            self._run_end = self._attempt.read_to
            if members:
                members.current += 1
            yield from self._leaves(run, None)

    def _skip(self, runs: Iterator[Iterable[Any]], start: int) -> Iterable[Any] | None:
        """Read past the records before `start`. Returns the rest of that run, if there is one."""
        ruler, attempt = self._records, self._attempt
        # A reader's own count of its rows is not ours if it may drop some as bad.
        offered = start if self._is_ours and not state_of(self._context).max_bad_records else 0
        attempt.records_to_skip = offered
        for run in runs:
            ruler.count += offered - attempt.records_to_skip
            records = iter(run)
            while ruler.count < start and (record := next(records, _END)) is not _END:
                self._monitor.beat()
                self._note(record, start)
            offered = attempt.records_to_skip = start - ruler.count if offered else 0
            if ruler.count == start:
                return records
        return None

    def _pass_on(
        self, first: Iterator[Any], runs: Iterator[Iterable[Any]]
    ) -> Generator[Iterable[Any], None, bool]:
        """True if it stopped short of the reader's end."""
        records: Iterator[Any] | None = first
        while records is not None:
            if 0 < self._attempt.bytes_done < self._split.length:
                self._count_at_last_read = self._records.count
            self._take_turn()
            if self.bounds.unit == "record" and self._records.count == self.bounds.stop:
                return True
            if most := self._unexamined():
                before = self.count
                ended = yield from self._stretch(records, most)
                self._records.count += self.count - before
            elif not (ended := (record := next(records, _END)) is _END):
                if self.bounds.unit == "offset" and (side := self._side_of(None)):
                    if side > 0:
                        return True
                    continue
                self._note(record, self.bounds.stop)
                self._passed(1)
                yield (record,)
            if ended:
                self._is_placed = False
                records = None if (run := next(runs, None)) is None else iter(run)
        return False

    def _unexamined(self) -> int:
        """How many of the next records surely lie within the bounds, and need no digest."""
        bounds, count = self.bounds, self._records.count
        if bounds.unit == "offset":
            is_within = self.count and (bounds.stop is None or self._run_end <= bounds.stop)
            return sys.maxsize if is_within else 0
        most = sys.maxsize if bounds.stop is None else bounds.stop - count
        return most if self._is_ours else min(most - 1, _Seams.gap_after(count))

    def _note(self, record: Any, seam: int | None) -> None:
        count = self._records.count
        if self._in_batches:
            self._batch_rows = max(self._batch_rows, record.num_rows)
            record = record.num_rows, self._is_steady or list(map(str, record[:1].columns))
        if not self._is_ours:
            self._seams.add(count, record, seam)
        self._records.count = count + 1

    def _side_of(self, offset: int | None) -> int:
        """-1 before the bounds, 0 within them, 1 past them. By default, for the latest record."""
        assert self._offsets
        if offset is None or self._attempt.record_position:
            offset = self._offsets.done()
        if self.bounds.stop is not None and offset >= self.bounds.stop:
            return 1
        return -(offset < (self.bounds.start or 0))

    def _disowns(self, offset: int | None) -> bool:
        calls = self._monitor.calls.get(self._context)
        if not self._offsets or (calls and calls.busy):
            return False
        self._offsets.noted_to = max(self._offsets.noted_to, offset or 0)
        return self.bounds.unit == "offset" and self._side_of(offset) != 0

    @contextmanager
    def _uncounted(self, applies: bool) -> Iterator[None]:
        """Undo what the reader counts or notes as bad meanwhile, which is another piece's."""
        step = state_of(self._context)
        with Tentative(step, self._work.workspace.code) as tentative:
            yield
            if applies and self.bounds.unit == "record":
                tentative.undo()

    def _ruler(self) -> Ruler:
        members = self._members
        if members and not self.bounds.unit:
            if members.current + 1 < members.members_of(self.bounds).stop:
                return members
            if len(members.members_of(self.bounds)) < len(self._split._members()):
                self._note_split()
        return self._offsets or self._records

    def _left(self, seconds_each: float) -> float:
        if self._ruler() is self._records:
            self._records.total = self._estimate_total()
        return super()._left(seconds_each)

    def _estimate_total(self) -> float:
        count, attempt, length = self._records.count, self._attempt, self._split.length
        if self._total_hint:
            return self._total_hint
        if (
            attempt.record_count
            and _has_our_reader(self._inner)
            and len(self._split._members()) < 2
        ):
            return attempt.record_count / max(self._batch_rows, 1)
        progress = 0.0
        if isinstance(self._reader, RecordReader):
            with suppress(Exception):
                progress = self._reader.get_progress()
        if not progress and attempt.bytes_done < length:
            progress = (attempt.bytes_done - attempt.settings.read_buffer_size) / length
        self._is_guessing = not 0 < progress <= 1
        if not self._is_guessing:
            return count / progress
        # With nothing to go by, each piece gets as many records as the last read has given so far.
        lately = count - (self._count_at_last_read if attempt.bytes_done >= length else 0)
        return count + lately * (self._monitor.pieces_wanted + 1)

    def _why_whole(self, pace: Pace) -> str | None:
        if self._work.guard and self._ruler() is not self._members and self._is_said_to_be_whole():
            return f"{type(self._inner).__name__} says that its file cannot be split"
        if self._ruler() is not self._records or (self._is_ours and self._attempt.record_count):
            return None
        fetching = self._fetch_seconds / self._records.count
        reading = (fetching + pace.reading_seconds / pace.records) * pace.records / pace.seconds
        if reading > (_MOST_READING_IN_DOUBT if self._is_guessing else _MOST_READING):
            return MOSTLY_READING
        return None

    def _is_said_to_be_whole(self) -> bool:
        """Ours mean only that their readers cannot start in the middle."""
        says = getattr(self._inner, "is_splittable", None)
        if says is None or is_ours(says):
            return False
        return not all(says(part.file) for part in file_splits([self._split]))


def _has_our_reader(input_format: InputFormat[Any, Any]) -> bool:
    return all(map(is_ours, [input_format.create_record_reader, *input_format._borrowed_code()]))


class _Seams:
    """Digests of some of the records, to show that a reader gave two pieces the same ones."""

    def __init__(self, work: Work) -> None:
        self._code = work.workspace.code
        self._sampled = xxh3_64()
        self._before_seam = b""

    @staticmethod
    def gap_after(count: int) -> int:
        """How many records come before the next that is sampled. Samples grow ever rarer."""
        return -count % (1 << max(count.bit_length() - 5, 0))

    def add(self, number: int, record: Any, seam: int | None) -> None:
        is_sampled, is_last = not self.gap_after(number), number + 1 == seam
        if is_sampled or is_last:
            encoded = b""
            for field in record if isinstance(record, tuple | list) else [record]:
                with suppress(Exception):  # A reader's records need not pickle.
                    encoded += encode_values([field], self._code, _MAX_DIGESTED) or b""
            self._sampled.update(encoded if is_sampled else b"")
            self._before_seam = encoded

    def at(self, count: int, seam: int | None) -> object:
        if not seam:
            return None
        return (
            count,
            self._sampled.intdigest(),
            xxh3_64(self._before_seam).intdigest() * (count == seam),
        )
