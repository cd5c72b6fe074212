"""What a sweep gives back, as text and as a report."""

import json
import textwrap
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from mr_dask.core.errors import OutputError
from mr_dask.core.sizes import format_size
from mr_dask.storage.location import PathLike
from mr_dask.tuning.advice import Recommendation
from mr_dask.tuning.model import Check, Prediction
from mr_dask.tuning.points import Point
from mr_dask.views.wording import format_seconds

VERSION = 1
_WIDTH = 88


@dataclass(frozen=True)
class SweepResult:
    """A finished sweep. `print` it for the tables.

    Attributes:
        runs: What was measured at each point, by worker count and then by block size.
        predictions: Times that were not measured, for larger inputs and clusters.
        checks: How well the same model predicts measured points that it was not fitted to.
    """

    name: str
    runs: Sequence[Point]
    recommendation: Recommendation
    warnings: Sequence[str]
    predictions: Sequence[Prediction]
    checks: Sequence[Check]

    def __str__(self) -> str:
        return "\n\n".join([self._tables(), *map(_wrapped_warning, self.warnings)])

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def write_report(self, folder: PathLike) -> None:
        """Write sweep.json, times.png and timelines.png into a local folder."""
        from mr_dask.tuning.plots import plot_timelines, plot_times

        path = make_report_folder(folder)
        (path / "sweep.json").write_text(json.dumps(self._document(), indent=1) + "\n")
        plot_times(self.runs, self.recommendation).savefig(path / "times.png")
        plot_timelines(self.runs).savefig(path / "timelines.png")

    def _speedup(self, point: Point) -> float:
        """Against the fewest workers, at the same block size."""
        base = next(other for other in self.runs if other.block_size == point.block_size)
        return base.seconds / point.seconds

    def _document(self) -> dict[str, Any]:
        fields = "block_size workers splits seconds spread times core_utilisation remote_bytes"
        return {
            "version": VERSION,
            "job": self.name,
            "runs": [
                {name: getattr(point, name) for name in fields.split()}
                | {"speedup": self._speedup(point)}
                for point in self.runs
            ],
            "recommendation": asdict(self.recommendation),
            "warnings": list(self.warnings),
            "predictions": [asdict(prediction) for prediction in self.predictions],
            "checks": [asdict(check) | {"error": check.error} for check in self.checks],
        }

    def _tables(self) -> str:
        advice = self.recommendation
        sections = [
            self._measured_table(),
            textwrap.fill(
                f"Recommended block size: {format_size(advice.block_size)}. {advice.reason}", _WIDTH
            ),
        ]
        if self.predictions:
            sections += [self._predicted_table(), self._checked_table()]
        return "\n\n".join(sections)

    def _measured_table(self) -> str:
        heads = ["Block size", "Workers", "Splits", "Median", "Spread", "Speed-up", "Core use"]
        rows = [
            [
                format_size(point.block_size),
                f"{point.workers:,}",
                f"{point.splits:,}",
                format_seconds(point.seconds),
                format_seconds(point.spread) if len(point.times) > 1 else "-",
                f"{self._speedup(point):.2f}",
                f"{point.core_utilisation:.0%}",
                "-" if point.remote_bytes is None else format_size(point.remote_bytes),
            ]
            for point in self.runs
        ]
        return _table([[*heads, "Remote"], *rows])

    def _predicted_table(self) -> str:
        columns = sorted({prediction.workers for prediction in self.predictions})
        rows: dict[int, list[str]] = {}
        for one in self.predictions:
            cell = f"{format_seconds(one.seconds)} ({format_size(one.block_size)})"
            rows.setdefault(one.input_bytes, [format_size(one.input_bytes)]).append(cell)
        table = _table([["Input", *(f"{count:,} workers" for count in columns)], *rows.values()])
        heading = (
            "Predictions, not measurements: the time at the best block size, scaled up from "
            f"{format_size(sum(self.runs[0].lengths))}, if the network and the storage keep up."
        )
        return f"{textwrap.fill(heading, _WIDTH)}\n{table}"

    def _checked_table(self) -> str:
        if not self.checks:
            return "The predictions are unchecked, since that takes a second point."
        rows = [
            [
                format_size(check.block_size),
                f"{check.workers:,}",
                format_seconds(check.predicted_seconds),
                format_seconds(check.measured_seconds),
                f"{check.error:+.0%}",
            ]
            for check in self.checks
        ]
        table = _table([["Block size", "Workers", "Predicted", "Measured", "Error"], *rows])
        return f"The same model, on measured points that were kept from it:\n{table}"


def make_report_folder(folder: PathLike) -> Path:
    path = Path(folder)
    try:
        if "://" in str(folder):
            raise NotADirectoryError(0, "it is a URL")
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(
            f"The report's folder cannot be made: {error.strerror}.\n"
            "Name a local folder that you can write to."
        ) from None
    return path


def _wrapped_warning(warning: str) -> str:
    return textwrap.fill(f"Warning: {warning}", _WIDTH)


def _table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)) for row in rows)
