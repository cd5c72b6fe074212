"""A finished or failed run as HTML: a page of its own, or a notebook's cell."""

import heapq
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mr_dask.core.errors import OutputError
from mr_dask.core.history import JobHistory, TaskAttempt, without_guests
from mr_dask.core.sizes import format_size
from mr_dask.core.version import VERSION
from mr_dask.storage.location import PathLike, locate, redact
from mr_dask.views.bottlenecks import find_bottlenecks, find_risks, overall_verdict
from mr_dask.views.checks import phase_seconds
from mr_dask.views.html import render
from mr_dask.views.pieces import duration
from mr_dask.views.summary import headline, key_figures
from mr_dask.views.timeline import NamedAttempt, lay_out, named_attempts

_ROWS = 10
_COLUMNS = 200


@dataclass(frozen=True)
class JobSection:
    """What the page says of one job of the chain."""

    result: JobHistory
    phases: dict[str, float]
    # Each column's bytes and its title.
    partitions: list[tuple[int, str]]
    partition_sizes: list[int]
    # Each key's text, its number of values, and its reducer.
    heaviest_keys: list[tuple[str, int, int]]
    slowest: list[TaskAttempt]


def write_report(result: JobHistory, path: PathLike) -> None:
    page = render("report", **_contents(result), version=VERSION)
    target = locate(path)
    try:
        target.fs.pipe_file(target.path, page.encode())
    except Exception as error:  # A client's own error may quote the URL whole.
        reason = getattr(error, "strerror", None) or type(error).__name__
        raise OutputError(
            f"{target.url}: the report cannot be written ({redact(reason)}).\n"
            "Name a file in a folder that exists and that you may write to."
        ) from None


def result_html(result: JobHistory) -> str:
    return render("result", **_contents(result))


def _contents(result: JobHistory) -> dict[str, Any]:
    findings = find_bottlenecks(result)
    return {
        "result": result,
        "headline": headline(result),
        "error": result.error and redact(result.error),
        "figures": key_figures(result),
        "findings": findings,
        "verdict": None if findings or result.error else overall_verdict(result),
        "risks": find_risks(result),
        "timeline": lay_out(result),
        "jobs": [_section(stage) for stage in result.stages],
        "errors": _errors(result),
        "rows": _ROWS,
    }


def _section(result: JobHistory) -> JobSection:
    reducers = [task for task in result.tasks if task.kind == "reduce"]
    keys = ((key, values, task.index) for task in reducers for key, values in task.heaviest_keys)
    return JobSection(
        result,
        phase_seconds(result.tasks),
        _partition_columns(reducers),
        sorted(task.input_bytes for task in reducers),
        heapq.nlargest(_ROWS, keys, key=lambda row: row[1]),
        heapq.nlargest(_ROWS, without_guests(result.tasks), key=duration),
    )


def _partition_columns(reducers: Sequence[TaskAttempt]) -> list[tuple[int, str]]:
    """Where partitions must share a column, it shows their largest, so skew stays visible."""
    step = max(1, math.ceil(len(reducers) / _COLUMNS))
    largest = (
        max(reducers[first : first + step], key=lambda task: task.input_bytes)
        for first in range(0, len(reducers), step)
    )
    return [
        (task.input_bytes, f"partition {task.index}: {format_size(task.input_bytes)}")
        for task in largest
    ]


def _errors(result: JobHistory) -> list[tuple[str, list[NamedAttempt]]]:
    """Each distinct message, with the attempts that gave it."""
    by_message = defaultdict(list)
    for named in named_attempts(result):
        if named.attempt.error:
            by_message[redact(named.attempt.error)].append(named)
    return list(by_message.items())
