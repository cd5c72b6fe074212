"""What a user gets back: a job's history or plan, with the means to show it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mr_dask.core.errors import UsageError
from mr_dask.core.history import JobHistory, StepSample
from mr_dask.protocol.planning.plan import Plan
from mr_dask.storage.location import PathLike

if TYPE_CHECKING:
    import pyarrow

# The views are imported only when they are asked for, since no worker needs them.

# Summed over a chain, these would count the same records and tasks several times.
_COUNTERS_OF_ONE_JOB = {
    *(
        f"{step}_{side}_RECORDS"
        for step in ("MAP", "COMBINE", "REDUCE")
        for side in ("INPUT", "OUTPUT")
    ),
    *("MAP_OUTPUT_BYTES", "SPILLS", "SPILLED_RECORDS", "MERGE_PASSES"),
    *("REDUCE_SHUFFLE_BYTES", "REDUCE_INPUT_GROUPS", "BYTES_READ", "BYTES_WRITTEN"),
    *("DATA_LOCAL_MAPS", "LOCAL_BYTES", "REMOTE_BYTES", "TASK_DIVISIONS", "REUSED_TASKS"),
}


class JobResult(JobHistory):
    """A finished job: `counters`, `output_files`, `records`, and the rest of its history."""

    @property
    def total_counters(self) -> Counter[str]:
        """Your own counters and BAD_RECORDS, summed over all the jobs of the chain."""
        total: Counter[str] = Counter()
        for stage in self.stages:
            total.update({k: n for k, n in stage.counters.items() if k not in _COUNTERS_OF_ONE_JOB})
        return total

    def to_arrow(self) -> pyarrow.Table:
        """The `records` as a table, with the columns that Parquet output would have."""
        from mr_dask.formats.common.arrow import table_of_pairs
        from mr_dask.formats.common.shapes import ColumnError

        self._check_has_all_records()
        try:
            return table_of_pairs(self.records)
        except ColumnError as error:
            raise UsageError(
                f"The records do not fit a table: {error}.\n"
                "Give each column one type, or use result.records."
            ) from None

    def to_pandas(self) -> Any:
        """As `to_arrow`, but a pandas DataFrame."""
        from mr_dask.formats.common.tables import as_pandas

        return as_pandas(self.to_arrow())

    def _check_has_all_records(self) -> None:
        """Otherwise the table would be empty, as if that were the answer."""
        if self.error:
            raise UsageError(f"The job {self.name!r} failed, and has no table.\nSee result.error.")
        step = "REDUCE" if any(task.kind == "reduce" for task in self.tasks) else "MAP"
        if self.output_files or (self.counters[f"{step}_OUTPUT_RECORDS"] and not self.records):
            raise UsageError(
                f"The pairs of the job {self.name!r} went to its output, or to the next job, and "
                "not into its result.\nRead its output_files, or run it by itself with no output."
            )

    def write_report(self, path: PathLike) -> None:
        """Write one self-contained HTML page about the run."""
        from mr_dask.views.report import write_report

        write_report(self, path)

    def _repr_html_(self) -> str:
        from mr_dask.views.report import result_html

        return result_html(self)


@dataclass(frozen=True, repr=False)
class Preview(JobResult):
    """The result of a job on its inputs' first records. `print` it for each step's first pairs."""

    _samples: Sequence[StepSample] = ()
    _limit: int = 0

    def __repr__(self) -> str:
        from mr_dask.views.preview import preview_text

        return preview_text(self, self._samples, self._limit, self.total_counters)

    def _repr_html_(self) -> str:
        from mr_dask.views.preview import preview_html

        return preview_html(self, self._samples, self._limit, self.total_counters)


class SplitPlan(Plan):
    """How an input is cut into map tasks. `print` it for a picture."""

    def __repr__(self) -> str:
        return f"<SplitPlan: {len(self.splits):,} splits for {self.parallelism:,} cores>"

    def __str__(self) -> str:
        from mr_dask.views.plan import plan_text

        return plan_text(self)

    def _repr_html_(self) -> str:
        from mr_dask.views.plan import plan_html

        return plan_html(self)
