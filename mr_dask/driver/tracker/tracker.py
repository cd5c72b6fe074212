"""The driver's state machine: events and the time go in, and decisions come out.

It calls nothing and reads no clock, so the synchronous runner, a Dask cluster and a simulation
all drive the same code.
"""

from collections.abc import Sequence

from mr_dask.core.settings import Settings
from mr_dask.driver.tracker.events import Abandon, Cancel, Decision, Event, Joined, Report
from mr_dask.driver.tracker.placement import Placement
from mr_dask.driver.tracker.state import AttemptState, StageState, WorkerState
from mr_dask.driver.tracker.transitions import Transitions
from mr_dask.tasks.messages import Failure, MissingInput, Outcome

# A worker that others could not reach this often is used again only if it is the last.
_MAX_STRIKES = 2
# Only a task that cannot run in quarantine can be on so many dying workers.
_MAX_DEATHS = 3
_PATROL_SECONDS = 0.1

_DEADLY = (
    f"It was on {_MAX_DEATHS} workers that were lost, and fails in a process of its own, as code "
    "that calls get_worker() does. It may be what kills them."
)


class Tracker:
    def __init__(self, settings: Settings) -> None:
        self.transitions = Transitions()
        self.workers: dict[str, WorkerState] = {}
        self.stages: Sequence[StageState] = ()
        # Tasks that could run now, if there were workers for them.
        self.unplaced = 0
        self._settings = settings
        self._placement = Placement(self.workers, settings.locality_wait)
        # Workers that were given up on, but that may yet be heard from.
        self._absent: dict[str, WorkerState] = {}
        self._last_with_workers = 0.0
        self._next_patrol = 0.0

    def begin(self, stages: Sequence[StageState], now: float) -> None:
        """Take on stages, each after those that it needs, once the earlier ones have finished."""
        self.stages = stages
        self._last_with_workers = now
        for worker in self.workers.values():
            worker.last_heard = now

    @property
    def finished(self) -> bool:
        return not any(stage.missing for stage in self.stages if not stage.consumers)

    def handle(self, event: Event, now: float) -> None:
        self.transitions.now = now
        if isinstance(event, Report):
            self._handle_report(event)
            return
        if known := self.workers.get(event.worker):
            self._abandon(known, "its worker left the cluster")
        self._absent.pop(event.worker, None)
        if isinstance(event, Joined):
            self._admit(WorkerState(event.worker, event.slots, event.hosts, now))

    def decide(self, now: float) -> list[Decision]:
        transitions = self.transitions
        transitions.now = now
        if patrolling := now >= self._next_patrol:
            self._next_patrol = now + _PATROL_SECONDS
            self._enforce_time_limits(now)
        ready = [] if transitions.failure else self._review_stages()
        for stage in ready:
            for task, worker in self._placement.assign(stage, now):
                transitions.launch(task, worker)
        self.unplaced = sum(len(stage.backlog) for stage in ready)
        if patrolling and not transitions.failure:
            for task, worker in self._placement.to_repeat(ready, now):
                transitions.launch(task, worker)
            for attempt in self._placement.to_recall(now):
                attempt.recalled = True
                transitions.decisions.append(
                    Cancel(attempt.worker.name, attempt.serial, if_waiting=True)
                )
        decisions, transitions.decisions = transitions.decisions, []
        return decisions

    def _review_stages(self) -> list[StageState]:
        """Drop the shuffles that nothing will read, and return the stages that should run now."""
        unfinished: set[StageState] = set()
        starving: set[StageState] = set()
        ready = []
        for stage in reversed(self.stages):
            is_last = not stage.consumers
            if is_last or unfinished.intersection(stage.consumers):
                if stage.missing:
                    unfinished.add(stage)
            elif stage.shuffles and len(stage.backlog) < len(stage.tasks):
                self.transitions.drop(stage)
            # Reducers that are running may have all they need, so lost output waits for a call.
            if stage.missing and (is_last or starving.intersection(stage.consumers)):
                if not any(need.missing for need in stage.needs):
                    ready.append(stage)
                elif stage.backlog:
                    starving.add(stage)
        return ready[::-1]

    def _handle_report(self, report: Report) -> None:
        absent = self._absent.get(report.worker)
        if absent and (absent.strikes < _MAX_STRIKES or not self.workers):
            self._admit(self._absent.pop(report.worker))
        if not (worker := self.workers.get(report.worker)):
            return
        worker.last_heard = now = self.transitions.now
        for serial, vitals in report.vitals.items():
            if (attempt := worker.running.get(serial)) and vitals != attempt.vitals:
                attempt.vitals, attempt.last_change = vitals, now
        for serial in report.returned:
            if attempt := worker.running.get(serial):
                self.transitions.take_back(attempt)
        for outcome in report.outcomes:
            if attempt := worker.running.get(outcome.serial):
                self._conclude(attempt, outcome)

    def _conclude(self, attempt: AttemptState, outcome: Outcome) -> None:
        transitions, problem = self.transitions, outcome.problem
        attempt.outcome = outcome
        if outcome.end:
            attempt.start, attempt.end = outcome.start, outcome.end
        if isinstance(problem, MissingInput):
            transitions.end(attempt, "lost", problem.summary)
            # A corrupt output is counted against its map, as one file can hold thousands.
            if problem.serial is None:
                transitions.count_loss(attempt.task, problem.summary)
            self._blame(attempt, problem)
        elif isinstance(problem, Failure):
            if attempt.quarantined and not (problem.final or problem.crashed):
                # It kills no process, and may have failed only for running outside its worker.
                attempt.task.suspect = False
            else:
                transitions.charge(attempt, final=problem.final)
            transitions.end(attempt, "failed", problem.summary)
        else:
            transitions.win(attempt, outcome)

    def _blame(self, reducer: AttemptState, missing: MissingInput) -> None:
        """Output made since the reducer was launched is not what it complains of."""
        source = self.transitions.attempts.get(missing.serial or 0)
        if source and source.task.winner is source and source.task.has_output:
            self.transitions.lose_output(source.task)
            self.transitions.count_loss(source.task, missing.summary)
        holder = self.workers.get(missing.worker or "")
        if holder and any(t.winner and t.winner.serial < reducer.serial for t in holder.outputs):
            holder.strikes += 1
            self._abandon(holder, missing.summary)

    def _enforce_time_limits(self, now: float) -> None:
        limits = self._settings
        for worker in list(self.workers.values()):
            if now - worker.last_heard > limits.worker_timeout:
                self._abandon(worker, f"its worker was silent for {limits.worker_timeout:g} s")
            for attempt in list(worker.running.values()):
                # Judged by the worker's latest report, since a silent worker is another matter.
                if attempt.vitals and worker.last_heard - attempt.last_change > limits.task_timeout:
                    self.transitions.charge(attempt)
                    self.transitions.cancel(attempt, "failed", _stalled(limits.task_timeout))
        if self.workers:
            self._last_with_workers = now
        elif now - self._last_with_workers > limits.no_workers_timeout:
            self.transitions.give_up(None, _no_workers(limits.no_workers_timeout))

    def _admit(self, worker: WorkerState) -> None:
        self.workers[worker.name] = worker
        self._placement.workers_changed()

    def _abandon(self, worker: WorkerState, reason: str) -> None:
        transitions = self.transitions
        self._absent[worker.name] = self.workers.pop(worker.name)
        self._placement.workers_changed()
        transitions.decisions.append(Abandon(worker.name, transitions.last_serial))
        for attempt in list(worker.running.values()):
            attempt.task.suspect = True
            attempt.task.deaths += not attempt.quarantined
            if attempt.task.deaths >= _MAX_DEATHS:
                transitions.give_up(attempt.task, _DEADLY)
            transitions.cancel(attempt, "lost", reason)
            transitions.count_loss(attempt.task, reason)
        for task in sorted(worker.outputs, key=lambda task: (task.stage.number, task.index)):
            transitions.lose_output(task)
            transitions.count_loss(task, reason)


def _stalled(seconds: float) -> str:
    return (
        f"It made no progress for {seconds:g} s.\nIf one record can take so long, call "
        "task_context().increment now and then, or raise the setting mr-dask.task-timeout."
    )


def _no_workers(seconds: float) -> str:
    return (
        f"The cluster has had no usable worker for {seconds:g} s.\n"
        "Start some, see if Dask has paused them for memory, or raise mr-dask.no-workers-timeout."
    )
