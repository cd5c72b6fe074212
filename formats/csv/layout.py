"""What the top of a CSV file says about the rest: its delimiter, its columns, its first row."""

import codecs
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from mr_dask.core.errors import InputError, describe_place
from mr_dask.core.showing import brief
from mr_dask.core.sizes import KIB, format_size
from mr_dask.formats.common.encodings import undecodable
from mr_dask.kernel.csv_scan import Rows, State, scan

SKIP_ROWS_REMEDY = "If a title stands above the header, pass over it with skip_rows (--skip-rows)."

_DELIMITERS = ",;\t|"
_SAMPLE_BYTES = 64 * KIB
_SAMPLE_ROWS = 32
_WIDE_ASCII = re.compile(rb"(?:[\t-~]\0){4}|(?:\0[\t-~]){4}")
_LINE_BREAK = re.compile(rb"\r\n?|\n|\Z")
_SEPARATOR_HINT = re.compile(rb'"?sep=([^"\r\n\x80-\xff])"?(?:\1|,)*(?:\r\n?|\n|\Z)', re.IGNORECASE)


@dataclass(frozen=True)
class Dialect:
    """What the user said of the files. `encoding` is that of the bytes that are scanned."""

    delimiter: str | None
    header: bool
    skip_rows: int
    encoding: str
    errors: str


@dataclass(frozen=True)
class Layout:
    """One file's. `delimiter` is a byte, and `body_start` the offset after the header."""

    delimiter: int
    names: tuple[str, ...]
    body_start: int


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
            raise row_too_long(path, 0, limit)
        size *= 2


def row_too_long(path: str, offset: int, limit: int) -> InputError:
    return InputError(
        f"{describe_place(path, offset)}: a row is longer than {format_size(limit)}.\n"
        "Look there for a quote that is never closed, or raise mr-dask.max-record-size."
    )


def undecodable_row(row: bytes, path: str, offset: int, dialect: Dialect) -> InputError:
    """The error for a row with a cell that did not decode, placed within the row as stored."""
    try:
        row.decode(dialect.encoding, dialect.errors)
    except UnicodeDecodeError as error:
        return undecodable(path, error, offset, dialect.encoding)
    return InputError(f"{describe_place(path, offset)}: this row is not {dialect.encoding}.")


def unclosed_quote(path: str, offset: int) -> InputError:
    return InputError(
        f"{describe_place(path, offset)}: the file ends inside a quoted cell of this row.\n"
        "Close the quote, or get a whole copy if the file was cut off."
    )


def _layout_of(head: bytes, is_whole: bool, dialect: Dialect, path: str) -> Layout | None:
    """None if `head` ends before the first row does."""
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or _WIDE_ASCII.match(head):
        raise InputError(
            f"{path}: the file looks like UTF-16, as a spreadsheet saves Unicode text.\n"
            "Pass encoding='utf-16' (--encoding utf-16)."
        )
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path}: this is a workbook or an archive.\nSave the sheet as CSV.")
    start, hinted = _skip_preamble(head, dialect.skip_rows)
    given = dialect.delimiter or hinted
    marks = given or [mark for mark in _DELIMITERS if mark == "," or ord(mark) in head]
    samples = {mark: _sample(head[start:], mark, is_whole) for mark in marks}
    if not is_whole and not any(samples.values()):
        return None
    delimiter = given or _choose_delimiter(samples, path)
    if not samples[delimiter]:
        return Layout(ord(delimiter), (), len(head)) if is_whole else None
    if not dialect.header:
        width = len(samples[delimiter][0])
        return Layout(ord(delimiter), tuple(f"f{index}" for index in range(width)), start)
    rows = Rows(head[start:], ord(delimiter), dialect.encoding, dialect.errors, most=1)
    offset, end = start + rows.starts()[0], start + rows.end(0)
    if scan(head[offset:end], ord(delimiter), State.QUOTE_OPENS)[0] == State.QUOTED:
        raise unclosed_quote(path, offset)
    try:
        names = rows.cells(0)
    except UnicodeDecodeError:
        raise undecodable_row(head[offset:end], path, offset, dialect) from None
    if _is_title(names, samples[delimiter][1:]):
        raise InputError(
            f"{describe_place(path, offset)}: the first row, {brief(names)}, names too few "
            f"of the columns to be a header.\n{SKIP_ROWS_REMEDY} If there is no header, pass "
            "header=False (--no-header)."
        )
    return Layout(ord(delimiter), _distinct(names), end)


def _skip_preamble(head: bytes, lines: int) -> tuple[int, str | None]:
    """Where the table starts, and the delimiter that a spreadsheet's `sep=` line gives."""
    start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    hint = _SEPARATOR_HINT.match(head, start)
    count = max(lines, bool(hint))
    for _, line_break in zip(range(count), _LINE_BREAK.finditer(head, start), strict=False):
        start = line_break.end()
    return start, hint[1].decode() if hint else None


def _sample(data: bytes, delimiter: str, is_whole: bool) -> list[list[str]]:
    if not is_whole:
        data = data[: scan(data, ord(delimiter), State.QUOTE_OPENS)[1]]
    rows = Rows(data, ord(delimiter), "latin-1", most=_SAMPLE_ROWS)
    return [rows.cells(index) for index in range(len(rows))]


def _choose_delimiter(samples: dict[str, list[list[str]]], path: str) -> str:
    if len(samples) == 1:
        return ","
    fits = {mark: fit for mark, rows in samples.items() if (fit := _fit(rows))}
    best = [mark for mark, fit in fits.items() if fit == max(fits.values())]
    if len(best) > 1:
        raise InputError(
            f"{path}: the delimiter is ambiguous, since {' and '.join(map(repr, best))} fit its "
            f"rows equally well.\nSay which, such as delimiter={best[-1]!r} (--delimiter)."
        )
    return best[0] if best else ","


def _fit(rows: list[list[str]]) -> tuple[float, int] | None:
    """How well a delimiter explains the rows that it gives, or None if it makes no table."""
    widths = Counter(map(len, rows))
    stray_quotes = "".join(map("".join, rows)).count('"')
    if rows and len(rows[0]) > 1:
        return 1 + widths[len(rows[0])] / len(rows), -stray_quotes
    # A table under a title must fail for its width, not pass as a single column.
    count = max((count for width, count in widths.items() if width > 1), default=0)
    return (count / len(rows), -stray_quotes) if count > 1 and 2 * count >= len(rows) else None


def _is_title(names: list[str], rows: list[list[str]]) -> bool:
    """A spreadsheet pads a title with empty cells to the width of the table below it."""
    named = sum(map(bool, names))
    is_padded = not names[-1] and 2 * named <= len(names)
    return is_padded and any(row[-1] and sum(map(bool, row)) > named for row in rows)


def _distinct(names: list[str]) -> tuple[str, ...]:
    """A name that comes again gets the first free number: `a`, `a_2`, `a_3`."""
    taken, numbers, distinct = set(names), Counter[str](), []
    for name in names:
        numbers[name] += 1
        if numbers[name] > 1:
            while f"{name}_{numbers[name]}" in taken:
                numbers[name] += 1
            name = f"{name}_{numbers[name]}"
            taken.add(name)
        distinct.append(name)
    return tuple(distinct)
