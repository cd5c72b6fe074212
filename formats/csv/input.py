"""Rows of CSV files, split exactly whatever is quoted in them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any, Unpack

from mr_dask.core.context import TaskContext, attempt_of
from mr_dask.core.errors import InputError, UsageError, describe_place
from mr_dask.core.showing import brief
from mr_dask.formats.common.encodings import as_utf8, cuts_as_bytes, standard_name
from mr_dask.formats.common.rows import parse_delimiter
from mr_dask.formats.csv.layout import (
    SKIP_ROWS_REMEDY,
    Dialect,
    Layout,
    read_layout,
    row_too_long,
    undecodable_row,
)
from mr_dask.formats.csv.splits import (
    CsvSplit,
    layout_of,
    owned_blocks,
    pieces_of,
    resolve,
    row_blocks,
)
from mr_dask.kernel.csv_scan import Rows
from mr_dask.protocol.file_input import FileInputFormat, FileOptions, Paths
from mr_dask.protocol.file_split import FileSplit
from mr_dask.protocol.planning.context import PlanContext
from mr_dask.protocol.reading import ChainedReader
from mr_dask.protocol.split import InputSplit
from mr_dask.storage.status import FileStatus

if TYPE_CHECKING:
    import pyarrow


class CsvInputFormat(FileInputFormat[int, Any]):
    """Each row is a record: its byte offset, and a dict of str. Empty rows are skipped.

    Quotes are read as Python's csv module reads them.

    Args:
        delimiter: By default, whichever of comma, semicolon, tab and bar each file uses.
        header: Each file's first row names its columns. If False, a row is a list.
        skip_rows: How many lines to pass over at the top of each file.
        encoding: A file in UTF-16, or in an East Asian encoding, is not split.
        errors: As for `bytes.decode`. Under "strict", a row that fails is a bad record.
    """

    def __init__(
        self,
        paths: Paths,
        delimiter: str | None = None,
        header: bool = True,
        skip_rows: int = 0,
        encoding: str = "utf-8",
        errors: str = "strict",
        **options: Unpack[FileOptions],
    ) -> None:
        super().__init__(paths, **options)
        if not isinstance(header, bool):
            raise UsageError(f"header cannot be {header!r}.\nGive True or False.")
        if not isinstance(skip_rows, int) or skip_rows < 0:
            raise UsageError(f"skip_rows cannot be {skip_rows!r}.\nGive a number of lines.")
        self.delimiter = None if delimiter is None else parse_delimiter(delimiter)
        self.header = header
        self.skip_rows = skip_rows
        self.encoding = standard_name(encoding, errors)
        self.errors = errors
        self._transcodes = not cuts_as_bytes(self.encoding, has_own_marks=True)
        scanned = "utf-8" if self._transcodes else self.encoding
        self._dialect = Dialect(self.delimiter, header, skip_rows, scanned, errors)

    def is_splittable(self, file: FileStatus) -> bool:
        return not self._transcodes

    def get_splits(self, context: PlanContext) -> Sequence[FileSplit]:
        splits = super().get_splits(context)
        if context.estimate:
            return [replace(split, estimated=not split.whole) for split in splits]
        return resolve(splits, self._dialect, context)

    def create_record_reader(self, split: FileSplit, context: TaskContext) -> Any:
        return ChainedReader(
            self._records(*block, context) for block in self._blocks(split, context)
        )

    def _create_batch_reader(
        self, split: FileSplit, context: TaskContext
    ) -> Iterator[pyarrow.RecordBatch]:
        batches = (self._batch(*block, context) for block in self._blocks(split, context))
        return (batch for batch in batches if batch.num_rows)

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
        limit, size = settings.max_record_size, settings.read_buffer_size
        if not split.whole:
            # A split that was only estimated knows no state but the one at the top of its file.
            part = split._with_type(CsvSplit)
            layout = part.layout or layout_of(self._dialect, limit, part)
            yield from ((layout, *block) for block in owned_blocks(part, layout, context))
            return
        with split.open() as stream:
            pieces = pieces_of(stream, size)
            if self._transcodes:
                pieces = as_utf8(stream, split.path, self.encoding, self.errors, size)
            layout, head = read_layout(pieces, self._dialect, split.path, limit)
            body = chain([head[layout.body_start :]], pieces)
            for block in row_blocks(body, layout.delimiter, layout.body_start, split, context):
                yield layout, *block

    def _records(
        self, layout: Layout, start: int, data: bytes, context: TaskContext
    ) -> Iterator[tuple[int, Any]]:
        rows = Rows(data, layout.delimiter, self._dialect.encoding, self.errors)
        names, header, path, offset = layout.names, self.header, str(context.path), start
        attempt = attempt_of(context)
        attempt.record_offset = lambda: offset
        limit = attempt.settings.max_record_size
        may_be_too_long = len(data) > limit
        for index, row_start in enumerate(rows.starts()):
            offset = start + row_start
            if may_be_too_long and rows.end(index) - row_start > limit:
                raise row_too_long(path, offset, limit)
            try:
                record = rows.record(index, names, header)
                cells = rows.cells(index) if record is None else ()
            except UnicodeDecodeError:
                row = data[row_start : rows.end(index)]
                context.bad_record(undecodable_row(row, path, offset, self._dialect))
                continue
            if record is not None:
                yield offset, record
            elif any(map(str.strip, cells)):
                context.bad_record(self._wrong_width(cells, layout, path, offset))

    def _wrong_width(
        self, cells: Sequence[str], layout: Layout, path: str, offset: int
    ) -> InputError:
        first = f"the header, {brief(layout.names)}," if self.header else "the first row"
        return InputError(
            f"{describe_place(path, offset)}: the row {brief(cells)} is {len(cells)} wide, "
            f"but {first} is {len(layout.names)} wide.\n{SKIP_ROWS_REMEDY} If the delimiter is "
            f"not {chr(layout.delimiter)!r}, give it (--delimiter). To skip such rows, set "
            "max_bad_records (--max-bad-records)."
        )

    def _batch(
        self, layout: Layout, start: int, data: bytes, context: TaskContext
    ) -> pyarrow.RecordBatch:
        import pyarrow

        attempt = attempt_of(context)
        if (columns := self._columns(layout, data, attempt.settings.max_record_size)) is None:
            records = list(self._records(layout, start, data, context))
            keys = layout.names if self.header else range(len(layout.names))
            columns = [pyarrow.array([row[key] for _, row in records], "string") for key in keys]
            attempt.note_batch(lambda row: records[row][0])
        else:
            attempt.note_batch(lambda row: start + Rows(data, layout.delimiter).starts()[row])
        return pyarrow.record_batch(columns, names=layout.names)

    def _columns(self, layout: Layout, data: bytes, limit: int) -> list[pyarrow.Array] | None:
        """None if a row may be bad, which only reading them one by one can place."""
        import pyarrow

        if len(data) > limit:
            return None
        try:
            text = data if data.isascii() else data.decode(self._dialect.encoding).encode()
        except UnicodeError:
            return None
        rows = Rows(text, layout.delimiter)
        if (columns := rows.columns(len(layout.names))) is None:
            return None
        return [
            pyarrow.StringArray.from_buffers(len(rows), *map(pyarrow.py_buffer, buffers))
            for buffers in columns
        ]
