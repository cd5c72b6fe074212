"""StreamXmlRecordReader, which knows no XML: a record runs from one mark to another."""

import os
import re
from collections.abc import Iterator
from typing import Unpack

from mr_dask.core.context import TaskContext, attempt_of
from mr_dask.core.errors import InputError, UsageError, describe_place
from mr_dask.core.sizes import KIB, format_size
from mr_dask.formats.common.window import Window, pieces_of
from mr_dask.protocol.file_input import FileInputFormat, FileOptions, Paths
from mr_dask.protocol.file_split import FileSplit
from mr_dask.storage.status import FileStatus

_CDATA, _CDATA_END = b"<![CDATA[", re.compile(rb"\]\]>")
_LONGEST_MATCH = 64 * KIB


class MarkedInputFormat(FileInputFormat[bytes, bytes]):
    """Each key is a record with its two marks, and its value is empty.

    Args:
        slow_match: The marks are regular expressions, and do not count inside CDATA.
    """

    def __init__(
        self, paths: Paths, begin: str, end: str, slow_match: bool, **options: Unpack[FileOptions]
    ) -> None:
        super().__init__(paths, **options)
        self.begin, self.end, self.slow_match = begin, end, slow_match
        self._begin, self._end = self._compile("begin", begin), self._compile("end", end)

    def is_splittable(self, file: FileStatus) -> bool:
        """A reader that starts midway cannot tell whether it is inside CDATA."""
        return not self.slow_match

    def create_record_reader(
        self, split: FileSplit, context: TaskContext
    ) -> Iterator[tuple[bytes, bytes]]:
        attempt, (place, last) = attempt_of(context), split._record_starts()
        limit, start = attempt.settings.max_record_size, split.start
        reach = _LONGEST_MATCH if self.slow_match else len(os.fsencode(self.begin + self.end))
        attempt.record_offset = lambda: start

        def fault(problem: str) -> InputError:
            return InputError(f"{describe_place(split.path, start)}: {problem}")

        with split.open() as stream:
            pieces = pieces_of(stream, attempt.settings.read_buffer_size)
            window = Window(pieces, split.start, reach, attempt)
            while found := self._find(window, self._begin, place, last):
                start = found[0]
                found = self._find(window, self._end, start + len(found[1]), start + limit, start)
                if not found and window.end - start <= limit:
                    raise fault(
                        f"the file ends before this record's {self.end}.\n"
                        "Check the end mark, or get an intact copy of the file."
                    )
                if not found or (place := found[0] + len(found[1])) - start > limit:
                    raise fault(
                        f"this record has no {self.end} within {format_size(limit)}.\n"
                        "Check the end mark, or raise the setting mr-dask.max-record-size."
                    )
                if place > last and window.search(self._begin, last + 1, place - 1, start):
                    raise fault(
                        f"this record holds another {self.begin}, at which the next split would "
                        "start.\nGive a longer begin mark, or raise --min-split-size."
                    )
                yield bytes(window.data[start - window.base : place - window.base]), b""

    def _find(
        self, window: Window, mark: re.Pattern[bytes], place: int, last: int, keep: int = -1
    ) -> tuple[int, bytes] | None:
        while (found := window.search(mark, place, last, keep)) and self.slow_match:
            if found[1] != _CDATA:
                break
            if not (found := window.search(_CDATA_END, found[0], last, keep)):
                break
            place = found[0] + len(found[1])
        return found

    def _compile(self, name: str, mark: str) -> re.Pattern[bytes]:
        text = os.fsencode(mark)
        try:
            pattern = re.compile(
                b"%b|%b" % (re.escape(_CDATA), text) if self.slow_match else re.escape(text)
            )
        except re.error as error:
            raise UsageError(
                f"The {name} mark cannot be {mark!r}: {error.msg}.\n"
                "Give a regular expression, or leave out slowmatch."
            ) from None
        if pattern.match(b""):
            raise UsageError(
                f"StreamXmlRecordReader's {name} mark is missing, or matches empty text.\n"
                "Write -inputreader 'StreamXmlRecordReader,begin=<page>,end=</page>'."
            )
        return pattern
