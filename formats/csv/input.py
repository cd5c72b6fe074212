"""Rows of CSV files, split exactly whatever is quoted in them."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, groupby
from typing import TYPE_CHECKING, Any, BinaryIO, Unpack

from mr_dask.core.context import TaskContext, attempt_of
from mr_dask.core.errors import InputError
from mr_dask.core.settings import load_settings
from mr_dask.core.showing import brief
from mr_dask.core.sizes import KIB
from mr_dask.formats.common.encodings import as_utf8, cuts_as_bytes, standard_name
from mr_dask.formats.common.rows import parse_delimiter
from mr_dask.formats.common.window import pieces_of
from mr_dask.formats.csv import problems
from mr_dask.formats.csv.dialect import Dialect
from mr_dask.formats.csv.header import filled_width
from mr_dask.formats.csv.layout import Layout, read_layout
from mr_dask.formats.csv.splits import (
    CsvSplit,
    layout_of,
    owned_blocks,
    resolve,
    row_blocks,
)
from mr_dask.kernel.csv_scan import Records, Rows
from mr_dask.protocol.file_input import FileInputFormat, FileOptions, Paths
from mr_dask.protocol.file_split import FileSplit
from mr_dask.protocol.planning.context import PlanContext
from mr_dask.protocol.reading import ChainedReader
from mr_dask.protocol.split import InputSplit
from mr_dask.storage.status import FileStatus

if TYPE_CHECKING:
    import pyarrow

logger = logging.getLogger(__name__)

# Of the files that are not cut, planning reads the tops of only this many, or of one remote file.
_LOCAL_FILES_CHECKED = 16
_TOP_PIECE_SIZE = 16 * KIB


class CsvInputFormat(FileInputFormat[int, Any]):
    """Each row is a record: its byte offset, and a dict of str. Empty rows are skipped.

    Quotes are read as Python's csv module reads them, but text after a closing quote makes a bad
    record.

    Args:
        delimiter: By default, whichever of comma, semicolon, tab and bar each file uses.
        header: Each file's first row names its columns. If False, a row is a list.
        skip_rows: How many lines to pass over at the top of each file.
        encoding: A file in UTF-16, or in an East Asian encoding, is not split.
        errors: As for `bytes.decode`. Under "strict", a row that fails is a bad record.
        quote: What encloses a cell that holds delimiters or line breaks. None if nothing does.
        escape: What makes text of the quote, delimiter, line break or escape after it. Before
            anything else it is text itself, as a backslash in a Windows path is.
        strip_spaces: Drop the spaces around each cell, outside its quotes.
    """

    def __init__(
        self,
        paths: Paths,
        delimiter: str | None = None,
        header: bool = True,
        skip_rows: int = 0,
        encoding: str = "utf-8",
        errors: str = "strict",
        *,
        quote: str | None = '"',
        escape: str | None = None,
        strip_spaces: bool = False,
        **options: Unpack[FileOptions],
    ) -> None:
        super().__init__(paths, **options)
        self.delimiter = None if delimiter is None else parse_delimiter(delimiter)
        self.header = header
        self.skip_rows = skip_rows
        self.encoding = standard_name(encoding, errors)
        self.errors = errors
        self.quote = quote
        self.escape = escape
        self.strip_spaces = strip_spaces
        self._transcodes = not cuts_as_bytes(self.encoding, has_own_marks=True)
        self._dialect = Dialect(
            delimiter=self.delimiter,
            quote=quote,
            escape=escape,
            strip_spaces=strip_spaces,
            header=header,
            skip_rows=skip_rows,
            encoding="utf-8" if self._transcodes else self.encoding,
            errors=errors,
        )

    def is_splittable(self, file: FileStatus) -> bool:
        return not self._transcodes

    def get_splits(self, context: PlanContext) -> Sequence[FileSplit]:
        splits = super().get_splits(context)
        if context.estimate:
            return [replace(split, estimated=not split.whole) for split in splits]
        limit = load_settings().max_record_size
        splits = resolve(splits, self._dialect, limit, context)
        warnings: dict[str, str] = {}
        for path, layout in self._known_layouts(splits, limit):
            for doubt in layout.doubts:
                warnings.setdefault(doubt.partition("\n")[2], f"{path}: {doubt}")
        for warning in warnings.values():
            logger.warning("%s", warning)
        return splits

    def _known_layouts(
        self, splits: Sequence[FileSplit], limit: int
    ) -> Iterator[tuple[str, Layout]]:
        """Those that planning has, or can cheaply get. What a task logs may not reach the user."""
        for split in splits:
            if isinstance(split, CsvSplit) and split.layout:
                yield split.path, split.layout
        whole = [split for split in splits if split.whole and split.length]
        for split in whole[
            : _LOCAL_FILES_CHECKED if whole and whole[0].file._location.is_local else 1
        ]:
            # The file's own task reports its faults, or gets past them by trying again.
            with suppress(InputError, OSError), replace(split, length=0, whole=False).open() as top:
                pieces = self._pieces(top, split.path, _TOP_PIECE_SIZE)
                yield split.path, read_layout(pieces, self._dialect, split.path, limit)[0]

    def create_record_reader(self, split: FileSplit, context: TaskContext) -> Any:
        return ChainedReader(
            self._records(*block, context) for block in self._blocks(split, context)
        )

    def create_batch_reader(
        self, split: FileSplit, context: TaskContext
    ) -> Iterator[pyarrow.RecordBatch]:
        for block in self._blocks(split, context):
            yield from self._batches(*block, context)

    def _narrow(self, split: FileSplit, start: int, length: int) -> InputSplit | None:
        # The reader may have to scan up to the new start, which is too slow through a codec.
        if split.file.compression or not split.file._ranged or not self.is_splittable(split.file):
            return None
        length = max(min(length, split.length - start), 0)
        return split._with_type(CsvSplit, start=split.start + start, length=length, whole=False)

    def _blocks(
        self, split: FileSplit, context: TaskContext
    ) -> Iterator[tuple[Layout, int, bytes]]:
        settings = attempt_of(context).settings
        if not split.whole:
            # A split that was only estimated knows no state but the one at the top of its file.
            part = split._with_type(CsvSplit)
            layout = part.layout or layout_of(self._dialect, settings.max_record_size, part)
            yield from ((layout, *block) for block in owned_blocks(part, layout, context))
            return
        with split.open() as stream:
            pieces = self._pieces(stream, split.path, settings.read_buffer_size)
            layout, head = read_layout(pieces, self._dialect, split.path, settings.max_record_size)
            body = chain([head[layout.body_start :]], pieces)
            for block in row_blocks(body, layout.syntax, layout.body_start, split, context):
                yield layout, *block

    def _pieces(self, stream: BinaryIO, path: str, size: int) -> Iterator[bytes]:
        if self._transcodes:
            return as_utf8(stream, path, self.encoding, self.errors, size)
        return pieces_of(stream, size)

    def _records(
        self, layout: Layout, start: int, data: bytes, context: TaskContext
    ) -> Iterator[tuple[int, Any]]:
        rows = Rows(data, layout.syntax, self._dialect.encoding, self.errors)
        names, spare = layout.names, len(layout.spare_names)
        attempt, path = attempt_of(context), str(context.path)
        limit = attempt.settings.max_record_size

        def irregular(index: int) -> dict[str, str] | None:
            offset, row = start + rows.start(index), data[rows.start(index) : rows.end(index)]
            if len(row) > limit:
                raise problems.row_too_long(path, offset, limit)
            try:
                cells = rows.cells(index)
            except UnicodeDecodeError:
                context.bad_record(problems.undecodable_row(row, path, offset, self._dialect))
                return None
            if rows.is_misquoted(index):
                context.bad_record(problems.misquoted(row, layout.syntax, path, offset))
            elif len(names) < len(cells) <= len(names) + spare:
                filled = cells[: filled_width([cells])]
                return dict(zip(names + layout.spare_names, filled, strict=False))
            elif any(map(str.strip, cells)):
                first = f"the header, {brief(names)}," if self.header else "the first row"
                expected = f"{first} is {len(names)} wide"
                context.bad_record(
                    problems.wrong_width(cells, expected, row, layout.syntax, path, offset)
                )
            return None

        records = Records(rows, start, names, spare, self.header, limit, irregular)
        attempt.record_offset = records.last_offset
        return records

    def _batches(
        self, layout: Layout, start: int, data: bytes, context: TaskContext
    ) -> Iterator[pyarrow.RecordBatch]:
        import pyarrow

        attempt = attempt_of(context)
        if columns := self._columns(layout, data, attempt.settings.max_record_size):
            attempt.note_batch(lambda row: start + Rows(data, layout.syntax).start(row))
            yield pyarrow.record_batch(columns, names=layout.names)
            return
        records = list(self._records(layout, start, data, context))
        # A row with data in a spare column has that column, and so needs a batch with it.
        for width, run in groupby(records, lambda record: len(record[1])):
            offsets, rows = zip(*run, strict=True)
            names = (layout.names + layout.spare_names)[:width]
            keys = names if self.header else range(width)
            columns = [pyarrow.array([row[key] for row in rows], "string") for key in keys]
            attempt.note_batch(offsets.__getitem__)
            yield pyarrow.record_batch(columns, names=names)

    def _columns(self, layout: Layout, data: bytes, limit: int) -> list[pyarrow.Array] | None:
        """None if a row may be bad, which only reading them one by one can place."""
        import pyarrow

        if len(data) > limit:
            return None
        try:
            text = data if data.isascii() else data.decode(self._dialect.encoding).encode()
        except UnicodeError:
            return None
        rows = Rows(text, layout.syntax)
        if not rows or not (columns := rows.columns(len(layout.names), len(layout.spare_names))):
            return None
        return [
            pyarrow.StringArray.from_buffers(len(rows), *map(pyarrow.py_buffer, buffers))
            for buffers in columns
        ]
