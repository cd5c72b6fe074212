"""What the top of a CSV file says about the rest: its delimiter, its columns, its first row."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass

from mr_dask.core.errors import InputError, describe_place
from mr_dask.core.showing import brief
from mr_dask.core.sizes import KIB
from mr_dask.formats.common.signatures import check_not_binary, check_not_wide
from mr_dask.formats.csv import header, problems
from mr_dask.formats.csv.delimiter import USUAL_DELIMITERS, Sample, choose_delimiter
from mr_dask.formats.csv.dialect import Dialect, Syntax
from mr_dask.kernel.csv_scan import Rows, State, scan

IN_QUOTES = (State.QUOTED, State.QUOTED_ESCAPED)

_SAMPLE_BYTES = 64 * KIB
_SAMPLE_ROWS = 32
_LINE_BREAK = re.compile(rb"\r\n?|\n|\Z")
_SEPARATOR_HINT = re.compile(rb'"?sep=([^"\r\n\x80-\xff])"?(?:\1|,)*(?:\r\n?|\n|\Z)', re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    """One file's.

    Attributes:
        body_start: The offset after the header.
        spare_names: For the columns after `names`, which only trailing delimiters seem to make.
        doubts: Warnings that it may have been meant otherwise.
    """

    syntax: Syntax
    names: tuple[str, ...]
    body_start: int
    spare_names: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()


def read_layout(
    pieces: Iterator[bytes], dialect: Dialect, path: str, limit: int
) -> tuple[Layout, bytes]:
    """The layout, and the bytes that were read to find it."""
    head, size = bytearray(), _SAMPLE_BYTES
    while True:
        while len(head) < size and (piece := next(pieces, b"")):
            head += piece
        if layout := _layout_of(bytes(head[:size]), len(head) < size, dialect, path):
            return layout, bytes(head)
        if size > limit:
            raise problems.row_too_long(path, 0, limit)
        size *= 2


def _layout_of(head: bytes, is_whole: bool, dialect: Dialect, path: str) -> Layout | None:
    """None if `head` ends before the first row does."""
    check_not_binary(head, path)
    if dialect.delimiter != "\0":
        check_not_wide(head, path)
    start, hinted = _skip_preamble(head, dialect.skip_rows)
    usual = [mark for mark in USUAL_DELIMITERS if mark not in (dialect.quote, dialect.escape)]
    marks = dialect.delimiter or hinted or [usual[0], *(m for m in usual[1:] if ord(m) in head)]
    tables = {mark: _whole_rows(head[start:], dialect.syntax(mark), is_whole) for mark in marks}
    samples = {mark: _sample(table, dialect.syntax(mark)) for mark, table in tables.items()}
    if not is_whole and not any(samples.values()):
        return None
    delimiter = choose_delimiter(samples, path) if len(samples) > 1 else marks[0]
    syntax, sample = dialect.syntax(delimiter), samples[delimiter]
    if not sample:
        return Layout(syntax, (), len(head)) if is_whole else None
    if dialect.header:
        return _with_header(tables[delimiter], start, syntax, dialect, path)
    names = tuple(f"f{index}" for index in range(len(sample[0])))
    return Layout(syntax, names, start, doubts=tuple(header.doubts_about(sample, dialect)))


def _with_header(table: bytes, start: int, syntax: Syntax, dialect: Dialect, path: str) -> Layout:
    """`table` is whole rows, from the offset `start`."""
    rows = Rows(table, syntax, dialect.encoding, dialect.errors, most=1)
    row, offset = table[rows.start(0) : rows.end(0)], start + rows.start(0)
    if scan(row, syntax, State.QUOTE_OPENS)[0] in IN_QUOTES:
        raise problems.unclosed_quote(row, syntax, path, offset)
    if rows.is_misquoted(0):
        raise problems.misquoted(row, syntax, path, offset)
    try:
        cells = rows.cells(0)
    except UnicodeDecodeError:
        raise problems.undecodable_row(row, path, offset, dialect) from None
    sample = _sample(table, syntax, dialect.encoding, _SAMPLE_ROWS if cells[-1] else len(table))
    width = len(cells) if cells[-1] else min(header.filled_width(sample), len(cells))
    sample = [each[:width] for each in sample[:_SAMPLE_ROWS]]
    if header.is_title(sample):
        raise InputError(
            f"{describe_place(path, offset)}: the first row, {brief(cells)}, names too few "
            f"of the columns to be a header.\n{problems.SKIP_ROWS_REMEDY} If there is no header, "
            "pass header=False (--no-header)."
        )
    names, doubts = header.distinct(cells), tuple(header.doubts_about(sample, dialect))
    return Layout(syntax, names[:width], offset + len(row), names[width:], doubts)


def _skip_preamble(head: bytes, lines: int) -> tuple[int, str | None]:
    """Where the table starts, and the delimiter that a spreadsheet's `sep=` line gives."""
    start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    hint = _SEPARATOR_HINT.match(head, start)
    count = max(lines, bool(hint))
    for _, line_break in zip(range(count), _LINE_BREAK.finditer(head, start), strict=False):
        start = line_break.end()
    return start, hint[1].decode() if hint else None


def _whole_rows(data: bytes, syntax: Syntax, is_whole: bool) -> bytes:
    return data if is_whole else data[: scan(data, syntax, State.QUOTE_OPENS)[1]]


def _sample(
    table: bytes, syntax: Syntax, encoding: str = "latin-1", most: int = _SAMPLE_ROWS
) -> Sample:
    rows = Rows(table, syntax, encoding, "replace", most)
    return [rows.cells(index) for index in range(len(rows))]
