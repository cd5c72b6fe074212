"""The jobs that the command knows by name."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from mr_dask.aggregators.built_in import Sum
from mr_dask.cli.formats import KEYED_FORMATS
from mr_dask.cli.options import InputOptions
from mr_dask.core.errors import UsageError
from mr_dask.core.functions import PairFunction, Pairs
from mr_dask.examples.grep import matching
from mr_dask.examples.sort import by_line
from mr_dask.examples.wordcount import count_words
from mr_dask.protocol.partitioners import TotalOrderPartitioner

BUILT_IN_JOBS = ("wordcount", "grep", "sort")


def built_in_parts(name: str, pattern: str | None, reading: InputOptions) -> dict[str, Any]:
    """The arguments of Job that make it this one."""
    records = reading.inner or reading.input_format
    is_keyed = records in KEYED_FORMATS
    is_text = records in (None, "text", "nline")
    if name == "wordcount":
        mapper = count_words if is_text else _OnLines(count_words)
        return {"mapper": mapper, "combiner": Sum(), "reducer": Sum()}
    if name == "sort":
        sorter = by_line if is_text else None if is_keyed else _OnLines(by_line)
        return {"mapper": sorter, "partitioner": TotalOrderPartitioner()}
    pattern = _checked(pattern)
    if is_text and reading.encoding != "none":
        return {"mapper": matching(pattern), "num_reducers": 0}
    return {"mapper": _KeepMatches(re.compile(pattern), is_keyed), "num_reducers": 0}


def _checked(pattern: str | None) -> str:
    if pattern is None:
        raise UsageError("grep needs a pattern.\nGive a regular expression with --pattern.")
    try:
        re.compile(pattern)
    except re.error as error:
        raise UsageError(
            f"--pattern cannot be {pattern!r}: {error}.\nGive a Python regular expression."
        ) from None
    return pattern


def _line(value: Any) -> str | bytes:
    """A record as a line: a row's cells are joined by tabs."""
    if isinstance(value, str | bytes):
        return value
    if isinstance(value, dict | list):
        cells: Iterable[Any] = value.values() if isinstance(value, dict) else value
        return "\t".join(["" if cell is None else str(cell) for cell in cells])
    return "" if value is None else str(value)


@dataclass(frozen=True)
class _OnLines:
    mapper: PairFunction

    def __call__(self, key: Any, value: Any) -> Pairs:
        return self.mapper(key, _line(value))


@dataclass(frozen=True)
class _KeepMatches:
    """Keeps records whole, so that rows stay rows."""

    expression: re.Pattern[str]
    is_keyed: bool

    def __call__(self, key: Any, value: Any) -> Pairs:
        parts = (key, value) if self.is_keyed else (value,)
        line = "\t".join([os.fsdecode(_line(part)) for part in parts])
        return [(key if self.is_keyed else None, value)] if self.expression.search(line) else None
