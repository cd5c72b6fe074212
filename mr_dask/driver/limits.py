"""Limits on a whole job, which no one task can see it pass."""

from collections import Counter
from collections.abc import Collection, Iterable

from mr_dask.core.context import too_many_bad_records
from mr_dask.core.errors import JobFailedError
from mr_dask.core.settings import Settings
from mr_dask.driver.tracker.state import AttemptState, TaskState
from mr_dask.tasks.program import Program
from mr_dask.tasks.sinks import RecordsSink, result_too_large


class JobLimits:
    """Adds up bad records and returned records. A rerun's take the place of its forerunner's."""

    def __init__(self, program: Program, settings: Settings) -> None:
        self._program, self._settings = program, settings
        # By job for bad records, and None for the bytes of the result.
        self._totals: Counter[int | None] = Counter()
        self._shares: dict[tuple[TaskState, int | None], int] = {}

    def add(self, winner: AttemptState) -> None:
        task, outcome = winner.task, winner.outcome
        if not outcome or task.stage.kind == "scan":
            return
        stage = self._program.stages[task.stage.number]
        for step, bad_records in zip(stage.steps, outcome.bad_records, strict=True):
            job = self._program.jobs[step.job]
            if step.counted and self._total(task, step.job, len(bad_records)) > job.max_bad_records:
                raise JobFailedError(
                    f"The job {job.name!r} failed. One of its bad records: "
                    f"{bad_records[0]}\n{too_many_bad_records(job.max_bad_records)}"
                )
        if isinstance(stage.sink, RecordsSink):
            self._total(task, None, sum(map(len, outcome.results[-1])))
            self.check_result_size(())

    def forget(self, tasks: Collection[TaskState]) -> None:
        for task, limit in [key for key in self._shares if key[0] in tasks]:
            self._total(task, limit, 0)

    def check_result_size(self, running: Iterable[AttemptState]) -> None:
        """With what `running` attempts have gathered, so that too much is never sent."""
        gathered = {each.task: each.vitals.result_bytes for each in running if each.vitals}
        size = sum(size for task, size in gathered.items() if (task, None) not in self._shares)
        if self._totals[None] + size > (limit := self._settings.max_result_size):
            raise JobFailedError(str(result_too_large(limit)))

    def _total(self, task: TaskState, limit: int | None, share: int) -> int:
        self._totals[limit] += share - self._shares.pop((task, limit), 0)
        if share:
            self._shares[task, limit] = share
        return self._totals[limit]
