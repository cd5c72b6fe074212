"""What a sweep gives back, as text and as a report."""

from __future__ import annotations

import json
import os.path
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from mr_dask.core.errors import OutputError
from mr_dask.storage.location import PathLike, is_url, redact
from mr_dask.tuning.findings import Findings

VERSION = 1
_RUN_FIELDS = (
    "block_size", "workers", "splits", "seconds", "spread", "times", "speedup", "core_utilisation",
    "remote_bytes", "auto", "same_as", "divisions",
)  # fmt: skip


class SweepResult(Findings):
    """A finished sweep. `print` it for the tables."""

    def __str__(self) -> str:
        from mr_dask.tuning.text import warnings_and_tables

        return warnings_and_tables(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def write_report(self, folder: PathLike) -> None:
        """Write sweep.html, sweep.json, times.png and timelines.png into a local folder."""
        from mr_dask.tuning.page import sweep_page
        from mr_dask.tuning.plots import plot_timelines, plot_times

        check_report_folder(folder)
        path = Path(folder)
        try:
            path.mkdir(parents=True, exist_ok=True)
            (path / "sweep.json").write_text(json.dumps(self._document(), indent=1) + "\n")
            times = plot_times([*self.runs, *self.divided_runs])
            (path / "sweep.html").write_text(sweep_page(self, times), encoding="utf-8")
            times.savefig(path / "times.png")
            plot_timelines(self.runs).savefig(path / "timelines.png")
        except OSError as error:
            raise _cannot_write(error.filename or folder, error.strerror) from None

    def _document(self) -> dict[str, Any]:
        return {
            "version": VERSION,
            "job": self.name,
            "runs": list(map(_fields, self.runs)),
            "divided_runs": list(map(_fields, self.divided_runs)),
            "recommendation": asdict(self.recommendation),
            "warnings": list(self.warnings),
            "predictions": [asdict(prediction) for prediction in self.predictions],
            "checks": [asdict(check) | {"error": check.error} for check in self.checks],
        }


def _fields(run: object) -> dict[str, Any]:
    return {name: getattr(run, name) for name in _RUN_FIELDS}


def check_report_folder(folder: PathLike) -> None:
    """It makes no folder, so a sweep that fails leaves none."""
    if is_url(folder):
        raise _cannot_write(folder, "it is a URL")
    path = Path(folder).absolute()
    try:
        TemporaryFile(dir=next(filter(os.path.lexists, [path, *path.parents]))).close()
    except OSError as error:
        raise _cannot_write(folder, error.strerror) from None


def _cannot_write(place: PathLike, reason: str | None) -> OutputError:
    return OutputError(
        f"{redact(str(place))}: the report cannot be written ({reason}).\n"
        "Name a local folder that you can write to."
    )
