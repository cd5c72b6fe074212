"""Binary records of one length, with nothing between them."""

import struct
from collections.abc import Generator, Iterable
from operator import itemgetter, length_hint
from typing import Unpack

from mr_dask.core.attempt import Attempt
from mr_dask.core.context import TaskContext, attempt_of
from mr_dask.core.errors import InputError, UsageError
from mr_dask.core.sizes import Size, format_size, parse_size
from mr_dask.protocol.file_input import FileInputFormat, FileOptions, Paths
from mr_dask.protocol.file_split import FileSplit
from mr_dask.protocol.reading import ChainedReader

# Binary data does not have so many line ends at even steps by chance.
_LINES_CHECKED = 4


class FixedLengthInputFormat(FileInputFormat[int, bytes]):
    """Every `record_length` bytes are a record: their offset, and the bytes."""

    _starts_anywhere = True

    def __init__(self, paths: Paths, record_length: Size, **options: Unpack[FileOptions]) -> None:
        super().__init__(paths, **options)
        self.record_length = parse_size(record_length, "record_length")

    def create_record_reader(
        self, split: FileSplit, context: TaskContext
    ) -> ChainedReader[int, bytes]:
        if self.record_length > (limit := attempt_of(context).settings.max_record_size):
            raise UsageError(
                f"record_length is over the limit of {format_size(limit)}.\n"
                "Check record_length (--record-length), or raise mr-dask.max-record-size."
            )
        return ChainedReader(self._runs(split, context))

    def _runs(
        self, split: FileSplit, context: TaskContext
    ) -> Generator[Iterable[tuple[int, bytes]], None, None]:
        attempt, length = attempt_of(context), self.record_length
        size = max(attempt.settings.read_buffer_size // length, 1) * length
        # As in Hadoop, a record belongs to the split that holds its first byte.
        offset, end = (place + -place % length for place in (split.start, split.end))
        with split.open() as stream:
            stream.seek(offset)
            while data := stream.read(size if split.whole else min(size, end - offset)):
                if not offset:
                    self._check_line_ends(data, split.path)
                partial = len(data) % length
                yield self._records(offset, data[: len(data) - partial], attempt)
                offset += len(data)
                if partial:
                    context.bad_record(
                        f"the last record has only {partial:,} of its {length:,} bytes.\n"
                        "Check record_length (--record-length), which counts any line end, and "
                        "that the file is complete.",
                        offset=offset - partial,
                    )

    def _check_line_ends(self, head: bytes, path: str) -> None:
        """Lines that are a line end longer than a record would drift out of step, unnoticed."""
        lines = head[: _LINES_CHECKED * (self.record_length + 2)].splitlines(keepends=True)
        length, *others = {len(line) for line in lines[:_LINES_CHECKED]}
        are_even_lines = len(lines) >= _LINES_CHECKED and not others
        if are_even_lines and length - self.record_length in (1, 2) and length % self.record_length:
            raise InputError(
                f"{path}: its lines have {length:,} bytes with their line ends, but records have "
                f"{self.record_length:,}.\nPass record_length={length} (--record-length)."
            )

    def _records(self, offset: int, data: bytes, attempt: Attempt) -> Iterable[tuple[int, bytes]]:
        length, end = self.record_length, offset + len(data)
        offsets, attempt.read_to = iter(range(offset, end, length)), end
        attempt.record_offset = lambda: end - (length_hint(offsets) + 1) * length
        return zip(offsets, map(itemgetter(0), struct.iter_unpack(f"{length}s", data)), strict=True)
