"""Pairs as rows of a CSV file."""

import csv
import datetime
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from numbers import Number
from typing import Any, BinaryIO, TypeAlias, Unpack

from mr_dask.core.attempt import Attempt
from mr_dask.core.context import TaskContext, partition_of
from mr_dask.core.errors import OutputError
from mr_dask.core.showing import brief
from mr_dask.formats.common.rows import pair_to_row, parse_columns, parse_delimiter
from mr_dask.formats.csv.delimiter import USUAL_DELIMITERS
from mr_dask.kernel.text_writer import text_of
from mr_dask.protocol.commit.committer import Rewrite
from mr_dask.protocol.commit.staging import AttemptFiles
from mr_dask.protocol.file_output import FileOutputFormat, FileOutputOptions
from mr_dask.protocol.output import RecordWriter
from mr_dask.storage.codecs.compression import decompressing
from mr_dask.storage.location import PathLike

_Columns: TypeAlias = tuple[str, ...]

_SPELT_BY_CSV = frozenset([str, int, float, bool, type(None), datetime.date, datetime.datetime])
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


@dataclass
class _Part:
    """A part that takes its columns from its rows.

    Attributes:
        may_grow: Its first row may lack columns that an earlier part's has. So it adds the cells
            of new columns to the ends of its rows, for the commit to put in order or refuse.
    """

    folder: str
    may_grow: bool
    first_columns: _Columns = ()
    columns: _Columns = ()


class CsvOutputFormat(FileOutputFormat[Any, Any]):
    """Writes each pair as one row, in UTF-8: the key's columns, then the value's.

    None is an empty cell. It takes FileOutputFormat's arguments, and:

    Args:
        delimiter: What stands between cells.
        header: Begin each part with the names of the columns.
        columns: The columns, in order. By default, those of the first row.
        escape_formulas: Put `'` before text that a spreadsheet would run as a formula.
    """

    suffix = ".csv"

    def __init__(
        self,
        path: PathLike,
        *,
        delimiter: str = ",",
        header: bool = True,
        columns: Sequence[str] | None = None,
        escape_formulas: bool = False,
        **options: Unpack[FileOutputOptions],
    ) -> None:
        super().__init__(path, **options)
        self.delimiter = parse_delimiter(delimiter)
        self.header = header
        self.columns = parse_columns(columns)
        self.escape_formulas = escape_formulas

    def create_writer(self, stream: BinaryIO, context: TaskContext) -> RecordWriter[Any, Any]:
        return _CsvWriter(stream, self, self.columns)

    @contextmanager
    def _open_part(
        self, files: AttemptFiles, context: TaskContext, subfolder: str
    ) -> Iterator[RecordWriter[Any, Any]]:
        with super()._open_part(files, context, subfolder) as writer:
            if isinstance(writer, _CsvWriter) and not self.columns:
                writer.part = _Part(subfolder, may_grow=partition_of(context) > 0)
            yield writer

    def _summarize(self, writer: Any) -> _Part | None:
        return writer.part if isinstance(writer, _CsvWriter) else None

    def _reconcile(self, summaries: Sequence[_Part | None]) -> Mapping[int, Rewrite]:
        """Parts take the columns that they would have had as one: those of the first row."""
        by_folder: dict[str, _Columns] = {}
        orders: dict[frozenset[str], _Columns] = {}
        rewrites: dict[int, Rewrite] = {}
        for index, part in enumerate(summaries):
            if part is None or not part.columns:
                continue
            shared = by_folder.setdefault(part.folder, part.first_columns)
            if not set(shared).issuperset(part.columns):
                # Under a header of its own, a part is not misread.
                shared = part.first_columns if self.header else shared
                if extra := [name for name in part.columns if name not in shared]:
                    raise _no_such_column("A row", extra[0], shared)
            shared = orders.setdefault(frozenset(shared), shared)
            if shared != part.first_columns:
                rewrites[index] = partial(self._rewrite, part.columns, shared)
        return rewrites

    def _rewrite(self, own: _Columns, shared: _Columns, old: BinaryIO, new: BinaryIO) -> None:
        if self.compression:
            old = decompressing(old, self.compression, self.path, Attempt())
        with self._compressing(new) as stream:
            writer = _CsvWriter(stream, self, shared)
            for cells in islice(_written_rows(old, self.delimiter), bool(self.header), None):
                writer.write_cells(list(map(dict(zip(own, cells, strict=False)).get, shared)))


class _Echo:
    """A file for csv.writer, whose `writerow` then returns the line."""

    @staticmethod
    def write(line: str) -> str:
        return line


class _CsvWriter(RecordWriter[Any, Any]):
    def __init__(self, stream: BinaryIO, options: CsvOutputFormat, columns: _Columns | None):
        self.part = _Part("", may_grow=False)
        self._stream = stream
        self._options = options
        # They end lines with CRLF, which is what makes them quote both CR and LF.
        self._line_of = csv.writer(_Echo(), delimiter=options.delimiter).writerow
        self._quoted_line_of = csv.writer(
            _Echo(), delimiter=options.delimiter, quoting=csv.QUOTE_ALL
        ).writerow
        self._empty_row: dict[str, None] = {}
        if columns:
            self._begin(columns)

    def write(self, key: Any, value: Any) -> None:
        row = pair_to_row(key, value)
        if not self._empty_row:
            self._begin(tuple(row))
            self.part.first_columns = self.part.columns = tuple(row)
        cells = self._empty_row | row
        if len(cells) > len(self._empty_row):
            if not self.part.may_grow:
                raise _no_such_column(f"The row {brief(row)}", list(cells)[-1], self._empty_row)
            self._empty_row, self.part.columns = dict.fromkeys(cells), tuple(cells)
        self._write_row(cells.values())

    def write_cells(self, cells: Sequence[Any]) -> None:
        line = self._line_of(cells)[:-2]
        # Unquoted, a reader would skip these as an empty row, a BOM or a spreadsheet's hint.
        if not line.strip(self._options.delimiter) or line.startswith(("\ufeff", "sep=")):
            line = self._quoted_line_of(cells)[:-2]
        elif len(cells) == 1 and self._may_be_cut(line):
            line = self._quoted_line_of(cells)[:-2]  # Or a reader would find two columns.
        self._stream.write(f"{line}\n".encode())

    def _continuation(self) -> Callable[[BinaryIO], RecordWriter[Any, Any]] | None:
        if self.part.may_grow or not self._empty_row:
            return None
        return partial(_continuing_writer, self._options, tuple(self._empty_row))

    def _append(self, data: bytes) -> None:
        self._stream.write(data)

    def _begin(self, columns: _Columns) -> None:
        if not columns:
            raise OutputError("A row has no columns.\nName them with CsvOutputFormat(columns=...).")
        self._empty_row = dict.fromkeys(columns)
        if self._options.header:
            self._write_row(columns)

    def _write_row(self, row: Collection[Any]) -> None:
        try:
            cells = [cell if type(cell) in _SPELT_BY_CSV else _spelt(cell) for cell in row]
            if self._options.escape_formulas:
                cells = [_as_text(cell) for cell in cells]
            self.write_cells(cells)
        except UnicodeError as error:
            raise OutputError(
                f"The row {brief(list(row))} is not UTF-8 text: {error.args[-1]}.\n"
                "Decode or escape the cell, or write Parquet, which holds bytes."
            ) from None

    def _may_be_cut(self, line: str) -> bool:
        # Under a header of one name, a delimiter with nothing after it misleads no reader.
        text = line.rstrip(USUAL_DELIMITERS) if self._options.header else line
        return any(mark in text for mark in USUAL_DELIMITERS)


def _continuing_writer(options: CsvOutputFormat, columns: _Columns, stream: BinaryIO) -> _CsvWriter:
    writer = _CsvWriter(stream, options, None)
    writer._empty_row = dict.fromkeys(columns)
    return writer


def _spelt(cell: Any) -> Any:
    if isinstance(cell, (list, tuple, dict)):
        return text_of(cell)
    if isinstance(cell, (bytes, bytearray)):
        return cell.decode()
    return cell if isinstance(cell, (str, Number)) else text_of(cell)


def _as_text(cell: Any) -> Any:
    if isinstance(cell, Number) or not _FORMULA.match(str(cell)):
        return cell
    return f"'{cell}"


def _written_rows(stream: BinaryIO, delimiter: str) -> Iterator[list[str]]:
    """Our own rows again. The csv module would refuse a cell of over 128 KiB."""
    mark = re.escape(delimiter)
    cell = re.compile(f'(?:"((?:[^"]++|"")*+)"|([^{mark}]*)){mark}')
    lines, quotes = [], 0
    for line in stream:
        lines.append(line)
        if (quotes := quotes + line.count(b'"')) % 2 == 0:
            found = cell.findall(b"".join(lines)[:-1].decode() + delimiter)
            yield [bare or quoted.replace('""', '"') for quoted, bare in found]
            lines.clear()


def _no_such_column(row: str, name: str, columns: Iterable[str]) -> OutputError:
    return OutputError(
        f"{row} has a column, {name!r}, that is not among {list(columns)}.\n"
        "List every column in CsvOutputFormat(columns=[...]). "
        "To rename columns, yield None and a dict by the names that you want."
    )
