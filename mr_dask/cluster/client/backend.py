"""Runs attempts on a Dask cluster."""

import itertools
import logging
import math
import pickle
import queue
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from dask.system import CPU_COUNT
from distributed import Client
from distributed.client import ClosedClientError
from distributed.comm import get_address_host

from mr_dask.cluster import rpc
from mr_dask.cluster.client.connect import connect, current_scheduler, dashboard_link
from mr_dask.cluster.client.connection import RunConnection, lost_scheduler
from mr_dask.cluster.client.deployment import Deployment
from mr_dask.cluster.client.local import local_cluster
from mr_dask.cluster.client.submitter import Submitter
from mr_dask.cluster.client.task_logs import TaskLogs
from mr_dask.cluster.messages import (
    EVERYONE,
    RUN_SPEC,
    Appeared,
    Capacity,
    JobStatus,
    JoinAnswer,
    ReportMessage,
)
from mr_dask.core.errors import ClusterError
from mr_dask.core.history import Progress
from mr_dask.core.resources import Resources, describe_lack, suffices
from mr_dask.driver.backend import Backend, Check, Dispatch
from mr_dask.driver.hosts import HostNames
from mr_dask.driver.tracker.events import (
    Abandon,
    Blackout,
    Cancel,
    Drop,
    Event,
    HandedOver,
    Joined,
    Left,
    Order,
    Report,
    Retiring,
    Staying,
)
from mr_dask.tasks.logs import policy_of_this_process
from mr_dask.tasks.shipping.pickling import SharedCode
from mr_dask.tasks.shipping.run_spec import RunSpec, job_id

# Work begins without a worker that takes longer than this to answer. It can still join later.
_ADMISSION_SECONDS = 5
# Nannies would otherwise feed new workers for ever to a job that crashes as it is imported.
_MAX_DEATHS_ON_LOADING = 3
# The driver comes for news many times a second, unless its process is suspended.
_BLACKOUT_SECONDS = 3
_SHOW_SECONDS = 0.5

logger = logging.getLogger(__name__)


class DaskBackend(Backend):
    """A cluster of our own starts only when it is needed, so that bad input is refused at once."""

    def __init__(self, deployment: Deployment) -> None:
        self._only = deployment.workers
        is_chosen = deployment.scheduler is not None or deployment.local_workers
        self._scheduler = deployment.scheduler if is_chosen else current_scheduler()
        self._local_workers: int = deployment.local_workers or CPU_COUNT
        self._local_cluster = partial(
            local_cluster,
            self._local_workers,
            dashboard=deployment.is_watched,
            fork_server=deployment.fork_server,
        )
        self._log_policy = policy_of_this_process(deployment.stdout_is_taken)
        self._logs = TaskLogs()
        self._closing = ExitStack()
        self._last_received = time.monotonic()
        self._unpublished: dict[str, bytes] = {}
        self._check_numbers = itertools.count()
        self._checks = ""
        self._hosts = HostNames()
        self._first_workers: set[str] = set()
        self._unanswered: set[str] = set()
        self._admitted: set[str] = set()
        self._silent: set[str] = set()
        self._deaths_on_loading = 0
        self._next_show = math.inf
        self._events: list[Event] = []
        # What to add to each worker's clock to get ours. The quickest message gives the best guess.
        self._clock_offsets: defaultdict[str, float] = defaultdict(lambda: math.inf)

    @cached_property
    def _client(self) -> Client:
        start = time.monotonic()
        cluster = self._local_cluster() if self._scheduler is None else connect(self._scheduler)
        client: Client = self._closing.enter_context(cluster)
        self.startup_seconds = time.monotonic() - start
        return client

    @cached_property
    def _connection(self) -> RunConnection:
        lease = self._spec.settings.lease
        self._submitter = Submitter(self._client, self._spec.run_id, self._code)
        return RunConnection(self._client, self._spec.run_id, lease, self._poll)

    def load(self, spec: RunSpec, code: SharedCode, poll: Check) -> None:
        self._spec, self._code, self._poll = spec, code, poll
        self._unpublished[RUN_SPEC] = pickle.dumps(
            replace(spec, side_files={}, logs=self._log_policy)
        )

    def parallelism(self) -> int:
        if self._scheduler is None:
            return self._local_workers
        threads = self._connection.ask(lambda: self._client.nthreads(self._only))
        return max(1, int(sum(threads.values())))

    def admit_workers(self, checks: Sequence[Check]) -> None:
        if not self._connection.is_open:
            status = JobStatus(job_id(self._spec.run_id), self._spec.name, Progress("starting"))
            self._connection.open(status)
            self._next_show = time.monotonic() + _SHOW_SECONDS
            self.dashboard_link = self._connection.ask(partial(dashboard_link, self._client))
        self._checks = f"checks-{next(self._check_numbers)}"
        self._unpublished[self._checks] = self._code.dumps(checks)
        for worker in self._flush():
            self._invite(worker)
        self._first_workers = set(self._unanswered)
        deadline = time.monotonic() + _ADMISSION_SECONDS
        while self._unanswered and time.monotonic() < deadline:
            self._poll()
            self._connection.check_scheduler()
            self._read_inbox(timeout=0.1)

    def require(self, needed: Resources) -> None:
        if needed:
            info = self._connection.ask(
                partial(rpc.call_scheduler, self._client, "identity", n_workers=-1)
            )
            held = [worker["resources"] for worker in info["workers"].values()]
            if held and not any(suffices(each, needed) for each in held):
                raise ClusterError(describe_lack(needed))

    def publish(self, name: str, value: Any) -> None:
        self._unpublished[name] = self._code.dumps(value)

    def send(self, dispatches: Sequence[Dispatch], orders: Sequence[Order], unplaced: int) -> None:
        self._connection.check_client()
        self._flush()
        try:
            self._submitter.submit(dispatches)
            has_workers = bool(self._admitted or self._unanswered)
            self._events += self._submitter.review(unplaced, has_workers)
        except ClosedClientError:
            raise lost_scheduler() from None
        for order in orders:
            if isinstance(order, Cancel) and not order.if_waiting:
                self._submitter.withdraw(order.serial)
            elif isinstance(order, Abandon):
                self._silent.add(order.worker)
                self._connection.tell("release", worker=order.worker)
            elif isinstance(order, Drop):
                self._connection.tell("drop", shuffle_id=order.shuffle_id)
        if orders:
            readers = (EVERYONE if isinstance(o, Abandon | Drop) else o.worker for o in orders)
            messages = list(zip(readers, map(pickle.dumps, orders), strict=True))
            self._connection.tell("post", messages=messages)

    def receive(self, timeout: float) -> list[Event]:
        self._read_inbox(0 if self._events else timeout)
        events, self._events = self._events, []
        last, self._last_received = self._last_received, time.monotonic()
        if not self._connection.check_scheduler() or self._last_received - last > _BLACKOUT_SECONDS:
            events.append(Blackout())
        return events

    def show(self, progress: Progress) -> None:
        if progress.state in ("planning", "running") and time.monotonic() >= self._next_show:
            self._next_show = time.monotonic() + _SHOW_SECONDS
            labels = list(self._submitter.labels)
            self._connection.tell("show", progress=pickle.dumps(progress), labels=labels)

    def stop_tasks(self) -> None:
        if "_connection" in vars(self):
            self._connection.close(sorted(self._silent))
            self._submitter.close()

    def close(self) -> None:
        self._logs.note_dropped()
        self._closing.close()

    def _flush(self) -> Sequence[str]:
        """Returns the cluster's workers, if there was anything to publish."""
        workers = ()
        while self._unpublished:
            name, value = self._unpublished.popitem()
            workers = self._connection.call("put", name=name, value=value) or ()
        return workers

    def _invite(self, worker: str) -> None:
        if worker not in self._unanswered and (self._only is None or worker in self._only):
            self._unanswered.add(worker)
            self._connection.invite(worker, self._checks)

    def _read_inbox(self, timeout: float) -> None:
        with suppress(queue.Empty):
            while True:
                item, timeout = self._connection.inbox.get(timeout=timeout), 0
                message = pickle.loads(item) if isinstance(item, bytes) else item
                if isinstance(message, ReportMessage):
                    self._events.append(self._open(message))
                elif isinstance(message, JoinAnswer):
                    self._consider(message.worker, message.answer)
                elif isinstance(message, Appeared):
                    self._invite(message.worker)
                elif isinstance(message, Left):
                    self._forget(message)
                elif isinstance(message, Retiring | Staying | HandedOver):
                    self._note_retirement(message)
                else:
                    raise message

    def _open(self, message: ReportMessage) -> Report:
        worker = message.worker
        offset = min(self._clock_offsets[worker], time.monotonic() - message.clock)
        self._clock_offsets[worker] = offset
        self._silent.discard(worker)
        self._logs.show(message.logs)
        self._submitter.heard_from(worker, message.clock + offset)
        outcomes = [self._code.loads(pickled) for pickled in message.outcomes]
        for outcome in outcomes:
            self._submitter.ended(outcome.serial)
            if outcome.end:
                outcome.start, outcome.end = outcome.start + offset, outcome.end + offset
        for serial in message.returned:
            self._submitter.withdraw(serial)
        return Report(worker, message.vitals, outcomes, message.returned, message.pause)

    def _consider(self, worker: str, answer: Capacity | str | None) -> None:
        if worker not in self._unanswered:
            return
        self._unanswered.remove(worker)
        if isinstance(answer, str):
            message = f"The worker {worker} cannot run this job. {answer}"
            if worker in self._first_workers or not self._admitted:
                raise ClusterError(message)
            logger.warning("%s\nThe job goes on without it.", message)
        elif answer and worker not in self._admitted:
            self._admitted.add(worker)
            self._deaths_on_loading = 0
            threads, host_name, resources = answer
            hosts = self._hosts.resolve(get_address_host(worker)), host_name
            self._events.append(Joined(worker, threads, hosts, resources))

    def _note_retirement(self, news: Retiring | Staying | HandedOver) -> None:
        if isinstance(news, Retiring):
            self._unanswered.discard(news.worker)  # It is not dying of the job that it loads.
        elif isinstance(news, Staying) and news.worker not in self._admitted:
            self._invite(news.worker)
        self._events.append(news)

    def _forget(self, left: Left) -> None:
        self._deaths_on_loading += left.worker in self._unanswered and not self._admitted
        if self._deaths_on_loading >= _MAX_DEATHS_ON_LOADING:
            raise ClusterError(
                f"{self._deaths_on_loading} workers died as they loaded the job, the last being "
                f"{left.worker}.\nSee its log. An import may crash there, or use up the memory."
            )
        for workers in (self._admitted, self._unanswered, self._first_workers):
            workers.discard(left.worker)
        self._clock_offsets.pop(left.worker, None)
        self._events.append(left)
