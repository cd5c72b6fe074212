"""The driver's state machine: events and the time go in, and decisions come out.

It calls nothing and reads no clock, so the synchronous runner, a Dask cluster and a simulation
all drive the same code.
"""

from collections.abc import Sequence

from mr_dask.core.settings import Settings
from mr_dask.driver.tracker.division import Dividing
from mr_dask.driver.tracker.events import (
    Blackout,
    Cancel,
    Decision,
    Event,
    HandedOver,
    Joined,
    Report,
    Resume,
    Retiring,
    Staying,
)
from mr_dask.driver.tracker.failures import FailurePolicy
from mr_dask.driver.tracker.pace import tick_seconds
from mr_dask.driver.tracker.placement import Placement
from mr_dask.driver.tracker.retirement import Retirements
from mr_dask.driver.tracker.state import AttemptState, StageState, WorkerState
from mr_dask.driver.tracker.transitions import Transitions
from mr_dask.tasks.messages import Indivisible, MissingInput, Outcome

# A worker that others could not reach this often is used again only if it is the last.
_MAX_STRIKES = 2


class Tracker:
    def __init__(self, settings: Settings) -> None:
        self.transitions = Transitions()
        self.workers: dict[str, WorkerState] = {}
        self.stages: Sequence[StageState] = ()
        # Tasks, and pieces of running ones, that could run now, if there were workers for them.
        self.unplaced = 0
        self._placement = Placement(self.workers, settings.locality_wait)
        self.failures = FailurePolicy(settings, self.transitions, self._placement, self.workers)
        self._dividing = Dividing(self.transitions, self.workers)
        self._retirements = Retirements(self.transitions, self.failures, self.workers)
        self._slots_wanted = 0
        self._next_patrol = 0.0

    def begin(self, stages: Sequence[StageState], now: float) -> None:
        """Take on stages, each after those that it needs, once the earlier ones have finished."""
        self.stages = stages
        self.transitions.now = now
        self.failures.restart_clocks()

    @property
    def finished(self) -> bool:
        return not any(stage.missing for stage in self.stages if not stage.consumers)

    @property
    def running(self) -> list[AttemptState]:
        return [attempt for worker in self.workers.values() for attempt in worker.running.values()]

    def handle(self, event: Event, now: float) -> None:
        self.transitions.now = now
        if isinstance(event, Report):
            self._handle_report(event)
        elif isinstance(event, Blackout):
            self.failures.restart_clocks()
        elif isinstance(event, Retiring):
            self._retirements.begin(event.worker)
        elif isinstance(event, Staying):
            self._retirements.call_off(event.worker)
        elif isinstance(event, HandedOver):
            self._retirements.conclude(event)
        else:
            if known := self.workers.get(event.worker):
                self.failures.abandon(known, "its worker left the cluster")
            self.failures.absent.pop(event.worker, None)
            if isinstance(event, Joined):
                self._admit(
                    WorkerState(event.worker, event.slots, event.hosts, now, event.resources)
                )

    def decide(self, now: float) -> list[Decision]:
        transitions = self.transitions
        transitions.now = now
        if patrolling := now >= self._next_patrol:
            self._next_patrol = now + tick_seconds(len(self.workers))
            self.failures.enforce_time_limits()
        self._retirements.review()
        ready = [] if transitions.failure else self._review_stages()
        self.failures.ready = ready
        for stage in ready:
            for task, worker in self._placement.assign(stage, now):
                transitions.launch(task, worker)
        if patrolling and not transitions.failure:
            for task, worker in self._placement.to_repeat(ready, now):
                if worker.free_slots <= 0:
                    transitions.cancel(task.stage.waiting_readers[worker])
                transitions.launch(task, worker)
            for attempt in self._placement.to_recall(now):
                attempt.recalled = True
                transitions.decisions.append(
                    Cancel(attempt.worker.name, attempt.serial, if_waiting=True)
                )
            self._slots_wanted = self._dividing.slots_wanted(ready)
            for task in [each.pieces[0] for stage in ready for each in stage.divisions]:
                self._dividing.review(task)
        if self._retirements.are_under_way:
            self._dividing.wind_down(ready)
        self._dividing.ask(ready)
        self.unplaced = self._slots_wanted + sum(len(stage.backlog) for stage in ready)
        decisions, transitions.decisions = transitions.decisions, []
        return decisions

    def _review_stages(self) -> list[StageState]:
        """Drop the shuffles that nothing will read, and return the stages that should run now."""
        unfinished: set[StageState] = set()
        starving: set[StageState] = set()
        ready, startable = [], set(filter(self._review_early_starts, self.stages))
        for stage in reversed(self.stages):
            is_last = not stage.consumers
            if is_last or unfinished.intersection(stage.consumers):
                if stage.missing:
                    unfinished.add(stage)
            elif stage.shuffles and len(stage.backlog) < len(stage.tasks):
                self.transitions.drop(stage)
            # Reducers that are running may have all they need, so lost output waits for a call.
            if stage.missing and (is_last or starving.intersection(stage.consumers)):
                if stage in startable:
                    ready.append(stage)
                if (stage.backlog or stage.early) and stage.lacks_input:
                    starving.add(stage)
        return ready[::-1]

    def _review_early_starts(self, stage: StageState) -> bool:
        """Whether its tasks may start: with their input whole, or while the rest is being made.

        One that starts early keeps its slot as it waits. So it must give way to any map that needs
        one.
        """
        lacking = [need for need in stage.needs if need.missing]
        may_start = all(
            stage.starts_early and need.is_being_mended and not need.resources for need in lacking
        )
        for attempt in () if lacking and may_start else list(stage.early):
            if lacking:
                self.transitions.cancel(attempt)
            elif attempt.vitals and attempt.vitals.waits:
                del stage.early[attempt]
                attempt.waits_ended += 1
                self.transitions.decisions.append(Resume(attempt))
        return may_start

    def _handle_report(self, report: Report) -> None:
        absent = self.failures.absent.get(report.worker)
        if (
            absent
            and not absent.is_retiring
            and (absent.strikes < _MAX_STRIKES or not self.workers)
        ):
            self._admit(self.failures.absent.pop(report.worker))
        if not (worker := self.workers.get(report.worker)):
            return
        worker.last_heard = now = self.transitions.now
        worker.pause = report.pause
        for serial, vitals in report.vitals.items():
            if (attempt := worker.running.get(serial)) and vitals != attempt.vitals:
                attempt.vitals, attempt.last_change = vitals, now
                self._dividing.hear(attempt, vitals.division)
                is_known = serial in worker.waiting or attempt in attempt.task.stage.early
                if vitals.waits > attempt.waits_ended and not is_known:
                    worker.waiting.add(serial)
                    self._dividing.review(attempt.task)
        for serial in report.returned:
            if attempt := worker.running.get(serial):
                self.transitions.take_back(attempt)
        for outcome in report.outcomes:
            if attempt := worker.running.get(outcome.serial):
                self._conclude(attempt, outcome)

    def _conclude(self, attempt: AttemptState, outcome: Outcome) -> None:
        attempt.outcome, problem = outcome, outcome.problem
        if outcome.end:
            attempt.start, attempt.end = outcome.start, outcome.end
        self._dividing.hear(attempt, outcome.division)
        if isinstance(problem, Indivisible):
            self.transitions.end(attempt, "discarded")
            self._dividing.rejoin(attempt.task, problem.summary)
            return
        if isinstance(problem, MissingInput):
            self.failures.lacked_input(attempt, problem)
        elif problem:
            self.failures.failed(attempt, problem)
        else:
            self.failures.succeeded(attempt)
            self.transitions.win(attempt, outcome)
        self._dividing.review(attempt.task)

    def _admit(self, worker: WorkerState) -> None:
        self.workers[worker.name] = worker
        self._placement.workers_changed()
