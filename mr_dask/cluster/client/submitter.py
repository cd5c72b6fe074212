"""Hands attempts to Dask as delayed calls, each bound to the worker that the tracker chose."""

import time
from collections import defaultdict
from collections.abc import Sequence

from dask.base import annotate
from dask.delayed import Delayed, delayed
from distributed import Client, Future

from mr_dask.cluster.worker import entry_points
from mr_dask.driver.backend import Dispatch
from mr_dask.driver.tracker.events import Report
from mr_dask.tasks.messages import Failure, MissingInput, Outcome
from mr_dask.tasks.shipping.pickling import SharedCode

_MAX_PLACEHOLDERS = 1000
_PLACEHOLDER = "waiting"
_REVIEW_SECONDS = 1


class Submitter:
    def __init__(self, client: Client, run_id: str, code: SharedCode) -> None:
        self._client, self._run_id, self._code = client, run_id, code
        # What the names of its tasks begin with.
        self.labels = {_PLACEHOLDER}
        self._futures: dict[int, tuple[str, Future[str]]] = {}
        # When each was seen to be finished, with no word yet of how.
        self._unreported: dict[int, float] = {}
        self._last_reports: dict[str, float] = {}
        self._ending: list[Future[str]] = []
        self._placeholders: list[Future[int]] = []
        self._next_review = time.monotonic() + _REVIEW_SECONDS

    def submit(self, dispatches: Sequence[Dispatch]) -> None:
        """In one graph, since most of Dask's cost is for each graph, and for each collection."""
        by_resources = defaultdict(list)
        for dispatch in dispatches:
            by_resources[tuple(dispatch.resources.items())].append(dispatch)
            self.labels.add(dispatch.label)
        for resources, batch in by_resources.items():
            calls = list(map(self._delay, batch))
            workers = {call.key: [each.worker] for call, each in zip(calls, batch, strict=True)}
            graph = {call.key: call.dask[call.key] for call in calls}
            with annotate(workers=workers.get):
                futures = self._client.get(
                    graph, list(graph), resources=dict(resources) or None, sync=False
                )
            for dispatch, future in zip(batch, futures, strict=True):
                self._futures[dispatch.assignment.serial] = dispatch.worker, future

    def _delay(self, dispatch: Dispatch) -> Delayed:
        serial, pickled = dispatch.assignment.serial, self._code.dumps(dispatch.assignment)
        call: Delayed = _attempt(
            self._run_id,
            serial,
            pickled,
            dispatch.quarantined,
            dask_key_name=f"{dispatch.label}-{serial}-{self._run_id}",
        )
        return call

    def heard_from(self, worker: str, sent: float) -> None:
        self._last_reports[worker] = sent

    def ended(self, serial: int) -> None:
        """Its message can overtake Dask's own news, so the future is kept until that arrives."""
        if entry := self._futures.pop(serial, None):
            self._ending.append(entry[1])

    def withdraw(self, serial: int) -> None:
        if entry := self._futures.pop(serial, None):
            entry[1].release()

    def review(self, unplaced: int, has_workers: bool) -> list[Report]:
        """Tidy up. Now and then, signal demand, and report attempts whose outcome will not come."""
        # Dask would not retire a worker whose results it cannot move, however small they are.
        self._ending = [future for future in self._ending if not future.done()]
        is_starved = unplaced and not (has_workers or self._placeholders)
        if time.monotonic() < self._next_review and not is_starved:
            return []
        self._next_review = time.monotonic() + _REVIEW_SECONDS
        self._signal_demand(min(unplaced, _MAX_PLACEHOLDERS))
        reports, unreported, self._unreported = [], self._unreported, {}
        for serial, (worker, future) in list(self._futures.items()):
            if future.status in ("error", "cancelled"):
                why = f"Dask gave its task the status {future.status!r}. See the scheduler's log."
                reports.append(Report(worker, outcomes=[Outcome(serial, Failure(why, why))]))
                self.withdraw(serial)
            elif future.status == "finished":
                since = self._unreported[serial] = unreported.get(serial, time.monotonic())
                # Its outcome would have been in any report that left after it had finished.
                if self._last_reports.get(worker, 0) > since + _REVIEW_SECONDS:
                    lost = MissingInput("its worker's report of it never arrived")
                    reports.append(Report(worker, outcomes=[Outcome(serial, lost)]))
                    self.withdraw(serial)
        return reports

    def _signal_demand(self, count: int) -> None:
        """An adaptive cluster grows by the tasks that it sees waiting, and ours wait here.

        So each has a placeholder there, which asks for a resource that no worker has.
        """
        del self._placeholders[count:]
        if numbers := range(len(self._placeholders), count):
            keys = [f"{_PLACEHOLDER}-{number}-{self._run_id}" for number in numbers]
            self._placeholders += self._client.map(abs, numbers, key=keys, resources={"mr-dask": 1})

    def close(self) -> None:
        running = [future for _, future in self._futures.values()]
        for future in running + self._ending + self._placeholders:
            future.release()  # type: ignore[no-untyped-call]


_attempt = delayed(entry_points.attempt, name="attempt", pure=False, traverse=False)
