"""Records of several lines, such as a log's entries with their stack traces."""

import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from typing import Any, TypeAlias

from mr_dask.core.context import TaskContext, attempt_of
from mr_dask.core.errors import UsageError
from mr_dask.core.sizes import format_size
from mr_dask.formats.common.encodings import undecodable

Pattern: TypeAlias = str | bytes | re.Pattern[str] | re.Pattern[bytes]
Run: TypeAlias = Iterable[tuple[int, Any]]


def compile_start(pattern: Pattern, encoding: str | None) -> re.Pattern[Any]:
    """For lines of text, or of bytes if there is no encoding."""
    try:
        given: re.Pattern[Any] = re.compile(pattern)
        if isinstance(given.pattern, str) == bool(encoding):
            return given
        other = given.pattern.decode(encoding) if encoding else given.pattern.encode()
        return re.compile(other, given.flags & ~re.UNICODE)
    except (re.error, TypeError, ValueError) as error:
        raise UsageError(
            f"record_start cannot be {pattern!r}: {error}.\n"
            "Give a regular expression that matches the start of a record's first line."
        ) from None


class LineJoiner:
    """Lines above a file's first match are a record too, so that none is lost.

    Args:
        owned: The first and the last offset at which the split's records can start.
        encoding: For lines that are still to be decoded.
    """

    def __init__(
        self,
        start: re.Pattern[Any],
        owned: tuple[int, int],
        context: TaskContext,
        encoding: str | None = None,
        errors: str = "strict",
    ) -> None:
        self._start, self._last, self._context = start, owned[1], context
        self._encoding, self._errors = encoding, errors
        self._break: Any = "\n" if isinstance(start.pattern, str) else b"\n"
        self._is_at_top, self._is_done = not owned[0], False
        # The record so far: no parts if it is another split's, or bad.
        self._parts: list[Any] = []
        self._offset = self._size = 0
        self._latest: int | None = None

    def runs(self, lines: Generator[Run, None, None]) -> Generator[Run, None, None]:
        attempt = attempt_of(self._context)
        with closing(lines):
            for run in lines:
                attempt.record_offset = self._latest_offset
                yield self._records(run)
                if self._is_done:
                    return
        if self._parts:
            self._latest, attempt.record_offset = self._offset, self._latest_offset
            yield [(self._offset, self._break.join(self._parts))]

    def _latest_offset(self) -> int | None:
        return self._latest

    def _records(self, run: Run) -> Iterator[tuple[int, Any]]:
        attempt, parts, join = attempt_of(self._context), self._parts, self._break.join
        matches, encoding, errors = self._start.match, self._encoding, self._errors
        limit, earlier = attempt.settings.max_record_size, len(parts)
        for offset, line in run:
            size, failure = len(line), None
            if encoding:
                try:
                    line = line.decode(encoding, errors)
                except UnicodeDecodeError as error:
                    line, failure = line.decode(encoding, "replace"), error
            is_first = matches(line) or self._is_at_top
            if is_first and parts:
                self._latest, attempt.record_offset = self._offset, self._latest_offset
                yield self._offset, join(parts)
                parts.clear()
            if parts:
                self._size += size + 1
            elif offset > self._last:
                self._is_done = True
                return
            elif is_first:
                self._offset, self._size, self._is_at_top, earlier = offset, size, False, 0
            else:
                continue
            parts.append(line)
            if failure:
                self._drop(undecodable(str(self._context.path), failure, offset, str(encoding)))
            elif self._size > limit:
                self._drop(
                    f"the record that starts here is longer than {format_size(limit)}.\n"
                    "Check record_start (--record-start), or raise mr-dask.max-record-size."
                )
        # Short lines take many times their size for as long as each is an object.
        if len(parts) > earlier:
            parts[earlier:] = [join(parts[earlier:])]

    def _drop(self, error: Exception | str) -> None:
        self._parts.clear()
        self._context.bad_record(error, offset=self._offset)
