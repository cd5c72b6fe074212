"""Pairs as rows of a CSV file."""

import csv
import re
from collections.abc import Sequence
from numbers import Number
from typing import Any, BinaryIO, Unpack

from mr_dask.core.context import TaskContext
from mr_dask.core.errors import OutputError
from mr_dask.core.showing import brief
from mr_dask.formats.common.rows import pair_to_row, parse_columns, parse_delimiter
from mr_dask.formats.csv.delimiter import USUAL_DELIMITERS
from mr_dask.protocol.file_output import FileOutputFormat, FileOutputOptions
from mr_dask.protocol.output import RecordWriter
from mr_dask.storage.location import PathLike

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


class CsvOutputFormat(FileOutputFormat[Any, Any]):
    """Writes each pair as one row, in UTF-8: the key's columns, then the value's.

    None is an empty cell. It takes FileOutputFormat's arguments, and:

    Args:
        delimiter: What stands between cells.
        header: Begin each part with the names of the columns.
        columns: The columns, in order. By default, those of each part's first row.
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
        return _CsvWriter(stream, self)


class _Echo:
    """A file for csv.writer, whose `writerow` then returns the line."""

    @staticmethod
    def write(line: str) -> str:
        return line


class _CsvWriter(RecordWriter[Any, Any]):
    def __init__(self, stream: BinaryIO, options: CsvOutputFormat) -> None:
        self._stream = stream
        self._options = options
        # They end lines with CRLF, which is what makes them quote both CR and LF.
        self._line_of = csv.writer(_Echo(), delimiter=options.delimiter).writerow
        self._quoted_line_of = csv.writer(
            _Echo(), delimiter=options.delimiter, quoting=csv.QUOTE_ALL
        ).writerow
        self._empty_row: dict[str, None] = {}
        if options.columns:
            self._begin(options.columns)

    def write(self, key: Any, value: Any) -> None:
        row = pair_to_row(key, value)
        if not self._empty_row:
            self._begin(list(row))
        cells = self._empty_row | row
        if len(cells) > len(self._empty_row):
            raise OutputError(
                f"The row {brief(row)} has a column, {list(cells)[-1]!r}, that is not among "
                f"{list(self._empty_row)}.\nList every column in CsvOutputFormat(columns=[...]). "
                "To rename columns, yield None and a dict by the names that you want."
            )
        self._write_row(list(cells.values()))

    def _begin(self, columns: Sequence[str]) -> None:
        if not columns:
            raise OutputError("A row has no columns.\nName them with CsvOutputFormat(columns=...).")
        self._empty_row = dict.fromkeys(columns)
        if self._options.header:
            self._write_row(columns)

    def _write_row(self, row: Sequence[Any]) -> None:
        try:
            cells = [cell.decode() if isinstance(cell, bytes) else cell for cell in row]
            if self._options.escape_formulas:
                cells = [_as_text(cell) for cell in cells]
            line = self._line_of(cells)[:-2]
            # Unquoted, a reader would skip these as an empty row, a BOM or a spreadsheet's hint.
            if not line.strip(self._options.delimiter) or line.startswith(("\ufeff", "sep=")):
                line = self._quoted_line_of(cells)[:-2]
            elif len(cells) == 1 and self._may_be_cut(line):
                line = self._quoted_line_of(cells)[:-2]  # Or a reader would find two columns.
            self._stream.write(f"{line}\n".encode())
        except UnicodeError as error:
            raise OutputError(
                f"The row {brief(row)} is not UTF-8 text: {error.args[-1]}.\n"
                "Decode or escape the cell, or write Parquet, which holds bytes."
            ) from None

    def _may_be_cut(self, line: str) -> bool:
        # Under a header of one name, a delimiter with nothing after it misleads no reader.
        text = line.rstrip(USUAL_DELIMITERS) if self._options.header else line
        return any(mark in text for mark in USUAL_DELIMITERS)


def _as_text(cell: Any) -> Any:
    if isinstance(cell, Number) or not _FORMULA.match(str(cell)):
        return cell
    return f"'{cell}"
