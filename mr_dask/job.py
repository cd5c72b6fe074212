"""A job, and the ways to plan and run it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mr_dask.cluster.client.deployment import Deployment
from mr_dask.core.errors import UsageError
from mr_dask.core.loading import collector_paused
from mr_dask.core.showing import brief
from mr_dask.description import JobDescription
from mr_dask.detached import submit_detached
from mr_dask.job_checks import check_job, resolve_files
from mr_dask.protocol.checkpoint import Checkpoint
from mr_dask.protocol.planning.context import PlanContext
from mr_dask.protocol.planning.plan import make_plan
from mr_dask.result import JobResult, SplitPlan
from mr_dask.running import RunningJob, run_to_end
from mr_dask.storage.location import PathLike
from mr_dask.views.following import shares_terminal_with_stdout

if TYPE_CHECKING:
    from mr_dask.tasks.program import Program


@dataclass(frozen=True, eq=False)
class Job(JobDescription):
    """A MapReduce job. It is only a description, and can be run many times."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "files", resolve_files(self.files))
        check_job(self)
        # Copies, so that what was checked is what runs.
        object.__setattr__(self, "side_outputs", dict(self.side_outputs))
        object.__setattr__(self, "resources", dict(self.resources))

    def plan(self, parallelism: int | None = None) -> SplitPlan:
        """The splits for this many cores (default: this machine's), with no cluster or scan.

        For a chain or several inputs, these are the splits of all the formats that are read.
        """
        from dask.system import CPU_COUNT

        from mr_dask.tasks.division.rules import why_whole
        from mr_dask.tasks.sinks import SampleSink
        from mr_dask.tasks.sources import SplitSource

        context = PlanContext(CPU_COUNT if parallelism is None else parallelism, estimate=True)
        program = _compile(self)
        reading = [
            (stage, make_plan(stage.source.format, context))
            for stage in program.stages
            if isinstance(stage.source, SplitSource) and not isinstance(stage.sink, SampleSink)
        ]
        return SplitPlan(
            [split for _, plan in reading for split in plan.splits],
            context.parallelism,
            [layout for _, plan in reading for layout in plan._layouts],
            next(filter(None, (why_whole(program, stage) for stage, _ in reading)), None),
        )

    def preview(self, records: int = 1000) -> JobResult:
        """Try the whole chain in this process, on so many of each input's first records.

        It writes no output, and checks that the job could be sent to workers. `print` the result
        for the first pairs after every step.
        """
        from mr_dask.preview import preview

        return preview(self, records)

    def run(
        self,
        scheduler: Any = None,
        *,
        checkpoint: Checkpoint | PathLike | None = None,
        workers: int | None = None,
        progress: bool | None = None,
    ) -> JobResult:
        """Run the job to its end. Ctrl-C stops it and cleans up.

        Args:
            scheduler: An address, a scheduler file, a Client or a cluster; "synchronous" for this
                thread; or None for the current client, else a LocalCluster for this run.
            checkpoint: A folder that keeps finished tasks, so that a later run does only the rest.
            workers: Start a LocalCluster of so many processes, in place of a `scheduler`.
            progress: Whether to show it. By default, on a terminal or in a notebook, after 2 s.

        Raises:
            JobFailedError: A task failed for good. Other MapReduceErrors come before any task
                has run, or from the commit.
        """
        if not isinstance(progress, bool | None):
            raise UsageError(f"progress cannot be {brief(progress)}.\nGive True, False or None.")
        is_taken = progress is not False and shares_terminal_with_stdout()
        deployment = Deployment(scheduler, local_workers=workers, stdout_is_taken=is_taken)
        with deployment.head_start():
            return run_to_end(_compile(self, checkpoint), deployment, progress)

    def submit(
        self,
        scheduler: Any = None,
        *,
        checkpoint: Checkpoint | PathLike | None = None,
        detach: bool = False,
    ) -> RunningJob:
        """As `run`, but it returns at once. A LocalCluster started for it has a dashboard.

        With `detach`, it returns once the scheduler has the job, which then outlives this process.
        """
        program = _compile(self, checkpoint)
        if detach:
            return submit_detached(program, scheduler)
        return RunningJob(program, Deployment(scheduler, is_watched=True))

    def _submit(self, scheduler: Any, workers: Sequence[str] | None = None) -> RunningJob:
        return RunningJob(_compile(self), Deployment(scheduler, workers, is_watched=True))


def _compile(job: Job, checkpoint: Checkpoint | PathLike | None = None) -> Program:
    """The tasks' code loads only now, so that a run's own cluster can be loading meanwhile."""
    with collector_paused():
        from mr_dask.compile import compile_job

    return compile_job(job, checkpoint)
