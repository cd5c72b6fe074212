"""One attempt, from its source through its steps to its sink."""

import itertools
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from typing import Any

from mr_dask.core.attempt import AttemptCancelled
from mr_dask.core.context import StepState, TaskContext, state_of, using_context
from mr_dask.core.functions import Pair
from mr_dask.core.sizes import MIB
from mr_dask.kernel.groups import Groups
from mr_dask.kernel.runs import CorruptRun
from mr_dask.protocol.input import InputFormat
from mr_dask.protocol.partitioners import router_for
from mr_dask.protocol.reading import closing_if_generator, open_reader
from mr_dask.storage.scratch import local_disk_error
from mr_dask.tasks.failures import ShuffleUnavailable, explain
from mr_dask.tasks.messages import (
    PROGRAM,
    Assignment,
    Failure,
    MapOutput,
    MissingInput,
    Outcome,
    routing_of,
)
from mr_dask.tasks.monitor import Monitor
from mr_dask.tasks.program import Program, Stage
from mr_dask.tasks.returning import encode_records
from mr_dask.tasks.sampling import take_sample
from mr_dask.tasks.shuffle.reader import ShuffleReader
from mr_dask.tasks.shuffle.store import RUN_FIELDS
from mr_dask.tasks.shuffle.writer import ShuffleWriter
from mr_dask.tasks.steps import Pieces, StepRunner, pairs_of, takes_batches
from mr_dask.tasks.workspace import Workspace

CANCELLED = Failure("It was cancelled.", "It was cancelled.")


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
                except (AttemptCancelled, CorruptRun, ShuffleUnavailable, KeyboardInterrupt):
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
        except Exception as error:
            self._fail(error)
        outcome.end, outcome.cpu_seconds = time.monotonic(), time.thread_time() - cpu_start
        return outcome

    def _work(self) -> None:
        assignment, shared = self._assignment, self._workspace.shared
        if assignment.stage is None:
            self._outcome.result = shared(assignment.shared)(assignment.source)
        else:
            program: Program = shared(PROGRAM)
            self._run_stage(program, program.stages[assignment.stage])

    def _fail(self, error: BaseException) -> None:
        if self.error is None:
            self.error, self._outcome.problem = error, explain(error, self.monitor)

    def _run_stage(self, program: Program, stage: Stage) -> None:
        first, *later = runners = self._runners(program, stage)
        last = runners[-1]
        self._attempt.task_name = f"{stage.steps[-1].kind[0]}-{last.context.partition:05}"
        # A reader that a failure leaves open is closed within its own job's context.
        self._closing.enter_context(using_context(first.context))
        budget = self._attempt.memory_budget
        if isinstance(stage.source, int):
            budget //= 2 if stage.sink == "shuffle" else 1
            groups = self._read_shuffle(program.jobs[stage.source].group_prefix, budget)
            pieces = first.reduce(groups)
        else:
            pieces = self._map_splits(stage.source, first)
        self._closing.enter_context(using_context(last.context))
        for earlier, runner in zip(runners, later, strict=False):
            pairs = earlier.hand_over(self._closing.enter_context(closing(pieces)))
            pieces = _map_pairs(pairs, runner)
        self._closing.enter_context(closing(pieces))
        self._drain(pieces, program, stage, budget)
        if isinstance(stage.source, int):
            heaviest = [(key, count) for count, key in groups.heaviest()]
            self._outcome.heaviest_keys = heaviest
        self._tally(stage)

    def _tally(self, stage: Stage) -> None:
        outcome, contexts = self._outcome, self.monitor.contexts
        for name, count in self._attempt.counters.items():
            state_of(contexts[-1 if name.endswith("WRITTEN") else 0]).counters[name] += count
        outcome.counters = [state_of(context).counters for context in contexts]
        outcome.bad_records = [state_of(context).bad_records for context in contexts]
        outcome.phases = dict(self.monitor.phases)
        rest = time.monotonic() - outcome.start - sum(outcome.phases.values())
        outcome.phases[stage.steps[0].kind] = max(rest, 0)

    def _runners(self, program: Program, stage: Stage) -> list[StepRunner]:
        workspace, runners = self._workspace, []
        for step, number in zip(stage.steps, self._assignment.numbers, strict=True):
            job = program.jobs[step.job]
            files = workspace.side_files(step.job) if job.files else {}
            context = TaskContext(
                partition=number,
                attempt=self._assignment.attempt,
                _step=StepState(self._attempt, files, workspace.user_cache, job.max_bad_records),
            )
            self.monitor.contexts.append(context)
            runners.append(StepRunner(step.function, context, self.monitor, workspace.code))
        return runners

    def _read_shuffle(self, group_prefix: int, budget: int) -> Groups:
        reader = ShuffleReader(self._workspace, self.monitor, budget, self._closing)
        holdings = self._workspace.shared(self._assignment.shared)
        merger = reader.merge(holdings, self._assignment.numbers[0])
        return Groups(merger, group_prefix, self._workspace.code, self.monitor.pulse)

    def _map_splits(self, input_format: InputFormat[Any, Any], runner: StepRunner) -> Pieces:
        context, wants_batches = runner.context, takes_batches(runner.function)

        def readers() -> Generator[Iterable[Any], None, None]:
            for split in self._assignment.source:
                stand_at(split)
                if wants_batches:
                    batches = input_format._create_batch_reader(split, context)
                    if batches is not None:
                        with closing_if_generator(batches):
                            yield batches
                        continue
                with open_reader(input_format, split, context) as self.monitor.reader:
                    reader = self.monitor.reader
                    yield _batches_of(reader, runner) if wants_batches else reader

        def stand_at(split: Any) -> None:
            context.split, context.path = split, getattr(split, "path", None)

        # A mapper's setup comes before the first reader, and may ask for the split.
        stand_at(next(iter(self._assignment.source), None))
        records = itertools.chain.from_iterable(self._closing.enter_context(closing(readers())))
        return runner.map_batches(records) if wants_batches else runner.map(records)

    def _drain(self, pieces: Pieces, program: Program, stage: Stage, budget: int) -> None:
        output = program.jobs[stage.job].output
        if stage.sink == "shuffle":
            self._write_shuffle(pieces, program, stage, budget)
        elif stage.sink == "sample":
            self._outcome.result = take_sample(pairs_of(pieces), self._assignment.sample_size)
        elif output is not None:
            context = self.monitor.contexts[-1]
            self._outcome.result = output._write_attempt(pairs_of(pieces), context)
        else:
            limit = self._attempt.settings.max_result_size
            self._outcome.result = encode_records(pairs_of(pieces), self._workspace.code, limit)

    def _write_shuffle(self, pieces: Pieces, program: Program, stage: Stage, budget: int) -> None:
        workspace, outcome, job = self._workspace, self._outcome, program.jobs[stage.job]
        routing = workspace.shared(routing_of(stage.job))
        router = router_for(
            job.partitioner, routing.partitions, job.group_prefix, routing.boundaries
        )
        combiner = StepRunner(job.combiner, self.monitor.contexts[-1], self.monitor, workspace.code)
        with workspace.store.lease_file(self._assignment.bin) as path:
            try:
                file = path.open("ab", buffering=MIB // 4)
            except OSError as error:
                raise local_disk_error(error, self._attempt) from None
            try:
                writer = ShuffleWriter(file, router, combiner, budget)
                writer.write(pieces)
            finally:
                with suppress(OSError):  # The writer has flushed, or has already failed.
                    file.close()
        runs, outcome.checksum = writer.written.runs, writer.written.checksum
        outcome.map_output = MapOutput(str(path), runs)
        outcome.partition_sizes = runs[0::RUN_FIELDS], runs[3::RUN_FIELDS]


def _map_pairs(pairs: Iterator[Pair], runner: StepRunner) -> Pieces:
    if takes_batches(runner.function):
        return runner.map_batches(_batches_of(pairs, runner))
    return runner.map(pairs)


def _batches_of(pairs: Any, runner: StepRunner) -> Iterator[Any]:
    from mr_dask.tasks.batches import batches_of  # Only batch mappers pay for importing Arrow.

    return batches_of(pairs, runner.monitor.attempt)
