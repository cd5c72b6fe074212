"""Lines of text, or records that end with any other delimiter."""

from __future__ import annotations

import codecs
import re
from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

from mr_dask.core.context import StepState, TaskContext, attempt_of, state_of
from mr_dask.core.errors import UsageError
from mr_dask.formats.common.encodings import as_utf8, cuts_as_bytes, standard_name, undecodable
from mr_dask.formats.common.joined_lines import LineJoiner, Pattern, compile_start
from mr_dask.formats.common.signatures import HEAD_SIZE, check_not_binary, check_not_wide
from mr_dask.kernel.lines import Block
from mr_dask.protocol.file_input import FileInputFormat, FileOptions, Paths
from mr_dask.protocol.file_split import FileSplit, line_blocks, mark_bytes
from mr_dask.protocol.lines import scan_blocks
from mr_dask.protocol.reading import ChainedReader, with_offsets
from mr_dask.storage.status import FileStatus

if TYPE_CHECKING:
    import pyarrow


class TextInputFormat(FileInputFormat[Any, Any]):
    """Each line is a record: its byte offset, and its text without the line ending.

    Args:
        delimiter: What ends a record. Default: LF, CR or CRLF.
        encoding: None gives bytes. A file in UTF-16 or UTF-32 is not split.
        errors: As for `bytes.decode`. Under "strict", a line that fails is a bad record.
        record_start: A regular expression. A line that begins with a match begins a record, and
            the lines after it that do not are joined to it by LF. One line that does not decode
            makes its whole record bad, and one over the record limit fails the job.
    """

    _starts_anywhere = True
    _joins_lines = True

    def __init__(
        self,
        paths: Paths,
        delimiter: str | bytes | None = None,
        encoding: str | None = "utf-8",
        errors: str = "strict",
        *,
        record_start: Pattern | None = None,
        **options: Unpack[FileOptions],
    ) -> None:
        super().__init__(paths, **options)
        self.delimiter = delimiter
        self.encoding = None if encoding is None else standard_name(encoding, errors)
        self.errors = errors
        self.record_start = record_start
        if record_start is not None and not self._joins_lines:
            raise UsageError(
                f"{type(self).__name__} takes no record_start.\nUse TextInputFormat with it."
            )
        self._start = None if record_start is None else compile_start(record_start, self.encoding)
        self._set_marks(separator=None)

    def _set_marks(self, separator: str | bytes | None) -> None:
        # No East Asian encoding uses a control character's byte inside another character.
        marks = {"delimiter": self.delimiter, "separator": separator}
        has_own_marks = any(mark not in (None, "\t", "\n", "\r\n") for mark in marks.values())
        self._transcodes = bool(self.encoding and not cuts_as_bytes(self.encoding, has_own_marks))
        self._delimiter, self._separator = (
            None if mark is None else self._scanned_form(mark, name) for name, mark in marks.items()
        )

    def _scanned_form(self, mark: str | bytes, name: str) -> bytes:
        if not self._transcodes:
            return mark_bytes(mark, name, self.encoding or "utf-8")
        if isinstance(mark, bytes):
            try:
                mark = mark.decode(str(self.encoding))
            except UnicodeError:
                raise UsageError(
                    f"{name} cannot be {mark!r} in {self.encoding}.\nGive it as a string."
                ) from None
        return mark_bytes(mark, name)

    def is_splittable(self, file: FileStatus) -> bool:
        return not self._transcodes

    def create_record_reader(self, split: FileSplit, context: TaskContext) -> Iterable[Any]:
        return ChainedReader(self._runs(split, context))

    def _runs(
        self, split: FileSplit, context: TaskContext, batches: bool = False
    ) -> Generator[Iterable[Any], None, None]:
        if self._start:
            return self._joined(split, context, self._start)
        if self._transcodes:
            return self._transcoded(split, context)
        return self._blocks(split, context, batches)

    def _joined(
        self, split: FileSplit, context: TaskContext, start: re.Pattern[Any]
    ) -> Generator[Iterable[Any], None, None]:
        # A line over the limit cannot be skipped, since nobody knows if it begins a record.
        strict = TaskContext(path=split.path, _step=StepState(attempt_of(context)))

        def blocks() -> Generator[Block, None, None]:
            for block in line_blocks(split, strict, self._delimiter, reads_on=True):
                if not block.offset:
                    self._check_is_text(block.data, split.path)
                yield block

        starts = split._record_starts(len(self._delimiter or b"\n"))
        if self._transcodes:
            return LineJoiner(start, starts, context).runs(self._transcoded(split, strict))
        return LineJoiner(start, starts, context, self.encoding, self.errors).runs(blocks())

    def _blocks(
        self, split: FileSplit, context: TaskContext, batches: bool
    ) -> Generator[Block, None, None]:
        def refuse(error: UnicodeDecodeError, offset: int) -> None:
            if split.start and not state_of(context).bad_records:
                # This task may fail before the one at the top of the file finds the true cause.
                with replace(split, start=0, length=0).open() as stream:
                    self._check_is_text(stream.read(HEAD_SIZE), split.path)
            context.bad_record(undecodable(split.path, error, offset, str(self.encoding)))

        for block in line_blocks(split, context, self._delimiter, batches):
            if not block.offset:
                self._check_is_text(block.data, split.path)
            if self.encoding:
                block.decode_as(self.encoding, self.errors, refuse)
            if self._separator:
                block.split_at(self._separator)
            yield block

    def _check_is_text(self, head: bytes, path: str) -> None:
        asks_for_stored_bytes = self.encoding is None and self.compression is None
        if not asks_for_stored_bytes:
            check_not_binary(head, path)
        if self.encoding and b"\0" not in (self._delimiter or b"") + (self._separator or b""):
            check_not_wide(head, path)

    def _transcoded(
        self, split: FileSplit, context: TaskContext
    ) -> Generator[Iterable[Any], None, None]:
        """Records are found in a UTF-8 copy, and their offsets by encoding that copy back."""
        attempt, encoding = attempt_of(context), str(self.encoding)
        encoder = codecs.getincrementalencoder(encoding)("replace")
        offset = following = 0

        def records(block: Block) -> Iterator[tuple[Any, str]]:
            nonlocal offset, following
            attempt.record_offset = lambda: offset
            data = block.data
            found = [(start - block.offset, line) for start, line in block]
            ends = [start for start, _ in found[1:]] + [block.consumed]
            for (start, line), end in zip(found, ends, strict=True):
                offset = following
                following += len(encoder.encode(_text(data[start:end])))
                if self._separator:
                    key, _, value = line.partition(self._separator)
                    yield _text(key), _text(value)
                else:
                    yield offset, _text(line)

        with split.open() as stream:
            size = attempt.settings.read_buffer_size
            pieces = as_utf8(stream, split.path, encoding, self.errors, size)
            yield from map(
                records, scan_blocks(lambda _: next(pieces, b""), context, self._delimiter)
            )

    def create_batch_reader(
        self, split: FileSplit, context: TaskContext
    ) -> Iterator[pyarrow.RecordBatch]:
        import pyarrow

        text = pyarrow.string() if self.encoding else pyarrow.binary()
        types = [text if self._separator else pyarrow.int64(), text]
        attempt = attempt_of(context)
        for run in self._runs(split, context, batches=True):
            if isinstance(run, Block) and (columns := self._undecoded_columns(run, types)):
                attempt.note_batch(run.offset_of)
            elif placed := list(with_offsets(run)):
                pairs, offsets = zip(*placed, strict=True)
                columns = list(map(pyarrow.array, zip(*pairs, strict=True), types))
                attempt.note_batch(offsets.__getitem__)
            else:
                continue
            yield pyarrow.record_batch(columns, names=["key", "value"])

    def _undecoded_columns(self, block: Block, types: list[Any]) -> list[Any] | None:
        """The block's own bytes as columns; None unless they are already what Arrow wants."""
        import pyarrow

        if self.encoding not in (None, "utf-8") and not block.ascii:
            return None
        columns = [
            pyarrow.Array.from_buffers(kind, len(block), [None, *map(pyarrow.py_buffer, buffers)])
            for kind, buffers in zip(types, block.buffers(), strict=True)
        ]
        try:
            for column in columns:
                column.validate(full=not block.ascii)
        except pyarrow.ArrowInvalid:
            return None
        return columns


def _text(utf8: bytes) -> str:
    return utf8.decode("utf-8", "surrogatepass")
