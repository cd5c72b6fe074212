"""What a sweep gives back, as text and as a report."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mr_dask.core.errors import OutputError
from mr_dask.storage.location import PathLike

if TYPE_CHECKING:
    from mr_dask.tuning.advice import Recommendation
    from mr_dask.tuning.model import Check, Prediction
    from mr_dask.tuning.points import Point

VERSION = 1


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
        from mr_dask.tuning.text import tables_and_warnings

        return tables_and_warnings(self)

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
