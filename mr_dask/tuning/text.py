"""A sweep's result in words and tables, for a terminal and for its page."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from mr_dask.core.sizes import format_size
from mr_dask.protocol.file_input import AUTO
from mr_dask.tuning.findings import Findings
from mr_dask.tuning.points import Point, name_of
from mr_dask.views.wording import aligned, counted, format_seconds, wrapped


@dataclass(frozen=True)
class Section:
    """A paragraph, and any table below it, whose first row is its header."""

    text: str
    table: list[list[str]] = field(default_factory=list)


def warnings_and_tables(result: Findings) -> str:
    warnings = [wrapped(f"Warning: {warning}") for warning in result.warnings]
    return "\n\n".join([*warnings, tables(result)])


def tables(result: Findings) -> str:
    sections = [*measurements(result), *map(Section, verdicts(result)), *predictions(result)]
    texts = ([wrapped(section.text), aligned(section.table)] for section in sections)
    return "\n\n".join("\n".join(filter(None, parts)) for parts in texts)


def verdicts(result: Findings) -> Iterator[str]:
    advice = result.recommendation
    size = name_of(AUTO if advice.auto else advice.block_size)
    scope = " without division" * bool(result.divided_runs)
    yield f"Recommended block size{scope}: {size}. {advice.reason}"
    if advice.with_division:
        yield advice.with_division


def measurements(result: Findings) -> Iterator[Section]:
    heads = ["Block size", "Workers", "Splits", "Median", "Spread", "Speed-up", "Core use"]
    rows = [
        [*_cells(point), "-" if point.remote_bytes is None else format_size(point.remote_bytes)]
        for point in result.runs
    ]
    yield Section("Without division:" * bool(result.divided_runs), [[*heads, "Remote"], *rows])
    if result.divided_runs:
        rows = [[*_cells(point), f"{point.divisions:,}"] for point in result.divided_runs]
        yield Section("With division, as the job runs:", [[*heads, "Divisions"], *rows])
    if any(point.same_as for point in result.runs):
        yield Section("A size marked = gives the same splits as a row above, and shares its runs.")


def _cells(point: Point) -> list[str]:
    return [
        "= " * bool(point.same_as) + name_of(point.size),
        f"{point.workers:,}",
        f"{point.splits:,}",
        format_seconds(point.seconds),
        format_seconds(point.spread) if len(point.times) > 1 else "-",
        f"{point.speedup:.2f}",
        f"{point.core_utilisation:.0%}",
    ]


def predictions(result: Findings) -> list[Section]:
    if not result.predictions:
        return [Section("No predictions: they need bytes to read, and a core for each thread.")]
    return [_predicted(result), _checked(result)]


def _predicted(result: Findings) -> Section:
    columns = sorted({prediction.workers for prediction in result.predictions})
    rows: dict[int, list[str]] = {}
    for one in result.predictions:
        cell = f"{format_seconds(one.seconds)} ({format_size(one.block_size)})"
        rows.setdefault(one.input_bytes, [format_size(one.input_bytes)]).append(cell)
    return Section(
        "Predictions, not measurements: the undivided time at the best block size, scaled up from "
        f"{format_size(sum(result.runs[0].lengths))}, if the network and the storage keep up.",
        [["Input", *(counted(count, "worker") for count in columns)], *rows.values()],
    )


def _checked(result: Findings) -> Section:
    if not result.checks:
        return Section("The predictions are unchecked, since that takes a second point.")
    rows = [
        [
            format_size(check.block_size),
            f"{check.workers:,}",
            format_seconds(check.predicted_seconds),
            format_seconds(check.measured_seconds),
            f"{check.error:+.0%}",
        ]
        for check in result.checks
    ]
    return Section(
        "The same model, on measured points that were kept from it:",
        [["Block size", "Workers", "Predicted", "Measured", "Error"], *rows],
    )
