"""Which task goes to which worker, and when one is taken back or tried twice."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from mr_dask.core.resources import suffices
from mr_dask.driver.tracker.state import AttemptState, StageState, TaskState, WorkerState

# When tasks are so short that a worker would mostly wait for its next one, it gets this much
# work in advance.
_SECONDS_IN_ADVANCE = 0.25
_MAX_TASKS_IN_ADVANCE = 128
_RECALL_AFTER_SECONDS = 0.5
_RECALL_PILE_AFTER_SECONDS = 0.15
_MAX_RECALLS = 3
_STRAGGLER_FACTOR = 1.5
_MIN_STRAGGLER_SECONDS = 1


class Placement:
    """It takes tasks out of backlogs. Its caller must launch each before asking for the next."""

    def __init__(self, workers: Mapping[str, WorkerState], locality_wait: float) -> None:
        self._workers = workers
        self._locality_wait = locality_wait
        self._hosts: frozenset[str] | None = None

    def workers_changed(self) -> None:
        self._hosts = None

    def assign(self, stage: StageState, now: float) -> Iterator[tuple[TaskState, WorkerState]]:
        """Fills free slots a round at a time, so that a few tasks spread over the workers."""
        workers = self.fit_for(stage) if stage.backlog else []
        if not stage.resources:
            workers = [each for each in workers if len(each.running) < each.slots or each.waiting]
        while stage.backlog and (workers := [each for each in workers if each.room_for(stage) > 0]):
            for worker in sorted(workers, key=lambda each: len(each.running)):
                if task := self._take(stage, worker, now):
                    yield task, worker
                else:
                    workers.remove(worker)
        yield from self._assign_in_advance(stage)

    def _take(self, stage: StageState, worker: WorkerState, now: float) -> TaskState | None:
        if task := self._take_near(stage, worker):
            worker.waiting_since = None
            return task
        if stage.backlog and worker.waiting_since is None:
            worker.waiting_since = now
        # The wait is served once, not before each task from afar.
        if worker.waiting_since is not None and now - worker.waiting_since >= self._locality_wait:
            return stage.backlog.take_far()
        return None

    def _take_near(self, stage: StageState, worker: WorkerState) -> TaskState | None:
        if self._hosts is None:
            self._hosts = frozenset(host for each in self._workers.values() for host in each.hosts)
        return stage.backlog.take_near(worker.hosts, self._hosts, partial(self._may_retry, worker))

    def _may_retry(self, worker: WorkerState, task: TaskState) -> bool:
        """A new host is best, since a full disk or a broken link is shared; then a new worker."""

        def distaste(each: WorkerState) -> tuple[bool, bool]:
            return each.name in task.avoid, each.host in task.avoid

        mine = distaste(worker)
        return not any(mine) or mine <= min(map(distaste, self.fit_for(task.stage)))

    def fit_for(self, stage: StageState) -> list[WorkerState]:
        awake = [worker for worker in self._workers.values() if worker.takes_work]
        if stage.resources:
            awake = [worker for worker in awake if suffices(worker.resources, stage.resources)]
        linked = [worker for worker in awake if not worker.is_cut_off]
        return linked if linked and stage.reads_shuffle else awake

    def _assign_in_advance(self, stage: StageState) -> Iterator[tuple[TaskState, WorkerState]]:
        if not (stage.backlog and stage.recent and self._workers) or stage.resources:
            return
        seconds = sum(seconds for seconds, _ in stage.recent) / len(stage.recent)
        if seconds > _SECONDS_IN_ADVANCE or stage.lacks_input:
            return
        share = len(stage.backlog) // (2 * sum(each.slots for each in self._workers.values()))
        depth = min(int(_SECONDS_IN_ADVANCE / max(seconds, 1e-6)), _MAX_TASKS_IN_ADVANCE, share)
        for worker in self.fit_for(stage):
            room = worker.slots * depth + worker.free_slots
            # Dask's cost is less per task when they are submitted together.
            if 2 * room >= worker.slots * depth:
                for _ in range(room):
                    if not (task := self._take_near(stage, worker)):
                        break
                    yield task, worker

    def to_recall(self, now: float) -> Iterator[AttemptState]:
        """Attempts that are queued behind other work, while another worker has nothing to do.

        They go half a queue at a time, so that a slow region of the input is soon shared out.
        """
        free = sum(max(worker.free_slots, 0) for worker in self._workers.values())
        for worker in self._workers.values() if free else ():
            queued = [each for each in worker.running.values() if not each.vitals]
            if free <= max(worker.free_slots, 0) or any(each.recalled for each in queued):
                continue
            is_piled = len(worker.running) - len(worker.waiting) > worker.slots
            patience = _RECALL_PILE_AFTER_SECONDS if is_piled else _RECALL_AFTER_SECONDS
            count = (
                max(-(worker.free_slots // 2), min(free, -worker.free_slots)) if is_piled else free
            )
            for attempt in queued[::-1][: len(queued) if worker.pause else count]:
                is_due = now - attempt.start > (
                    self._locality_wait if attempt.task.hosts else patience
                )
                if is_due and (worker.pause or is_piled or attempt.task.recalls < _MAX_RECALLS):
                    yield attempt

    def to_repeat(
        self, stages: Sequence[StageState], now: float
    ) -> Iterator[tuple[TaskState, WorkerState]]:
        """Stragglers, each with a worker that is idle, or has a reducer that waits for it."""
        idle = [worker for worker in self._workers.values() if worker.free_slots > 0]
        for attempt in self._running() if idle or any(s.waiting_readers for s in stages) else ():
            task, stage = attempt.task, attempt.task.stage
            if not (stage.speculative and stage.recent and stage in stages):
                continue
            if attempt.serial in attempt.worker.waiting or attempt.is_ending or stage.lacks_input:
                continue
            if stage.backlog or len(task.running) > 1 or len(task.failures) >= stage.max_attempts:
                continue
            seconds, size = map(statistics.median, zip(*stage.recent, strict=True))
            expected = _STRAGGLER_FACTOR * seconds * max(1, task.size / max(size, 1))
            if now - attempt.start > max(expected, _MIN_STRAGGLER_SECONDS):
                worker = self._second_worker(attempt, idle)
                if worker:
                    yield task, worker

    def _second_worker(self, attempt: AttemptState, idle: list[WorkerState]) -> WorkerState | None:
        stage, is_alone = attempt.task.stage, len(self._workers) == 1
        for worker in idle:
            if (is_alone or worker is not attempt.worker) and worker.room_for(stage) > 0:
                return worker
        for worker in stage.waiting_readers:
            if worker is not attempt.worker and worker.takes_work:
                return worker
        return None

    def _running(self) -> list[AttemptState]:
        return [attempt for worker in self._workers.values() for attempt in worker.running.values()]
