"""The real driver against simulated workers, which exchange the real pickled messages with it.

Run as `PROGRAM MAPS REDUCERS WORKERS FOLDER`, it prints its figures as JSON. The clock is
simulated too, but the driver's own work moves it on, so a slow driver leaves slots idle.
"""

import gc
import heapq
import itertools
import json
import pickle
import queue
import random
import sys
import time
from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks import jobs
from benchmarks.limits import pid_and_peak_bytes
from mr_dask import Job, Sum
from mr_dask.cluster.client import backend
from mr_dask.cluster.messages import EVERYONE, Appeared, JoinAnswer, ReportMessage
from mr_dask.cluster.scheduler.published import PublishedValues
from mr_dask.core.sizes import MIB
from mr_dask.driver import driver
from mr_dask.driver.backend import Dispatch
from mr_dask.driver.tracker.events import Cancel, Divide, Left, Proceed
from mr_dask.driver.tracker.pace import report_seconds
from mr_dask.formats import NullOutputFormat
from mr_dask.tasks.logs import LogBatch
from mr_dask.tasks.messages import Assignment, DivisionState, MissingInput, Outcome, Vitals
from mr_dask.tasks.shipping.pickling import SharedCode

TASK_SECONDS = 10
REPLACED_SHARE = 0.05
# Of a reducer's time. If a worker that it needs is lost meanwhile, it fails.
_FETCH_SHARE = 0.3
_LATENCY_SECONDS = 0.01


class Clock:
    """Stands in for the `time` module. All collecting of garbage counts as the driver's work."""

    def __init__(self) -> None:
        self._agenda: list[tuple[float, int, Callable[[], None]]] = []
        self._numbers = itertools.count()
        self._skipped, self._not_the_drivers = 0.0, time.process_time()
        self._stands_at: float | None = None
        gc.callbacks.append(self._count_collection)

    @property
    def driver_seconds(self) -> float:
        return time.process_time() - self._not_the_drivers

    def monotonic(self) -> float:
        return self._skipped + self.driver_seconds if self._stands_at is None else self._stands_at

    def after(self, seconds: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._agenda, (self.monotonic() + seconds, next(self._numbers), action))

    def sleep(self, seconds: float, until: Callable[[], bool] = lambda: False) -> None:
        start = self.monotonic()
        with self.simulating():
            while self._agenda and self._agenda[0][0] <= start + seconds:
                self._stands_at, _, action = heapq.heappop(self._agenda)
                action()
                if until():
                    seconds = max(self._stands_at - start, 0)
        self._skipped += seconds

    @contextmanager
    def simulating(self) -> Iterator[None]:
        self._stands_at, began = self.monotonic(), time.process_time()
        yield
        self._not_the_drivers += time.process_time() - began
        self._stands_at = None

    def _count_collection(self, phase: str, _: object) -> None:
        if self._stands_at is not None:
            self._not_the_drivers += time.process_time() * (1 if phase == "start" else -1)


@dataclass(eq=False)
class Running:
    assignment: Assignment
    start: float
    seconds: float
    busy_since: float | None
    vitals: Vitals = field(default_factory=Vitals)


@dataclass(eq=False)
class Worker:
    name: str
    running: dict[int, Running] = field(default_factory=dict)
    downloaded: set[str] = field(default_factory=set)
    last_report: float = 0


class Cluster:
    """Plays the backend's RunConnection and Submitter, and all that lies behind them."""

    is_open, labels = True, ()

    def __init__(self, clock: Clock, workers: int, reducers: int, like: dict[str, Outcome]) -> None:
        self.seen: Counter[str] = Counter()
        self.code = SharedCode()
        self.inbox = self
        self._clock, self._like, self._draw = clock, like, random.Random(0)
        self._sizes = array("Q", range(reducers)), array("Q", [100] * reducers)
        self._news: list[Any] = []
        self._tables: dict[str, tuple[list[Any], set[str], bool]] = {}
        self._bases: dict[str, str] = {}
        self._numbers = itertools.count()
        self._workers: dict[str, Worker] = {}
        self._published = PublishedValues(self._workers)
        for _ in range(workers):
            self._add_worker()

    def replace_workers(self, within: float) -> None:
        for name in self._draw.sample(
            list(self._workers), int(REPLACED_SHARE * len(self._workers))
        ):
            self._clock.after(self._draw.uniform(0, within), partial(self._replace, name))

    def get(self, timeout: float) -> Any:
        if not self._news:
            self._clock.sleep(timeout, lambda: bool(self._news))
        if not self._news:
            raise queue.Empty
        return self._news.pop(0)

    def call(self, verb: str, name: str, value: bytes) -> list[str]:
        self._published.values[name] = value
        self.seen["bytes"] += len(value)
        return list(self._workers)

    def tell(self, verb: str, messages: Sequence[tuple[str, bytes]] = (), **rest: Any) -> None:
        with self._clock.simulating():
            self.seen["bytes"] += len(rest.get("progress", b""))
            for reader, message in messages:
                self.seen["bytes"] += len(message) * (
                    len(self._workers) if reader == EVERYONE else 1
                )
                self._clock.after(_LATENCY_SECONDS, partial(self._obey, reader, message))

    def invite(self, worker: str, checks: str) -> None:
        self._news.append(JoinAnswer(worker, (1, worker, {})))

    def submit(self, dispatches: Sequence[Dispatch]) -> None:
        """Pickling is counted with Dask's own cost, which is measured apart."""
        with self._clock.simulating():
            self.seen["submissions"] += bool(dispatches)
            for each in dispatches:
                self.seen["attempts"] += 1
                self.seen["bytes"] += len(self.code.dumps(each.assignment))
                self._clock.after(_LATENCY_SECONDS, partial(self._begin, each))

    def review(self, unplaced: int, has_workers: bool) -> list[Any]:
        return []

    def check_scheduler(self) -> bool:
        return True

    def _nothing(self, *_: object) -> None:
        pass

    check_client = heard_from = ended = withdraw = close = _nothing

    def _add_worker(self) -> None:
        number = next(self._numbers)
        worker = Worker(f"tcp://10.0.{number // 250}.{number % 250}:40000")
        self._workers[worker.name] = worker
        self._clock.after(self._draw.random(), partial(self._keep_reporting, worker))
        if self.seen["attempts"]:
            self._news.append(pickle.dumps(Appeared(worker.name)))

    def _replace(self, name: str) -> None:
        worker = self._workers.pop(name)
        for running in worker.running.values():
            self._stop_working(running)
        worker.running.clear()
        self._news.append(pickle.dumps(Left(name)))
        self._clock.after(TASK_SECONDS, self._add_worker)

    def _keep_reporting(self, worker: Worker) -> None:
        if worker.name in self._workers:
            interval = report_seconds(len(self._workers))
            if self._clock.monotonic() >= worker.last_report + interval:
                self._report(worker)
            delay = worker.last_report + interval - self._clock.monotonic() + 1e-6
            self._clock.after(delay, partial(self._keep_reporting, worker))

    def _report(self, worker: Worker, *outcomes: Outcome) -> None:
        worker.last_report = now = self._clock.monotonic()
        vitals = {at: replace(each.vitals, beats=int(now)) for at, each in worker.running.items()}
        sealed = list(map(self.code.dumps, outcomes))
        report = ReportMessage(worker.name, now, vitals, sealed, [], None, LogBatch())
        self._news.append(message := pickle.dumps(report))
        self.seen.update(bytes=len(message), reports=1)

    def _begin(self, dispatch: Dispatch) -> None:
        if not (worker := self._workers.get(dispatch.worker)):
            return
        assignment, now = dispatch.assignment, self._clock.monotonic()
        running = Running(assignment, now, TASK_SECONDS * self._draw.uniform(0.8, 1.2), now)
        worker.running[assignment.serial] = running
        if assignment.shared:
            fetched = partial(self._fetched, worker, running, assignment.shared)
            self._clock.after(_FETCH_SHARE * running.seconds, fetched)
        else:
            self._clock.after(running.seconds, partial(self._end, worker, running))

    def _fetched(self, worker: Worker, running: Running, name: str) -> None:
        if running.assignment.serial not in worker.running:
            return
        _, holders, lacks = self._locations(worker, name)
        if gone := holders - self._workers.keys():
            self._end(worker, running, MissingInput("it has gone", worker=gone.pop()))
        elif lacks:
            self._stop_working(running)
            running.vitals = replace(running.vitals, waits=1)
            self._report(worker)
        else:
            rest = (1 - _FETCH_SHARE) * running.seconds
            self._clock.after(rest, partial(self._end, worker, running))

    def _locations(self, worker: Worker, name: str) -> tuple[list[Any], set[str], bool]:
        if name not in self._tables:
            table = self.code.loads(self._published.values[name])
            places = table.applied_to(self._locations(worker, table.base)[0] if table.base else [])
            self._tables[name] = places, {each.worker for each in places}, bool(table.lacking)
            self._bases[name] = table.base
        for wanted in {name, self._bases[name]} - {"", *worker.downloaded}:
            worker.downloaded.add(wanted)
            self.seen["bytes"] += len(self._published.get(wanted, worker.name))
        return self._tables[name]

    def _end(self, worker: Worker, running: Running, problem: MissingInput | None = None) -> None:
        assignment = running.assignment
        if worker.running.pop(assignment.serial, None):
            self._stop_working(running)
            outcome = replace(
                self._like["reduce" if assignment.shared else "map"],
                serial=assignment.serial,
                problem=problem,
                start=running.start,
                end=self._clock.monotonic(),
                division=running.vitals.division,
            )
            if not assignment.shared:
                outcome.partition_sizes = self._sizes if assignment.stands_for else ((), ())
            self._report(worker, outcome)

    def _obey(self, reader: str, message: bytes) -> None:
        order, worker = pickle.loads(message), self._workers.get(reader)
        if not (running := worker and worker.running.get(order.serial)):
            return
        if isinstance(order, Proceed):
            running.busy_since = self._clock.monotonic()
            self._fetched(worker, running, order.value)
        elif isinstance(order, Divide):  # It answers, but never cuts.
            left = max(running.start + running.seconds - self._clock.monotonic(), 0)
            state = DivisionState(running.vitals.division.answers + 1, (), left)
            running.vitals = replace(running.vitals, division=state)
            self._report(worker)
        elif isinstance(order, Cancel) and not order.if_waiting:
            self._stop_working(worker.running.pop(order.serial))

    def _stop_working(self, running: Running) -> None:
        if running.busy_since is not None:
            self.seen["busy_seconds"] += self._clock.monotonic() - running.busy_since
            running.busy_since = None


def _word_count(path: Path, reducers: int) -> Job:
    source = jobs.lines(path, block_size=MIB)
    return Job(source, jobs.count_words, Sum(), NullOutputFormat(), num_reducers=reducers)


def _real_outcomes(folder: Path) -> dict[str, Outcome]:
    (path := folder / "small").write_text("one two three four five\n")
    return {
        task.kind: Outcome(
            0,
            cpu_seconds=task.cpu_seconds,
            phases=dict(task.phases),
            counters=[task.counters],
            bad_records=[[]],
            heaviest_keys=task.heaviest_keys,
            results=[None],
            digest=2**63,
        )
        for task in _word_count(path, 1).run("synchronous").tasks
    }


def simulate(maps: int, reducers: int, workers: int, folder: Path) -> dict[str, float]:
    like = _real_outcomes(folder)
    with (folder / "sparse").open("wb") as file:
        file.truncate(maps * MIB)
    clock = Clock()
    cluster = Cluster(clock, workers, reducers, like)
    cluster.replace_workers(within=(maps + reducers) * TASK_SECONDS / workers)

    def connect(self: backend.DaskBackend) -> Cluster:
        self._submitter, cluster.code = cluster, self._code
        return cluster

    with (
        mock.patch.object(driver, "time", clock),
        mock.patch.object(backend, "time", clock),
        mock.patch.object(backend.DaskBackend, "_connection", property(connect)),
    ):
        result = _word_count(folder / "sparse", reducers).run(workers=workers)
    assert len(result.tasks) == maps + reducers
    figures = {"seconds": clock.monotonic(), "driver_seconds": clock.driver_seconds}
    return {**cluster.seen, **figures, "peak_bytes": pid_and_peak_bytes()[1]}


if __name__ == "__main__":
    print(json.dumps(simulate(*map(int, sys.argv[1:4]), Path(sys.argv[4]))))
