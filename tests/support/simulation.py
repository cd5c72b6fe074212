"""A made-up cluster that drives the tracker through a seeded order of failures.

Each task has the records 0 to 99, of which its pieces have ranges. Each output is a token that
names what it was made from, so that a test can check that all the
winners were made from one consistent set of inputs.
"""

import heapq
import itertools
import random
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial

from mr_dask.core.settings import Settings
from mr_dask.driver.tracker.events import (
    Abandon,
    Cancel,
    Divide,
    Drop,
    HandedOver,
    HandOver,
    Joined,
    Launch,
    Left,
    Proceed,
    Report,
    Resume,
    Retiring,
    Staying,
)
from mr_dask.driver.tracker.state import SCHEDULER, StageState
from mr_dask.driver.tracker.tracker import Tracker
from mr_dask.tasks.messages import (
    NOT_ASKED,
    Cut,
    DivisionState,
    Failure,
    Indivisible,
    MissingInput,
    Outcome,
    Vitals,
)
from mr_dask.tasks.spec import Bounds

SETTINGS = Settings(worker_timeout=8, task_timeout=8, no_workers_timeout=60)
# The driver takes in all the news that has come meanwhile before it decides again.
ROUND_SECONDS = 0.02


def stage(number, tasks, needs=(), *, shuffles=True, kind="map", hosts=lambda index: (), **options):
    made = StageState(
        number, kind, needs, shuffles, **{"max_attempts": 4, "why_whole": "it is a test", **options}
    )
    for index in range(tasks):
        made.add_part(None, 1 + index % 3, hosts(index))
    return made


def records_of(bounds):
    return range(bounds.start or 0, 100 if bounds.stop is None else bounds.stop)


def shuffle_inputs(task):
    return [each for need in task.stage.needs if need.shuffles for each in need.tasks]


def _sources_of(task):
    """None for output that is being made again."""
    return [
        (each.winner, each.winner.holder.name) if each.has_output else None
        for each in shuffle_inputs(task)
    ]


@dataclass
class Host:
    name: str
    has_full_disk: bool = False
    # Its reducers reach no other host, though others reach it.
    is_deaf: bool = False


@dataclass
class Worker:
    name: str
    host: Host
    frozen_until: float = 0
    is_retiring: bool = False
    # The shuffle of each map output that it holds, by serial.
    files: dict = field(default_factory=dict)
    running: dict = field(default_factory=dict)


@dataclass(eq=False)
class Running:
    """An attempt as its worker knows it. Only the worker knows of a cut whose news is lost."""

    spec: object
    is_divided: bool
    is_stalled: bool = False
    division: DivisionState = NOT_ASKED
    waits: int = 0
    go_on: object = None


class Simulation:
    """A `fickle` task gives other output at each attempt. Some find out that they keep state."""

    def __init__(
        self, stages, seed=0, *, faults=0.0, hosts=3, workers_per_host=1, slots=2, fickle=False
    ):
        self.tracker, self.stages = Tracker(SETTINGS), stages
        self.draw, self.faults, self.slots, self.fickle = random.Random(seed), faults, slots, fickle
        self.now, self.hosts, self.workers, self.seen = 0.0, [], {}, Counter()
        self.scheduler = Worker(SCHEDULER, Host(SCHEDULER))
        self._workers_per_host = workers_per_host
        self._agenda, self._numbers = [], itertools.count()
        self._last_delivery, self._will_decide = {}, False
        self.tracker.begin(stages, 0)
        for _ in range(hosts):
            self.add_host()

    def run(self, time_limit=10_000):
        self.after(0, self._tick)
        while not (self.tracker.finished or self.tracker.transitions.failure):
            self.now, _, action = heapq.heappop(self._agenda)
            assert self.now < time_limit, "the job does not end"
            action()
        self._decide()
        return self

    def after(self, seconds, action):
        heapq.heappush(self._agenda, (self.now + seconds, next(self._numbers), action))

    def add_host(self):
        self.hosts.append(host := Host(f"host{len(self.hosts)}"))
        for _ in range(self._workers_per_host):
            self.add_worker(host)

    def add_worker(self, host):
        name = f"worker{len(self._last_delivery)}"
        self.workers[name], self._last_delivery[name] = Worker(name, host), 0
        self._tell(Joined(name, self.slots, (host.name,)))

    def kill(self, name):
        del self.workers[name]
        self._tell(Left(name))

    def retire(self, name):
        """Another takes its place, once it has gone."""
        self.workers[name].is_retiring = True
        self._tell(Retiring(name))

    def _let_go(self, worker):
        if self._happens("retirement called off"):
            worker.is_retiring = False
            self._tell(Staying(worker.name))
        else:
            self.kill(worker.name)
            self.after(1, lambda: self.add_worker(worker.host))

    def _hand_over(self, order):
        if not (worker := self.workers.get(order.worker)):
            return
        recipient, news = self._holder(order.recipient), HandedOver(order.worker, order.serial)
        if not recipient or recipient.host.has_full_disk or self._happens("handover failed"):
            news = replace(news, error="it failed")
        else:
            self.seen["to the scheduler" if recipient is self.scheduler else "to a worker"] += 1
            held = [each for each in order.outputs if each in worker.files]
            arrived = [each for each in held if not self._happens("damaged in handover", 0.5)]
            recipient.files.update({each: worker.files[each] for each in arrived})
            news = replace(news, outputs=arrived)
        self.after(0.3, lambda: worker.name in self.workers and self._tell(news))

    def _holder(self, name):
        return self.scheduler if name == SCHEDULER else self.workers.get(name)

    def _tell(self, event):
        """One worker's news arrives late, but in order."""
        due = max(self._last_delivery[event.worker], self.now + self.draw.random() / 20)
        self._last_delivery[event.worker] = due + 1e-6
        self.after(due - self.now, lambda: self._deliver(event))

    def _deliver(self, event):
        self.tracker.handle(event, self.now)
        if not self._will_decide:
            self._will_decide = True
            self.after(ROUND_SECONDS, self._decide)

    def _decide(self):
        self._will_decide = False
        for decision in self.tracker.decide(self.now):
            self._carry_out(decision)

    def _tick(self):
        self.after(0.5, self._tick)
        self._decide()
        if self.faults:
            self._strike_a_host(self.draw.choice(self.hosts))
        if self.scheduler.files and self._happens("scheduler's files lost"):
            self.scheduler.files.clear()
        for worker in list(self.workers.values()):
            if self._happens("killed", 0.1):
                self.kill(worker.name)
                self.after(self.draw.uniform(0, 10), lambda at=worker.host: self.add_worker(at))
            elif not worker.is_retiring and self._happens("retired", 0.2):
                self.retire(worker.name)
            elif self._happens("frozen", 0.1):
                worker.frozen_until = self.now + self.draw.uniform(0, 20)
            elif worker.frozen_until <= self.now:
                self._report(worker)

    def _report(self, worker):
        vitals = {
            serial: Vitals(
                0 if each.is_stalled else int(2 * self.now), 0, 0, each.waits, each.division
            )
            for serial, each in worker.running.items()
        }
        self._tell(Report(worker.name, vitals))

    def _strike_a_host(self, host):
        if self._happens("host lost", 0.05):
            for name in [name for name, each in self.workers.items() if each.host is host]:
                self.kill(name)
                self.after(self.draw.uniform(0, 10), lambda: self.add_worker(host))
        for fault in ("has_full_disk", "is_deaf"):
            if self._happens(fault, 0.1):
                setattr(host, fault, True)
                self.after(self.draw.uniform(0, 4), lambda f=fault: setattr(host, f, False))

    def _happens(self, fault, weight=1.0):
        happens = bool(self.faults) and self.draw.random() < self.faults * weight
        self.seen[fault] += happens
        return happens

    def _carry_out(self, decision):
        self.seen[type(decision).__name__] += 1
        if isinstance(decision, Launch):
            self._launch(decision.attempt)
        elif isinstance(decision, Resume):
            self._resume(decision.attempt)
        elif isinstance(decision, HandOver):
            self.after(0.1, lambda: self._hand_over(decision))
        elif isinstance(decision, Abandon):
            if (worker := self.workers.get(decision.worker)) and worker.is_retiring:
                self._let_go(worker)
        elif isinstance(decision, Drop):
            for worker in [*self.workers.values(), self.scheduler]:
                worker.files = {
                    s: of for s, of in worker.files.items() if of != decision.shuffle_id
                }
        elif isinstance(decision, Divide | Proceed):
            worker = self.workers.get(decision.worker)
            if running := worker and worker.running.get(decision.serial):
                if isinstance(decision, Proceed):
                    running.go_on(decision.value)
                else:
                    self.after(0.05, lambda: self._divide(worker, running, decision.pieces))
        elif isinstance(decision, Cancel) and (worker := self.workers.get(decision.worker)):
            has_begun = decision.serial in worker.running
            if decision.if_waiting and not has_begun:
                self._tell(Report(worker.name, returned=[decision.serial]))
            elif not decision.if_waiting and self.draw.random() < 0.5:  # Or it comes too late.
                worker.running.pop(decision.serial, None)

    def _resume(self, attempt):
        assert all(each.has_output for each in shuffle_inputs(attempt.task))
        worker = self.workers.get(attempt.worker.name)
        if running := worker and worker.running.get(attempt.serial):
            running.go_on(_sources_of(attempt.task))

    def _launch(self, attempt):
        task = attempt.task
        assert not task.has_output
        assert not any(need.missing for need in task.stage.needs if not need.shuffles)
        assert all(
            each.winner and (each.has_output or each.running) for each in shuffle_inputs(task)
        )
        sources, running = _sources_of(task), Running(task.spec, task.division is not None)
        if worker := self.workers.get(attempt.worker.name):
            begin = partial(self._begin, attempt, running, worker, sources, task.stage.shuffle_id)
            # It may wait behind someone else's work, until it is recalled.
            self.after(20 if self._happens("queued", 0.2) else 0, begin)

    def _begin(self, attempt, running, worker, sources, shuffle_id):
        worker.running[attempt.serial], stage = running, attempt.task.stage
        if not all(sources):

            def go_on(later):
                running.go_on = None
                assert len(sources) == len(later)
                whole = [first or second for first, second in zip(sources, later, strict=True)]
                self._begin(attempt, running, worker, whole, shuffle_id)

            running.waits, running.go_on = 1, go_on
            self._report(worker)
            return
        seconds = self.draw.uniform(0.5, 1) * (10 if self._happens("slow") else 1)
        problem = self._fetch_all(worker, sources)
        if not problem and (
            worker.host.has_full_disk or self._happens("reducer failed" if sources else "failed")
        ):
            problem = Failure("failed", "failed", crashed=self.draw.random() < 0.2)
        made_from = hash(tuple(source.outcome.digest for source, _ in sources))
        outcome = Outcome(attempt.serial, problem, self.now, self.now + seconds)

        def end(later_pieces=None):
            if worker.frozen_until > self.now:
                return self.after(worker.frozen_until - self.now + 1e-6, lambda: end(later_pieces))
            if worker.name not in self.workers or worker.running.get(attempt.serial) is not running:
                return None
            if running.is_divided and not outcome.problem and self._happens("state", 0.3):
                outcome.problem = Indivisible("it keeps state")
            joins = stage.joins_pieces and running.spec.is_first_piece and running.is_divided
            if joins and later_pieces is None and not outcome.problem:
                self.seen["joined"] += 1
                running.waits, running.go_on = running.waits + 1, end
                return self._report(worker)
            ranked = sorted(
                (rank, serial, at.worker)
                for at in later_pieces or ()
                for serial, rank in at.ranks.items()
            )
            later = [(self.tracker.transitions.attempts[serial], at) for _, serial, at in ranked]
            outcome.problem = outcome.problem or self._fetch_all(worker, later)
            records = [
                records_of(running.spec.bounds),
                *(each.outcome.results[1][0] for each, _ in later),
            ]
            outcome.results, outcome.division = [made_from, records], running.division
            outcome.digest = hash(
                (
                    stage.number,
                    running.spec.part,
                    records[0],
                    made_from,
                    self.fickle and attempt.serial,
                )
            )
            del worker.running[attempt.serial]
            worker.files[attempt.serial] = shuffle_id
            return self._tell(Report(worker.name, outcomes=[outcome]))

        running.is_stalled = self._happens("stalled", 0.2)
        if not running.is_stalled:
            self.after(seconds, end)
        if attempt.request:
            self.after(0.05, partial(self._divide, worker, running, attempt.request.pieces))

    def _fetch_all(self, worker, sources):
        return next(filter(None, (self._fetch(worker, *each) for each in sources)), None)

    def _divide(self, worker, running, pieces):
        state, bounds = running.division, running.spec.bounds
        ahead = records_of(bounds)[1:]
        places = sorted(self.draw.sample(ahead, min(pieces, len(ahead), 2)))
        # Deep pieces have too little left to give any up.
        is_under_way = running in worker.running.values() and not running.go_on
        if places and is_under_way and len(running.spec.rank) + 2 * len(state.cuts) < 5:
            self.seen["cut"] += 1
            edges = itertools.pairwise([bounds.start, *places, bounds.stop])
            kept, *given = (Bounds("record", *pair) for pair in edges)
            running.spec, running.is_divided = replace(running.spec, bounds=kept), True
            state = replace(state, cuts=(*state.cuts, Cut(kept, given, 0.3)))
        running.division = replace(state, answers=state.answers + 1)
        if worker.name in self.workers and not self._happens("answer lost", 3):
            self._report(worker)

    def _fetch(self, reducer, source, name):
        holder = self._holder(name)
        # On one host it reads the files itself, and may find them deleted.
        if not holder and source.moved_to and source.worker.host == reducer.host.name:
            return MissingInput("no such file", serial=source.serial)
        is_out_of_reach = reducer.host.is_deaf and holder and holder.host is not reducer.host
        if not holder or holder.frozen_until > self.now + 5 or is_out_of_reach:
            self.seen["unreachable"] += 1
            return MissingInput("no answer", worker=name, unreachable=True)
        if source.serial not in holder.files:
            return MissingInput("gone", worker=name)
        if self._happens("corrupt", 0.1):
            return MissingInput("corrupt", serial=source.serial)
        return None
