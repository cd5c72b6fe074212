"""A made-up cluster that drives the tracker through a seeded order of failures.

Each output is a token that names what it was made from, so that a test can check that all the
winners were made from one consistent set of inputs.
"""

import heapq
import itertools
import random
from collections import Counter
from dataclasses import dataclass, field

from mr_dask.core.settings import Settings
from mr_dask.driver.tracker.events import Cancel, Drop, Joined, Launch, Left, Report
from mr_dask.driver.tracker.state import StageState
from mr_dask.driver.tracker.tracker import Tracker
from mr_dask.tasks.messages import Failure, MissingInput, Outcome, Vitals

SETTINGS = Settings(worker_timeout=8, task_timeout=8, no_workers_timeout=60)


def stage(number, tasks, needs=(), *, shuffles=True, kind="map", hosts=lambda index: (), **options):
    made = StageState(number, kind, needs, shuffles, **{"max_attempts": 4, **options})
    for index in range(tasks):
        made.add_task(1 + index % 3, hosts(index))
    return made


def shuffle_inputs(task):
    return [each for need in task.stage.needs if need.shuffles for each in need.tasks]


@dataclass
class Machine:
    name: str
    frozen_until: float = 0
    # The bin of each map output that it holds, by serial.
    files: dict = field(default_factory=dict)
    running: dict = field(default_factory=dict)


class Simulation:
    def __init__(self, stages, seed=0, *, faults=0.0, workers=3, slots=2, fickle=False):
        self.tracker, self.stages = Tracker(SETTINGS), stages
        self.draw, self.faults, self.slots, self.fickle = random.Random(seed), faults, slots, fickle
        self.now, self.machines, self.seen = 0.0, {}, Counter()
        self._agenda, self._numbers = [], itertools.count()
        self._events, self._last_delivery = [], {}
        self.tracker.begin(stages, 0)
        for _ in range(workers):
            self.add_machine()

    def run(self, time_limit=10_000):
        self.after(0, self._tick)
        while not (self.tracker.finished or self.tracker.transitions.failure):
            self.now, _, action = heapq.heappop(self._agenda)
            assert self.now < time_limit, "the job does not end"
            action()
            for decision in self.tracker.decide(self.now):
                self._carry_out(decision)
        return self

    def after(self, seconds, action):
        heapq.heappush(self._agenda, (self.now + seconds, next(self._numbers), action))

    def add_machine(self):
        name = f"host{len(self._last_delivery)}"
        self.machines[name], self._last_delivery[name] = Machine(name), 0
        self._tell(Joined(name, self.slots, (name,)))

    def kill(self, name):
        self.seen["killed"] += 1
        del self.machines[name]
        self._tell(Left(name))

    def _tell(self, event):
        """One worker's news arrives late, but in order."""
        due = max(self._last_delivery[event.worker], self.now + self.draw.random() / 20)
        self._last_delivery[event.worker] = due + 1e-6
        self.after(due - self.now, lambda: self.tracker.handle(event, self.now))

    def _tick(self):
        self.after(0.5, self._tick)
        for machine in list(self.machines.values()):
            if self._happens(0.1):
                self.kill(machine.name)
                self.after(self.draw.uniform(0, 10), self.add_machine)
            elif self._happens(0.1):
                self.seen["frozen"] += 1
                machine.frozen_until = self.now + self.draw.uniform(0, 20)
            elif machine.frozen_until <= self.now:
                vitals = {
                    serial: Vitals(0 if is_stalled else int(2 * self.now))
                    for serial, is_stalled in machine.running.items()
                }
                self._tell(Report(machine.name, vitals))

    def _happens(self, weight=1.0):
        return self.draw.random() < self.faults * weight

    def _carry_out(self, decision):
        self.seen[type(decision).__name__] += 1
        if isinstance(decision, Launch):
            self._launch(decision.attempt)
        elif isinstance(decision, Drop):
            for machine in self.machines.values():
                machine.files = {
                    s: held for s, held in machine.files.items() if held != decision.bin
                }
        elif isinstance(decision, Cancel) and (machine := self.machines.get(decision.worker)):
            has_begun = decision.serial in machine.running
            if decision.if_waiting and not has_begun:
                self._tell(Report(machine.name, returned=[decision.serial]))
            elif not decision.if_waiting and self.draw.random() < 0.5:  # Or it comes too late.
                machine.running.pop(decision.serial, None)

    def _launch(self, attempt):
        task, bin_name = attempt.task, attempt.task.stage.bin
        assert not task.has_output
        assert not any(need.missing for need in task.stage.needs)
        sources = [each.winner for each in shuffle_inputs(task)]
        if not (machine := self.machines.get(attempt.worker.name)):
            return
        if self._happens(0.2):  # It waits behind someone else's work, until it is recalled.
            self.seen["queued"] += 1
            self.after(20, lambda: self._begin(attempt, machine, sources, bin_name))
        else:
            self._begin(attempt, machine, sources, bin_name)

    def _begin(self, attempt, machine, sources, bin_name):
        machine.running[attempt.serial] = is_stalled = self._happens(0.2)
        self.seen["stalled"] += is_stalled
        seconds = self.draw.uniform(0.5, 1) * (10 if self._happens() else 1)
        problem = next(filter(None, map(self._fetch, sources)), None)
        if not problem and self._happens():
            problem = Failure("failed", "failed", crashed=self.draw.random() < 0.2)
        made_from = tuple(source.outcome.checksum for source in sources)
        salt = attempt.number if self.fickle else 0
        checksum = hash((attempt.task.stage.number, attempt.task.index, made_from, salt))
        outcome = Outcome(attempt.serial, problem, self.now, self.now + seconds)
        outcome.result, outcome.checksum = made_from, checksum

        def end():
            if machine.frozen_until > self.now:
                self.after(machine.frozen_until - self.now + 1e-6, end)
            elif (
                machine.name in self.machines and machine.running.pop(attempt.serial, None) is False
            ):
                machine.files[attempt.serial] = bin_name
                self._tell(Report(machine.name, outcomes=[outcome]))

        if not is_stalled:
            self.after(seconds, end)

    def _fetch(self, source):
        holder = self.machines.get(source.worker.name)
        if not holder or holder.frozen_until > self.now + 5 or source.serial not in holder.files:
            self.seen["unreachable"] += 1
            return MissingInput("gone", worker=source.worker.name)
        if self._happens(0.1):
            self.seen["corrupt"] += 1
            return MissingInput("corrupt", serial=source.serial)
        return None
