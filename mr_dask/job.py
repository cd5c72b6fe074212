"""A job: what to read, how to map and reduce it, and where to write it."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from mr_dask.cluster.client.deployment import Deployment
from mr_dask.compile import compile_job
from mr_dask.core.functions import AnyMapper, AnyReducer
from mr_dask.formats.multiple_inputs import MultipleInputs
from mr_dask.job_checks import check_job, resolve_files
from mr_dask.protocol.input import InputFormat, PlanContext
from mr_dask.protocol.output import OutputFormat
from mr_dask.protocol.planning.plan import SplitPlan, make_plan
from mr_dask.result import JobResult
from mr_dask.running import RunningJob, run_to_end


@dataclass(frozen=True, eq=False)
class Job:
    """A MapReduce job. It is only a description, and can be run many times.

    Attributes:
        input: An InputFormat, MultipleInputs, or another Job (one without an output).
        mapper: `mapper(key, value)` yields pairs. Without one, records pass as they are.
        reducer: `reducer(key, values)` yields pairs. Without one, pairs are only sorted.
        output: Without one, the pairs come back in `result.records`.
        combiner: Like a reducer, but run on each map's output, and it must keep its key.
        partitioner: `partitioner(key, num_reducers)` picks a key's reducer.
        num_reducers: 0 for no shuffle. By default, one for each 64 MiB of input, up to 1,024.
        group_prefix: Partition and group tuple keys on this many of their first fields.
        files: Files and folders for every worker; see `task_context().file`.
        max_attempts: How often a task may fail before the job does.
        speculative: Give stragglers a second attempt, which repeats their side effects.
        max_bad_records: How many records may be skipped for not parsing, or for making the
            mapper raise.
    """

    input: InputFormat[Any, Any] | MultipleInputs | Job
    mapper: AnyMapper | None = None
    reducer: AnyReducer | None = None
    output: OutputFormat[Any, Any] | None = None
    _: KW_ONLY
    combiner: AnyReducer | None = None
    partitioner: Callable[[Any, int], int] | None = None
    num_reducers: int | None = None
    group_prefix: int | None = None
    name: str | None = None
    files: Sequence[str | os.PathLike[str]] = ()
    max_attempts: int = 4
    speculative: bool = False
    max_bad_records: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "files", resolve_files(self.files))
        check_job(self)

    def plan(self, parallelism: int | None = None) -> SplitPlan:
        """The splits for this many cores (default: this machine's), with no cluster or scan.

        For a chain or several inputs, these are the splits of all the formats that are read.
        """
        from dask.system import CPU_COUNT

        context = PlanContext(CPU_COUNT if parallelism is None else parallelism, estimate=True)
        sources = (stage.source for stage in compile_job(self).stages if stage.sink != "sample")
        plans = [make_plan(source, context) for source in sources if not isinstance(source, int)]
        splits = [split for plan in plans for split in plan.splits]
        return SplitPlan(splits, context.parallelism, [f for plan in plans for f in plan._layouts])

    def run(self, scheduler: Any = None) -> JobResult:
        """Run the job to its end. Ctrl-C stops it and cleans up.

        Args:
            scheduler: An address, a scheduler file, a Client or a cluster; "synchronous" for this
                thread; or None for the current client, else a LocalCluster for this run.

        Raises:
            JobFailedError: A task failed for good. Other MapReduceErrors come before any task
                has run, or from the commit.
        """
        return run_to_end(compile_job(self), Deployment(scheduler))

    def submit(self, scheduler: Any = None) -> RunningJob:
        """As `run`, but it returns at once. A LocalCluster started for it has a dashboard."""
        return self._submit(scheduler)

    def _submit(self, scheduler: Any, workers: Sequence[str] | None = None) -> RunningJob:
        return RunningJob(compile_job(self), Deployment(scheduler, workers, is_watched=True))
