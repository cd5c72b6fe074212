"""What a user gets back: a job's history or plan, with the means to show it."""

from mr_dask.core.history import JobHistory
from mr_dask.protocol.planning.plan import Plan
from mr_dask.storage.location import PathLike

# The views are imported only when they are asked for, since no worker needs them.


class JobResult(JobHistory):
    """A finished job: `counters`, `output_files`, `records`, and the rest of its history."""

    def write_report(self, path: PathLike) -> None:
        """Write one self-contained HTML page about the run."""
        from mr_dask.views.report import write_report

        write_report(self, path)

    def _repr_html_(self) -> str:
        from mr_dask.views.report import result_html

        return result_html(self)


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
