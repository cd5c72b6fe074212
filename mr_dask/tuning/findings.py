"""What a sweep has found."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mr_dask.tuning.advice import Recommendation
    from mr_dask.tuning.model import Check, Prediction
    from mr_dask.tuning.points import Point


@dataclass(frozen=True)
class Findings:
    """A SweepResult's fields.

    Attributes:
        runs: What was measured with no task divided, by worker count and then by block size.
        predictions: Times that were not measured, for somewhat larger inputs and clusters.
        checks: How well the same model predicts measured points that it was not fitted to.
        divided_runs: The same points with division, where there is more than one slot.
    """

    name: str
    runs: Sequence[Point]
    recommendation: Recommendation
    warnings: Sequence[str]
    predictions: Sequence[Prediction]
    checks: Sequence[Check]
    divided_runs: Sequence[Point] = ()
