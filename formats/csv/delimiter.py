"""Tells a file's delimiter from its first rows."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from mr_dask.core.errors import InputError

# Rows of cells, the header included.
Sample: TypeAlias = list[list[str]]

USUAL_DELIMITERS = ",;\t|"

# A decimal comma, or one in a phrase.
_COMMA_OF_TEXT = re.compile(r"(?<=\d),(?=\d)|, ")
_PART_FILE = re.compile(r"/part-[mr]-\d+[^/]*\Z")


def choose_delimiter(samples: Mapping[str, Sample], path: str) -> str:
    """`samples` has the rows that each candidate gives."""
    may_have_title = not _PART_FILE.search(path)
    fits = {mark: fit for mark, rows in samples.items() if (fit := _fit(rows, may_have_title))}
    best = [mark for mark, fit in fits.items() if fit == max(fits.values())]
    if best == [","]:
        best += [mark for mark in fits if mark != "," and _explains_commas(samples[mark])]
    if len(best) > 1:
        raise InputError(
            f"{path}: the delimiter is ambiguous, since {' and '.join(map(repr, best))} each fit "
            f"its rows.\nSay which, such as delimiter={best[-1]!r} (--delimiter)."
        )
    return best[0] if best else next(iter(samples))


def _fit(rows: Sample, may_have_title: bool) -> tuple[float, int] | None:
    """How well a delimiter explains the rows that it gives, or None if it makes no table."""
    widths = Counter(map(len, rows))
    stray_quotes = "".join(map("".join, rows)).count('"')
    if rows and len(rows[0]) > 1:
        return 1 + widths[len(rows[0])] / len(rows), -stray_quotes
    # A table under a title must fail for its width, not pass as a single column.
    count = max((count for width, count in widths.items() if width > 1), default=0)
    is_table = may_have_title and count > 1 and 2 * count >= len(rows)
    return (count / len(rows), -stray_quotes) if is_table else None


def _explains_commas(rows: Sample) -> bool:
    """Is this a table, if a ragged one, whose cells only happen to have as many commas?"""
    first, *body = rows
    is_table = len(first) > 1 and 2 * sum(len(row) > 1 for row in body) >= len(body) > 0
    return is_table and not any(map(_has_parting_comma, body))


def _has_parting_comma(row: Sequence[str]) -> bool:
    return any("," in _COMMA_OF_TEXT.sub("", cell) for cell in row)
