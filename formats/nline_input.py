"""A map task for every few lines, as when each line names a piece of work."""

import math
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Unpack

from mr_dask.core.context import StepState, TaskContext, attempt_of, state_of
from mr_dask.core.sizes import KIB
from mr_dask.formats.text_input import TextInputFormat
from mr_dask.protocol.file_input import FileOptions, Paths
from mr_dask.protocol.file_split import FileSplit, line_blocks
from mr_dask.protocol.planning import compressed
from mr_dask.protocol.planning.context import PlanContext
from mr_dask.protocol.planning.splitting import FileLayout, check_split_count, parse_count
from mr_dask.storage.seek.index import SEEKABLE_CODECS
from mr_dask.storage.status import FileStatus

_SAMPLE_SIZE = 64 * KIB
_REMEDY = "Raise lines_per_split (--lines-per-split)"


@dataclass(frozen=True)
class _LinesSplit(FileSplit):
    """Begins and ends exactly where lines do."""

    def _record_starts(self, delimiter_length: int = 1) -> tuple[int, int]:
        return self.start, self.end - 1


class NLineInputFormat(TextInputFormat):
    """Records as in TextInputFormat, with `lines_per_split` of them in each split.

    Planning reads each file once, to find its lines.
    """

    _starts_anywhere = _joins_lines = False

    def __init__(
        self,
        paths: Paths,
        lines_per_split: int = 1,
        *,
        delimiter: str | bytes | None = None,
        encoding: str | None = "utf-8",
        errors: str = "strict",
        **options: Unpack[FileOptions],
    ) -> None:
        super().__init__(paths, delimiter, encoding, errors, **options)
        self.lines_per_split = parse_count(lines_per_split, "lines_per_split")

    def get_splits(self, context: PlanContext) -> Sequence[FileSplit]:
        layouts = self._lay_out(context)
        if context.estimate:
            cuts: Sequence[Sequence[int]] = self._guess_cuts(layouts)
        else:
            cuts = context.map(self._find_cuts, [layout.file for layout in layouts])
        check_split_count(sum(len(offsets) - 1 for offsets in cuts), _REMEDY)
        to_index = [
            layout
            for layout, offsets in zip(layouts, cuts, strict=True)
            if len(offsets) > 2 and layout.file.compression in SEEKABLE_CODECS
            if not (context.estimate or layout.whole_reason)
        ]
        compressed.build_indexes(to_index, context)
        splits: list[FileSplit] = []
        for layout, offsets in zip(layouts, cuts, strict=True):
            layout.plain_length, layout.whole_reason = offsets[-1], None
            layout.split_size = max(offsets[-1] // max(len(offsets) - 1, 1), 1)
            layout.size_reason, layout.estimated = "lines_per_split", context.estimate
            ranges = map(layout.split, offsets, offsets[1:])
            splits += (split._with_type(_LinesSplit) for split in ranges)
        return splits

    def _find_cuts(self, file: FileStatus) -> list[int]:
        """The offset of each split's first line, and then the file's end."""
        whole = FileSplit(file, 0, file.length, whole=True)
        # A line that is too long is for the map task to report, or to skip.
        lenient = TaskContext(path=file.path, _step=StepState(max_bad_records=1 << 62))
        runs: Iterable[Iterable[tuple[int, Any]]]
        if self._transcodes:
            runs = super()._transcoded(whole, lenient)
        else:
            runs = line_blocks(whole, lenient, self._delimiter)
        cuts: list[int] = []
        lines = end = 0
        for run in runs:
            offsets = list(map(itemgetter(0), run))
            cuts += offsets[-lines % self.lines_per_split :: self.lines_per_split]
            lines, end = lines + len(offsets), offsets[-1] + 1
            if len(cuts) > attempt_of(lenient).settings.max_splits:
                check_split_count(len(cuts), _REMEDY, "at least ")
        end = max(end, *((bad.offset or 0) + 1 for bad in state_of(lenient).bad_records), 0)
        return [0, *cuts[1:], max(end, 0 if file.compression else file.length)] if end else [0]

    def _guess_cuts(self, layouts: Sequence[FileLayout]) -> list[list[int]]:
        """From the first lines of the largest file."""
        if not layouts:
            return []
        largest = max((layout.file for layout in layouts), key=lambda file: file.length)
        with FileSplit(largest, 0, min(_SAMPLE_SIZE, largest.length)).open() as stream:
            sample = stream.read(_SAMPLE_SIZE)
        lines = len(sample.split(self._delimiter) if self._delimiter else sample.splitlines())
        compressed.guess_plain_lengths([layout for layout in layouts if layout.file.compression])
        lengths = [layout.plain_length for layout in layouts]
        bytes_per_split = max(len(sample), 1) * self.lines_per_split
        counts = [math.ceil(length * lines / bytes_per_split) for length in lengths]
        check_split_count(sum(counts), _REMEDY, "about ")
        return [
            [length * number // max(count, 1) for number in range(count + 1)]
            for length, count in zip(lengths, counts, strict=True)
        ]

    def _transcoded(
        self, split: FileSplit, context: TaskContext
    ) -> Generator[Iterable[Any], None, None]:
        """Such a file can only be decoded from its start."""
        whole = FileSplit(split.file, 0, split.file.length, whole=True)
        for run in super()._transcoded(whole, context):
            for offset, line in run:
                if offset >= split.end:
                    return
                if offset >= split.start:
                    yield [(offset, line)]
