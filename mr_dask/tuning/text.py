"""A sweep's result as text."""

from mr_dask.core.sizes import format_size
from mr_dask.tuning.findings import Findings
from mr_dask.views.wording import aligned, format_seconds, wrapped


def tables_and_warnings(result: Findings) -> str:
    warnings = [wrapped(f"Warning: {warning}") for warning in result.warnings]
    return "\n\n".join([tables(result), *warnings])


def tables(result: Findings) -> str:
    advice = result.recommendation
    sections = [
        _measured_table(result),
        wrapped(f"Recommended block size: {format_size(advice.block_size)}. {advice.reason}"),
    ]
    if result.predictions:
        sections += [_predicted_table(result), _checked_table(result)]
    else:
        sections.append("No predictions: they need bytes to read, and a core for each thread.")
    return "\n\n".join(sections)


def _measured_table(result: Findings) -> str:
    heads = ["Block size", "Workers", "Splits", "Median", "Spread", "Speed-up", "Core use"]
    rows = [
        [
            format_size(point.block_size),
            f"{point.workers:,}",
            f"{point.splits:,}",
            format_seconds(point.seconds),
            format_seconds(point.spread) if len(point.times) > 1 else "-",
            f"{point.speedup:.2f}",
            f"{point.core_utilisation:.0%}",
            "-" if point.remote_bytes is None else format_size(point.remote_bytes),
        ]
        for point in result.runs
    ]
    return aligned([[*heads, "Remote"], *rows])


def _predicted_table(result: Findings) -> str:
    columns = sorted({prediction.workers for prediction in result.predictions})
    rows: dict[int, list[str]] = {}
    for one in result.predictions:
        cell = f"{format_seconds(one.seconds)} ({format_size(one.block_size)})"
        rows.setdefault(one.input_bytes, [format_size(one.input_bytes)]).append(cell)
    table = aligned([["Input", *(f"{count:,} workers" for count in columns)], *rows.values()])
    heading = (
        "Predictions, not measurements: the time at the best block size, scaled up from "
        f"{format_size(sum(result.runs[0].lengths))}, if the network and the storage keep up."
    )
    return f"{wrapped(heading)}\n{table}"


def _checked_table(result: Findings) -> str:
    if not result.checks:
        return "The predictions are unchecked, since that takes a second point."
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
    table = aligned([["Block size", "Workers", "Predicted", "Measured", "Error"], *rows])
    return f"The same model, on measured points that were kept from it:\n{table}"
