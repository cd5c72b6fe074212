"""The driver's state machine: events and the time go in, and decisions come out.

It calls nothing and reads no clock, so the synchronous runner, a Dask cluster and a simulation
all drive the same code.
"""

from collections.abc import Sequence

from mr_dask.cluster.events import Abandon, Cancel, Decision, Event, Joined, Report
from mr_dask.cluster.ledger import Ledger
from mr_dask.cluster.placement import Placement
from mr_dask.cluster.state import StageState, Trial, WorkerState
from mr_dask.core.settings import Settings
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
        self.ledger = Ledger()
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
        self.ledger.now = now
        if isinstance(event, Report):
            self._handle_report(event)
            return
        if known := self.workers.get(event.worker):
            self._abandon(known, "its worker left the cluster")
        self._absent.pop(event.worker, None)
        if isinstance(event, Joined):
            self._admit(WorkerState(event.worker, event.slots, event.hosts, now))

    def decide(self, now: float) -> list[Decision]:
        ledger = self.ledger
        ledger.now = now
        if patrolling := now >= self._next_patrol:
            self._next_patrol = now + _PATROL_SECONDS
            self._enforce_time_limits(now)
        ready = [] if ledger.defeat else self._review_stages()
        for stage in ready:
            for task, worker in self._placement.assign(stage, now):
                ledger.launch(task, worker)
        self.unplaced = sum(len(stage.backlog) for stage in ready)
        if patrolling and not ledger.defeat:
            for task, worker in self._placement.to_repeat(ready, now):
                ledger.launch(task, worker)
            for trial in self._placement.to_recall(now):
                trial.recalled = True
                ledger.decisions.append(Cancel(trial.worker.name, trial.serial, if_waiting=True))
        decisions, ledger.decisions = ledger.decisions, []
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
                self.ledger.drop(stage)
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
        worker.last_heard = now = self.ledger.now
        for serial, vitals in report.vitals.items():
            if (trial := worker.running.get(serial)) and vitals != trial.vitals:
                trial.vitals, trial.last_change = vitals, now
        for serial in report.returned:
            if trial := worker.running.get(serial):
                self.ledger.take_back(trial)
        for outcome in report.outcomes:
            if trial := worker.running.get(outcome.serial):
                self._conclude(trial, outcome)

    def _conclude(self, trial: Trial, outcome: Outcome) -> None:
        ledger, problem = self.ledger, outcome.problem
        trial.outcome = outcome
        if outcome.end:
            trial.start, trial.end = outcome.start, outcome.end
        if isinstance(problem, MissingInput):
            ledger.end(trial, "lost", problem.summary)
            # A corrupt output is counted against its map, as one file can hold thousands.
            if problem.serial is None:
                ledger.count_loss(trial.task, problem.summary)
            self._blame(trial, problem)
        elif isinstance(problem, Failure):
            if trial.quarantined and not (problem.final or problem.crashed):
                # It kills no process, and may have failed only for running outside its worker.
                trial.task.suspect = False
            else:
                ledger.charge(trial, final=problem.final)
            ledger.end(trial, "failed", problem.summary)
        else:
            ledger.win(trial, outcome)

    def _blame(self, reducer: Trial, missing: MissingInput) -> None:
        """Output made since the reducer was launched is not what it complains of."""
        source = self.ledger.trials.get(missing.serial or 0)
        if source and source.task.winner is source and source.task.has_output:
            self.ledger.lose_output(source.task)
            self.ledger.count_loss(source.task, missing.summary)
        holder = self.workers.get(missing.worker or "")
        if holder and any(t.winner and t.winner.serial < reducer.serial for t in holder.outputs):
            holder.strikes += 1
            self._abandon(holder, missing.summary)

    def _enforce_time_limits(self, now: float) -> None:
        limits = self._settings
        for worker in list(self.workers.values()):
            if now - worker.last_heard > limits.worker_timeout:
                self._abandon(worker, f"its worker was silent for {limits.worker_timeout:g} s")
            for trial in list(worker.running.values()):
                # Judged by the worker's latest report, since a silent worker is another matter.
                if trial.vitals and worker.last_heard - trial.last_change > limits.task_timeout:
                    self.ledger.charge(trial)
                    self.ledger.cancel(trial, "failed", _stalled(limits.task_timeout))
        if self.workers:
            self._last_with_workers = now
        elif now - self._last_with_workers > limits.no_workers_timeout:
            self.ledger.give_up(None, _no_workers(limits.no_workers_timeout))

    def _admit(self, worker: WorkerState) -> None:
        self.workers[worker.name] = worker
        self._placement.workers_changed()

    def _abandon(self, worker: WorkerState, reason: str) -> None:
        ledger = self.ledger
        self._absent[worker.name] = self.workers.pop(worker.name)
        self._placement.workers_changed()
        ledger.decisions.append(Abandon(worker.name, ledger.last_serial))
        for trial in list(worker.running.values()):
            trial.task.suspect = True
            trial.task.deaths += not trial.quarantined
            if trial.task.deaths >= _MAX_DEATHS:
                ledger.give_up(trial.task, _DEADLY)
            ledger.cancel(trial, "lost", reason)
            ledger.count_loss(trial.task, reason)
        for task in sorted(worker.outputs, key=lambda task: (task.stage.number, task.index)):
            ledger.lose_output(task)
            ledger.count_loss(task, reason)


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
