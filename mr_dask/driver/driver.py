"""One run of a program, from the claim on its output to the commit: Hadoop's ApplicationMaster."""

import itertools
import logging
import re
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from mr_dask.core.attempt import Attempt
from mr_dask.core.errors import ClusterError, JobCancelledError, JobFailedError
from mr_dask.core.history import Progress, RunState
from mr_dask.core.settings import settings_in_force
from mr_dask.driver.backend import Backend, Check, Dispatch
from mr_dask.driver.checkpoint.reuse import Reuse
from mr_dask.driver.graph import TaskGraph
from mr_dask.driver.history import describe_failure, job_results, owner_of, stage_progress
from mr_dask.driver.limits import JobLimits
from mr_dask.driver.tracker.events import (
    Event,
    Launch,
    Order,
    Proceed,
    Rejoined,
    Report,
    Resume,
    Won,
)
from mr_dask.driver.tracker.pace import round_seconds, tick_seconds
from mr_dask.driver.tracker.state import AttemptState, StageState
from mr_dask.driver.tracker.tracker import Tracker
from mr_dask.kernel.values import decode_values
from mr_dask.protocol.input import input_locations
from mr_dask.protocol.planning.context import PlanContext
from mr_dask.protocol.planning.plan import make_plan, visibility_check
from mr_dask.protocol.split import InputSplit
from mr_dask.result import JobResult
from mr_dask.storage.location import locate
from mr_dask.tasks.messages import Assignment, files_of
from mr_dask.tasks.shipping.run_spec import RunSpec, job_id

_WAIT_SECONDS = 0.1

logger = logging.getLogger(__name__)


class Driver:
    """`progress` and `cancel` are for other threads."""

    def __init__(self, spec: RunSpec, backend: Backend) -> None:
        self.progress = Progress("starting")
        self.job_id = job_id(spec.run_id)
        self._spec, self._backend = spec, backend
        self._program, self._code = spec.open()
        self._committers = {
            key: output._create_committer(spec.run_id)
            for key, output in self._program.outputs.items()
        }
        self._tracker = Tracker(spec.settings)
        self._limits = JobLimits(self._program, spec.settings)
        self._graph: TaskGraph | None = None
        self._reuse: Reuse | None = None
        self._scan_numbers = itertools.count()
        self._started = time.monotonic()
        self._slots = 1
        self._cancelled = False
        self._has_warned_of_pause = False

    def cancel(self) -> None:
        self._cancelled = True
        self._backend.interrupt()
        for committer in self._committers.values():
            committer.stop_waiting()
        if self._reuse:
            self._reuse.folder.stop_waiting()

    def run(self) -> JobResult:
        try:
            with ExitStack() as cleanup:
                cleanup.callback(
                    settings_in_force.reset, settings_in_force.set(self._spec.settings)
                )
                cleanup.enter_context(Attempt().as_current())
                cleanup.callback(self._backend.close)
                for committer in self._committers.values():
                    cleanup.callback(committer.release)
                if checkpoint := self._program.checkpoint:
                    self._reuse = Reuse(checkpoint, self._spec, self._program, self._code)
                    cleanup.callback(self._reuse.folder.close)
                    self._reuse.open()
                with ExitStack() as tasks:
                    tasks.callback(self._backend.stop_tasks)
                    self._run_tasks()
                    if not self._lend_workers():
                        tasks.close()
                    result = self._commit()
                if self._reuse:
                    self._reuse.tidy()
        except BaseException as error:
            cancelled = isinstance(error, JobCancelledError | KeyboardInterrupt)
            self._show("cancelled" if cancelled else "failed")
            # A format's own error must be of the class that the caller knows, not of our copy.
            if original := self._code.originals.get(type(error)):
                error.__class__ = original
            if isinstance(error, JobFailedError):
                error.result = replace(self._result(), error=str(error))
            raise
        logger.info("The job %r took %.2f s.", result.name, result.seconds)
        self._show("done")
        return result

    def _run_tasks(self) -> None:
        program, backend, reuse = self._program, self._backend, self._reuse
        backend.load(self._spec, self._code, self._stop_if_cancelled)
        formats = {id(each): each for each in program.formats}
        inputs = [locate(path) for job in program.jobs for path in job.files]
        inputs += [place for each in formats.values() for place in input_locations(each)]
        for committer in self._committers.values():
            committer.claim(inputs)
        for job, files in self._spec.side_files.items():
            backend.publish(files_of(job), files)

        context = PlanContext(backend.parallelism(), _runner=self._scan)
        self._show("planning")
        splits: dict[int, Sequence[InputSplit]] = {}
        for key, input_format in formats.items():
            splits[key] = (
                reuse.plan(input_format, context)
                if reuse
                else make_plan(input_format, context).splits
            )
            for committer in self._committers.values():
                committer.check_inputs(input_locations(input_format, splits[key]))
        self._graph = graph = TaskGraph(program, splits, backend.publish)

        for stage in graph.stages:
            backend.require(stage.resources)
        self._admit_workers([visibility_check(each) for each in splits.values()])
        if reuse:
            self._tracker.transitions.now = time.monotonic()
            reuse.begin(graph, self._tracker.transitions)
        self._drive(graph.stages, reuse.assign if reuse else graph.assign, "running")
        if reuse:
            reuse.folder.flush()
            reuse.folder.check()

    def _admit_workers(self, checks: Sequence[Check | None] = ()) -> None:
        self._stop_if_cancelled()
        if not self._tracker.workers:
            self._show("starting")
        checks = [*checks, *(each.visibility_check() for each in self._committers.values())]
        checks += [self._reuse.folder.visibility_check()] if self._reuse else []
        self._backend.admit_workers([check for check in checks if check])

    def _lend_workers(self) -> bool:
        """To the committers, if any has much to copy. A user's may count on all tasks' end."""
        assert self._graph
        if len(self._tracker.workers) < 2:
            return False
        wanted = [
            committer._borrow_workers(self._graph.results_for(*key), self._help_commit)
            for key, committer in self._committers.items()
        ]
        return any(wanted)

    def _help_commit(self, function: Callable[[Any], Any], items: Sequence[Any]) -> None:
        stages = self._tracker.stages
        try:
            if self._tracker.workers and not self._tracker.transitions.failure:
                self._scan(function, items, "committing")
        except (JobFailedError, JobCancelledError, ClusterError) as error:
            logger.info("The driver copies the rest of the parts by itself: %s", error)
        finally:
            self._tracker.stages = stages

    def _scan(
        self, function: Callable[[Any], Any], items: Sequence[Any], state: RunState = "planning"
    ) -> list[Any]:
        if not items:
            return []
        name = f"scan-{next(self._scan_numbers)}"
        self._backend.publish(name, function)
        if state == "planning":
            self._admit_workers()
        stage = StageState(
            -1, "scan", why_whole="it is a scan", max_attempts=self._program.jobs[0].max_attempts
        )
        for item in items:
            stage.add_part(item)

        def assign(attempt: AttemptState) -> Assignment:
            return Assignment(attempt.serial, attempt.number, attempt.task.spec, shared=name)

        self._drive([stage], assign, state)
        winners = (task.winner for task in stage.tasks)
        return [each.outcome.results[0] for each in winners if each and each.outcome]

    def _drive(
        self,
        stages: Sequence[StageState],
        assign: Callable[[AttemptState], Assignment],
        state: RunState,
    ) -> None:
        tracker, next_show = self._tracker, 0.0
        tracker.begin(stages, time.monotonic())
        events = self._backend.receive(0)
        while True:
            now = time.monotonic()
            for event in events:
                _log(event)
                if self._reuse:
                    self._reuse.hear(event)
                tracker.handle(event, now)
            self._stop_if_cancelled()
            self._carry_out(assign, now)
            if now >= next_show or tracker.finished:
                next_show = now + tick_seconds(len(tracker.workers))
                self._show(state)
                self._limits.check_result_size(self._tracker.running)
                self._warn_of_pause()
            if failure := tracker.transitions.failure:
                message = describe_failure(self._program, self._graph, failure)
                raise JobFailedError(message) from self._backend.cause
            if tracker.finished:
                return
            if pause := round_seconds(len(tracker.workers)):
                time.sleep(max(now + pause - time.monotonic(), 0))
            events = self._backend.receive(_WAIT_SECONDS)

    def _carry_out(self, assign: Callable[[AttemptState], Assignment], now: float) -> None:
        dispatches: list[Dispatch] = []
        orders: list[Order] = []
        for decision in self._tracker.decide(now):
            if isinstance(decision, Launch):
                attempt = decision.attempt
                worker, stage = attempt.worker.name, attempt.task.stage
                label, resources = self._label(stage), stage.resources
                dispatches.append(
                    Dispatch(assign(attempt), worker, label, attempt.quarantined, resources)
                )
            elif isinstance(decision, Won):
                if self._reuse:
                    self._reuse.enter(decision.attempt.task)
                self._limits.add(decision.attempt)
            elif isinstance(decision, Rejoined):
                self._limits.forget(decision.pieces)
            elif isinstance(decision, Resume):
                assert self._graph
                reducer = decision.attempt
                locations = self._graph.locations(reducer.task.stage)
                orders.append(Proceed(reducer.worker.name, reducer.serial, locations))
            else:
                if isinstance(decision, Proceed):
                    self._limits.check_result_size(self._tracker.running)
                logger.debug("%s", decision)
                orders.append(decision)
        self._backend.send(dispatches, orders, self._tracker.unplaced)

    def _warn_of_pause(self) -> None:
        if not self._has_warned_of_pause and (reason := self._tracker.failures.why_all_paused()):
            self._has_warned_of_pause = True
            logger.warning("%s", reason)

    def _label(self, stage: StageState) -> str:
        # Dask cuts a task's name at the first word that is not all letters.
        name = self._program.jobs[owner_of(self._program, stage)].name
        return "-".join([*re.findall("[A-Za-z]+", name)[:6], stage.kind])

    def _stop_if_cancelled(self) -> None:
        # A copy that is under way cannot be called back, so it is waited for.
        if self._cancelled and not (self.progress.state == "committing" and self._tracker.running):
            raise JobCancelledError(f"The job {self._program.jobs[-1].name!r} was cancelled.")

    def _commit(self) -> JobResult:
        self._stop_if_cancelled()
        self._show("committing")
        result = self._result()
        graph = self._graph
        assert graph
        if self._program.jobs[-1].output is None:
            blocks = itertools.chain.from_iterable(graph.results_for(len(self._program.jobs) - 1))
            result.records.extend(p for block in blocks for p in decode_values(block, self._code))
        for (job, side_output), committer in self._committers.items():
            stage = result.stages[job]
            files = committer.commit(graph.results_for(job, side_output), stage.counters)
            stage.output_files.extend(files if side_output is None else ())
        return replace(result, seconds=time.monotonic() - self._origin)

    @property
    def _origin(self) -> float:
        return self._started + self._backend.startup_seconds

    def _result(self) -> JobResult:
        attempts, now = self._tracker.transitions.attempts.values(), time.monotonic()
        for attempt in attempts:
            attempt.end = attempt.end or now
        *earlier, last = (
            replace(result, seconds=now - self._origin, _slots=self._slots)
            for result in job_results(self._program, self._graph, attempts, self._origin)
        )
        reasons = list(self._reuse.reasons) if self._reuse else None
        return replace(last, _earlier=earlier, _not_reused=reasons)

    def _show(self, state: RunState) -> None:
        workers = self._tracker.workers.values()
        self._slots = max(self._slots, sum(worker.slots for worker in workers))
        stages = stage_progress(self._program, self._tracker.stages, self._tracker.running)
        self.progress = Progress(state, stages, len(workers), self._backend.dashboard_link)
        self._backend.show(self.progress)


def _log(event: Event) -> None:
    if not isinstance(event, Report):
        logger.info("%s", event)
        return
    for outcome in event.outcomes:
        if problem := outcome.problem:
            logger.info("An attempt on %s ended early: %s", event.worker, problem.summary)
