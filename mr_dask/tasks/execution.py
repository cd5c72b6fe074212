"""One attempt, from its source through its steps to its sink."""

import decimal
import itertools
import time
from collections import deque
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

from mr_dask.core.attempt import AttemptCancelled
from mr_dask.core.context import StepState, TaskContext, partition_of, state_of, using_context
from mr_dask.core.errors import UsageError
from mr_dask.core.functions import Pair
from mr_dask.kernel.runs import CorruptRun
from mr_dask.tasks.checkpoint.restoring import restore
from mr_dask.tasks.checkpoint.storing import store
from mr_dask.tasks.division.guard import NotDivisible, StateGuard
from mr_dask.tasks.division.rules import roots_to_watch, why_whole
from mr_dask.tasks.failures import ShuffleUnavailable, explain
from mr_dask.tasks.messages import (
    PROGRAM,
    Assignment,
    Failure,
    Indivisible,
    MissingInput,
    Outcome,
)
from mr_dask.tasks.monitor import Monitor
from mr_dask.tasks.pair_spool import PairSpool
from mr_dask.tasks.program import Program, Stage
from mr_dask.tasks.sinks import OutputSink, ShuffleSink, Sink
from mr_dask.tasks.sources import ShuffleSource
from mr_dask.tasks.steps import Chunks, StepRunner
from mr_dask.tasks.work import Work
from mr_dask.tasks.workspace import Workspace

CANCELLED = Failure("It was cancelled.", "It was cancelled.")
# Each step draws from the one before, and Python's stack has room for only so many.
_MAX_NESTED_STEPS = 64


class Execution:
    """`run` never raises for the task's own faults: it keeps the `error`, and describes it."""

    def __init__(self, assignment: Assignment, workspace: Workspace, monitor: Monitor) -> None:
        self._assignment = assignment
        self._workspace = workspace
        self._outcome = Outcome(assignment.serial)
        self._closing = ExitStack()
        self._attempt = monitor.attempt
        self.monitor = monitor
        self.error: BaseException | None = None

    def run(self) -> Outcome:
        outcome = self._outcome
        outcome.start, cpu_start = time.monotonic(), time.thread_time()
        try:
            with self._attempt.as_current(), self._closing:
                try:
                    self._work()
                except (
                    AttemptCancelled,
                    CorruptRun,
                    ShuffleUnavailable,
                    NotDivisible,
                    KeyboardInterrupt,
                ):
                    raise
                except BaseException as error:
                    # Before the readers close, while they still know where they are.
                    self._fail(error)
        except AttemptCancelled:
            outcome.problem = CANCELLED
        except CorruptRun as corrupt:
            reason, serial = corrupt.args
            outcome.problem = MissingInput(f"map output is corrupt: {reason}", serial=serial)
        except ShuffleUnavailable as unavailable:
            outcome.problem = unavailable.missing
        except NotDivisible as reason:
            outcome.problem = Indivisible(str(reason))
        except Exception as error:
            self._fail(error)
        outcome.division = self.monitor.division
        outcome.end, outcome.cpu_seconds = time.monotonic(), time.thread_time() - cpu_start
        return outcome

    def _work(self) -> None:
        assignment, shared = self._assignment, self._workspace.shared
        if assignment.stage is None:
            self._outcome.results = [shared(assignment.shared)(assignment.task.input)]
        else:
            program: Program = shared(PROGRAM)
            with decimal.localcontext(program.decimal_context):
                self._run_stage(program, program.stages[assignment.stage])

    def _fail(self, error: BaseException) -> None:
        if self.error is None:
            self.error, self._outcome.problem = error, explain(error, self.monitor)

    def _run_stage(self, program: Program, stage: Stage) -> None:
        work, checkpoint = self._work_for(program, stage), self._assignment.checkpoint
        if checkpoint and self._assignment.stored:
            restore(checkpoint, stage, work)
            return
        runners = self._runners(program, stage, work.guard)
        # All but the last sink wait for their pairs until the steps have ended.
        spools = [self._new_spool() for _ in stage.sinks[:-1]]
        copies: dict[int, PairSpool] = {}
        for sink, spool in zip(stage.sinks, spools, strict=False):
            step = state_of(runners[place := stage.place_of(sink)].context)
            if isinstance(sink, OutputSink) and (name := sink.side_output) is not None:
                step.side_outputs = {**step.side_outputs, name: partial(self._set_aside, spool)}
            else:
                copies[place] = spool

        def write(sink: Sink, chunks: Chunks) -> Any:
            place = stage.place_of(sink)
            step, context = stage.steps[place], runners[place].context
            self._attempt.task_name = f"{step.kind[0]}-{partition_of(context):05}"
            with using_context(context):
                result = sink.write(chunks, context, work)
            if "BYTES_WRITTEN" in self._attempt.counters:
                context.increment("BYTES_WRITTEN", self._attempt.counters.pop("BYTES_WRITTEN"))
            return result

        # A reader that a failure leaves open is closed within its own job's context.
        self._closing.enter_context(using_context(runners[0].context))
        chunks = stage.steps[0].tapped(stage.source.read(runners[0], work), runners[0].context)
        chunks = self._through_later_steps(chunks, stage, runners, copies)
        results = self._outcome.results
        results.append(write(stage.sink, chunks))
        for sink, spool in zip(stage.sinks, spools, strict=False):
            results.insert(-1, write(sink, runners[stage.place_of(sink)].repeat(spool)))
        work.require_no_state()
        self._tally(stage)
        if checkpoint:
            self._outcome.stored = [store(checkpoint, stage, work)]

    def _work_for(self, program: Program, stage: Stage) -> Work:
        assignment, workspace, budget = (
            self._assignment,
            self._workspace,
            self._attempt.memory_budget,
        )
        if isinstance(stage.source, ShuffleSource) and isinstance(stage.sink, ShuffleSink):
            budget //= 2
        work = Work(assignment, workspace, self.monitor, self._outcome, self._closing, budget)
        work.may_divide = workspace.has_peers and not (
            assignment.alone or assignment.stored or why_whole(program, stage)
        )
        if work.may_divide and (roots := roots_to_watch(program, stage)) is not None:
            work.guard = StateGuard(assignment.stage, roots, workspace.baselines)
        if assignment.pieces_wanted and work.may_divide:
            self.monitor.ask_to_divide(assignment.pieces_wanted)
        return work

    def _through_later_steps(
        self, chunks: Chunks, stage: Stage, runners: list[StepRunner], copies: dict[int, PairSpool]
    ) -> Chunks:
        """`copies` get the pairs of the steps at their places."""
        self._closing.enter_context(using_context(runners[-1].context))
        for place, (earlier, runner) in enumerate(itertools.pairwise(runners)):
            pairs = earlier.hand_over(self._closing.enter_context(closing(chunks)))
            if place in copies:
                pairs = copies[place].copying(pairs)
            if (place + 1) % _MAX_NESTED_STEPS == 0:
                spool = self._new_spool()
                deque(spool.copying(pairs), maxlen=0)
                pairs = iter(spool)
            chunks = stage.steps[place + 1].tapped(runner.map_pairs(pairs), runner.context)
        return self._closing.enter_context(closing(chunks))

    def _set_aside(self, spool: PairSpool, pair: Pair) -> None:
        if self.monitor.is_sorting:
            raise UsageError(
                "A combiner or a partitioner cannot write to a side output, since it may run any "
                "number of times.\nWrite from the mapper or the reducer."
            )
        spool.add(pair)

    def _new_spool(self) -> PairSpool:
        return self._closing.enter_context(closing(PairSpool(self._attempt, self._workspace.code)))

    def _tally(self, stage: Stage) -> None:
        outcome, contexts = self._outcome, self.monitor.contexts
        state_of(contexts[0]).counters.update(self._attempt.counters)
        outcome.counters = [state_of(context).counters for context in contexts]
        outcome.bad_records = [state_of(context).bad_records for context in contexts]
        outcome.phases = dict(self.monitor.phases)
        rest = time.monotonic() - outcome.start - sum(outcome.phases.values())
        outcome.phases[stage.steps[0].kind] = max(rest, 0)

    def _runners(
        self, program: Program, stage: Stage, guard: StateGuard | None
    ) -> list[StepRunner]:
        workspace, runners = self._workspace, []
        for step, number in zip(stage.steps, self._assignment.numbers, strict=True):
            job = program.jobs[step.job]
            files = workspace.side_files(step.job) if job.files else {}
            context = TaskContext(
                partition=number,
                attempt=self._assignment.attempt,
                _step=StepState(self._attempt, files, workspace.user_cache, job.max_bad_records),
            )
            # A step that only repeats another's work has no sinks to take their place.
            state_of(context).side_outputs = dict.fromkeys(job.side_outputs, lambda _: None)
            self.monitor.contexts.append(context)
            if guard and not job.divide:
                guard.watch(context)
            runners.append(
                StepRunner(step.function, context, self.monitor, workspace.code, job.mapper_threads)
            )
        return runners
