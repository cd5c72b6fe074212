"""The errors for rows that cannot be read, each with the options that may be its cause."""

from collections.abc import Sequence

from mr_dask.core.errors import InputError, describe_place
from mr_dask.core.showing import brief
from mr_dask.core.sizes import format_size
from mr_dask.formats.common.encodings import undecodable
from mr_dask.formats.csv.dialect import Dialect, Syntax

SKIP_ROWS_REMEDY = "If a title stands above the header, pass over it with skip_rows (--skip-rows)."
STRIP_SPACES_REMEDY = "If spaces only pad the cells, pass strip_spaces=True (--strip-spaces)."

_QUOTE_REMEDY = "If quotes are ordinary text in this file, pass quote=None (--quote none)."
_ESCAPE_REMEDY = r"If a backslash escapes them, pass escape='\\' (--escape '\')."


def row_too_long(path: str, offset: int, limit: int) -> InputError:
    return InputError(
        f"{describe_place(path, offset)}: a row is longer than {format_size(limit)}.\n"
        "Look there for a quote that is never closed, or raise mr-dask.max-record-size. "
        f"{_QUOTE_REMEDY}"
    )


def undecodable_row(row: bytes, path: str, offset: int, dialect: Dialect) -> InputError:
    """The error for a row with a cell that did not decode, placed within the row as stored."""
    try:
        row.decode(dialect.encoding, dialect.errors)
    except UnicodeDecodeError as error:
        return undecodable(path, error, offset, dialect.encoding)
    return InputError(f"{describe_place(path, offset)}: this row is not {dialect.encoding}.")


def unclosed_quote(row: bytes, syntax: Syntax, path: str, offset: int) -> InputError:
    return InputError(
        f"{describe_place(path, offset)}: the file ends inside a quoted cell of this row.\n"
        f"Close the quote, or get a whole copy if the file was cut off. {_quoting(row, syntax)}"
    )


def misquoted(row: bytes, syntax: Syntax, path: str, offset: int) -> InputError:
    return InputError(
        f"{describe_place(path, offset)}: in the row {row[:80].decode(errors='replace')!r}, a cell "
        f"goes on after its closing quote.\n{_quoting(row, syntax)} {_other_causes(syntax)}"
    )


def wrong_width(
    cells: Sequence[str], expected: str, row: bytes, syntax: Syntax, path: str, offset: int
) -> InputError:
    remedies = [_quoting(row, syntax)] if syntax.quote and syntax.quote.encode() in row else []
    if not syntax.escape and f"\\{syntax.delimiter}".encode() in row:
        remedies.append(_ESCAPE_REMEDY.replace("them", "delimiters"))
    if not syntax.strip_spaces and f"{syntax.delimiter} {syntax.quote}".encode() in row:
        remedies.insert(0, STRIP_SPACES_REMEDY)
    return InputError(
        f"{describe_place(path, offset)}: the row {brief(cells)} is {len(cells)} wide, "
        f"but {expected}.\n{' '.join([*remedies, _other_causes(syntax)])}"
    )


def _quoting(row: bytes, syntax: Syntax) -> str:
    may_escape = not syntax.escape and f"\\{syntax.quote}".encode() in row
    return f"{_QUOTE_REMEDY} {_ESCAPE_REMEDY}" if may_escape else _QUOTE_REMEDY


def _other_causes(syntax: Syntax) -> str:
    return (
        f"{SKIP_ROWS_REMEDY} If the delimiter is not {syntax.delimiter!r}, give it (--delimiter). "
        "To skip such rows, set max_bad_records (--max-bad-records)."
    )
