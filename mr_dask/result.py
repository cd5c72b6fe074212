"""What a run gives back."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from mr_dask.core.context import BadRecord
from mr_dask.core.history import TaskAttempt
from mr_dask.storage.location import PathLike


@dataclass(frozen=True)
class JobResult:
    """A finished job. In a chain the fields are the last job's, and `stages` has every job's.

    Attributes:
        seconds: From the start of planning to the end of the commit, for the whole chain.
        counters: A counter that was never incremented reads as 0.
        records: The pairs of a job without an `output`, by partition and then by key.
        tasks: Each task's winning attempt, maps first, in input order.
        attempts: Every attempt, in order of launch.
        bad_records: Those skipped under `max_bad_records`, in input order.
        error: Why the run failed, in the result that a JobFailedError carries.
    """

    name: str
    seconds: float
    counters: Counter[str]
    output_files: list[str] = field(default_factory=list)
    records: list[tuple[Any, Any]] = field(default_factory=list, repr=False)
    tasks: list[TaskAttempt] = field(default_factory=list, repr=False)
    attempts: list[TaskAttempt] = field(default_factory=list, repr=False)
    bad_records: list[BadRecord] = field(default_factory=list, repr=False)
    error: str | None = None
    # How many tasks the cluster could run at once, at its largest.
    _slots: int = field(default=1, repr=False)
    _earlier: Sequence["JobResult"] = field(default=(), repr=False)

    @property
    def stages(self) -> list["JobResult"]:
        """The result of each job in the chain, ending with this one."""
        return [*self._earlier, self]

    def write_report(self, path: PathLike) -> None:
        """Write one self-contained HTML page about the run."""
        from mr_dask.views.report import write_report

        write_report(self, path)

    def _repr_html_(self) -> str:
        from mr_dask.views.report import result_html

        return result_html(self)
