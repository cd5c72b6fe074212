"""Makes column names of a file's first row, and notices when that row may be something else."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from mr_dask.core.showing import brief
from mr_dask.formats.csv.delimiter import Sample
from mr_dask.formats.csv.dialect import Dialect
from mr_dask.formats.csv.problems import SKIP_ROWS_REMEDY, STRIP_SPACES_REMEDY

_NUMBER = re.compile(r"\W*\d")
_NO_VALUE = re.compile(r"\W*(n/?a|nan|null|none|missing|unknown)?\W*", re.IGNORECASE)


def distinct(names: list[str]) -> tuple[str, ...]:
    """A name that comes again gets the first free number: `a`, `a_2`, `a_3`."""
    taken, numbers, found = set(names), Counter[str](), []
    for name in names:
        numbers[name] += 1
        if numbers[name] > 1:
            while f"{name}_{numbers[name]}" in taken:
                numbers[name] += 1
            name = f"{name}_{numbers[name]}"
            taken.add(name)
        found.append(name)
    return tuple(found)


def filled_width(rows: Iterable[list[str]]) -> int:
    """How many columns there are up to the last one that holds anything."""
    width = 1
    for row in rows:
        width = next((end for end in range(len(row), width, -1) if row[end - 1]), width)
    return width


def is_title(sample: Sample) -> bool:
    """A spreadsheet pads a title with empty cells to the width of the table below it."""
    names, *rows = sample
    named = sum(map(bool, names))
    is_padded = not names[-1] and 2 * named <= len(names)
    if is_padded and any(row[-1] and sum(map(bool, row)) > named for row in rows):
        return True
    return _has_gap(names) and _starts_with_header(rows)


def doubts_about(sample: Sample, dialect: Dialect) -> Iterator[str]:
    """Warnings for a file that can be read as it stands, but was probably meant otherwise."""
    first, *rows = sample
    if not dialect.strip_spaces and (padded := _padded_cell(sample, dialect)):
        yield f"the cell {brief(padded)} is read with its spaces.\n{STRIP_SPACES_REMEDY}"
    fills_a_gap = _has_gap(first) and rows and all(rows[0])
    if dialect.header and (fills_a_gap or _starts_with_header(rows)):
        yield (
            f"the first row is taken for the header, but the second, {brief(rows[0])}, may "
            f"be it.\n{SKIP_ROWS_REMEDY}"
        )


def _has_gap(names: list[str]) -> bool:
    # pandas leaves the first column, its index, unnamed.
    return not all(names[1:])


def _starts_with_header(rows: Sample) -> bool:
    """Is the first row all words, with one of them over a column of numbers?"""
    if len(rows) < 2 or any(_NUMBER.match(cell) or _NO_VALUE.fullmatch(cell) for cell in rows[0]):
        return False
    columns = (list(filter(None, column)) for column in zip(*rows[1:], strict=False))
    return any(column and all(map(_NUMBER.match, column)) for column in columns)


def _padded_cell(sample: Sample, dialect: Dialect) -> str | None:
    first = sample[0]
    if dialect.header:
        suspects = [name for name in first if name != name.strip(" ")]
    else:
        suspects = first[1:] if all(cell.startswith(" ") for cell in first[1:]) else []
    if quote := dialect.quote:
        spaced = (cell for row in sample for cell in row if cell.startswith(" "))
        suspects += (cell for cell in spaced if cell.lstrip(" ").startswith(quote))
    return suspects[0] if suspects else None
