"""One attempt, from its source through its steps to its sink."""

import itertools
import reprlib
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from typing import Any

from mr_dask.core.attempt import AttemptCancelled
from mr_dask.core.context import TaskContext, using_context
from mr_dask.core.errors import UsageError
from mr_dask.core.functions import Pair
from mr_dask.core.sizes import MIB, format_size
from mr_dask.kernel.groups import Groups
from mr_dask.kernel.values import encode_value
from mr_dask.protocol.input import InputFormat
from mr_dask.protocol.partitioners import router_for
from mr_dask.protocol.reading import open_reader
from mr_dask.tasks.failures import ShuffleUnavailable, explain, local_disk_error
from mr_dask.tasks.messages import PROGRAM, Assignment, Failure, MapOutput, Outcome, routing_of
from mr_dask.tasks.monitor import Monitor
from mr_dask.tasks.program import Program, Stage
from mr_dask.tasks.sampling import take_sample
from mr_dask.tasks.shuffle_reader import ShuffleReader
from mr_dask.tasks.shuffle_store import RUN_FIELDS
from mr_dask.tasks.shuffle_writer import ShuffleWriter
from mr_dask.tasks.steps import Pieces, StepRunner, pairs_of, takes_batches, within
from mr_dask.tasks.workspace import Workspace

CANCELLED = Failure("It was cancelled.", "It was cancelled.")


def result_too_large(limit: int) -> UsageError:
    return UsageError(
        f"The job's records take more than {format_size(limit)}, which is too much to return.\n"
        "Give the job an output, or raise the setting mr-dask.max-result-size."
    )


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
        outcome, assignment = self._outcome, self._assignment
        outcome.start, cpu_start = time.monotonic(), time.thread_time()
        try:
            with self._attempt.as_current(), self._closing:
                try:
                    if assignment.stage is None:
                        outcome.result = self._workspace.shared(assignment.shared)(
                            assignment.source
                        )
                    else:
                        program: Program = self._workspace.shared(PROGRAM)
                        self._run_stage(program, program.stages[assignment.stage])
                except (Exception, SystemExit) as error:
                    # Before the readers close, while they still know where they are.
                    self._fail(error)
        except AttemptCancelled:
            outcome.problem = CANCELLED
        except ShuffleUnavailable as unavailable:
            outcome.problem = unavailable.missing
        except Exception as error:
            self._fail(error)
        outcome.end, outcome.cpu_seconds = time.monotonic(), time.thread_time() - cpu_start
        return outcome

    def _fail(self, error: BaseException) -> None:
        if self.error is None:
            self.error, self._outcome.problem = error, explain(error, self.monitor)

    def _run_stage(self, program: Program, stage: Stage) -> None:
        first, *later = runners = self._runners(program, stage)
        last, outcome = runners[-1], self._outcome
        self._attempt.task_name = f"{stage.steps[-1].kind[0]}-{last.context.partition:05}"
        budget = self._attempt.memory_budget
        if isinstance(stage.source, int):
            budget //= 2 if stage.sink == "shuffle" else 1
            groups = self._read_shuffle(program.jobs[stage.source].group_prefix, budget)
            pieces = first.reduce(groups)
        else:
            pieces = self._map_splits(stage.source, first)
        self._closing.enter_context(using_context(last.context))
        for earlier, runner in zip(runners, later, strict=False):
            pairs = within(earlier.context, pairs_of(self._closing.enter_context(closing(pieces))))
            pieces = _map_pairs(pairs, runner)
        self._closing.enter_context(closing(pieces))
        self._drain(pieces, program, stage, budget)

        if isinstance(stage.source, int):
            outcome.heaviest_keys = [(reprlib.repr(key), count) for count, key in groups.heaviest()]
        for name, count in self._attempt.counters.items():
            (last if name.endswith("WRITTEN") else first).context._counters[name] += count
        outcome.counters = [runner.context._counters for runner in runners]
        outcome.bad_records = [runner.context._bad_records for runner in runners]
        outcome.phases = dict(self.monitor.phases)
        rest = time.monotonic() - outcome.start - sum(outcome.phases.values())
        outcome.phases[stage.steps[0].kind] = max(rest, 0)

    def _runners(self, program: Program, stage: Stage) -> list[StepRunner]:
        workspace, runners = self._workspace, []
        for step, number in zip(stage.steps, self._assignment.numbers, strict=True):
            job = program.jobs[step.job]
            context = TaskContext(
                partition=number,
                attempt=self._assignment.attempt,
                _files=workspace.side_files(step.job) if job.files else {},
                _cache=workspace.user_cache,
                _max_bad_records=job.max_bad_records,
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
                batches = (
                    input_format._create_batch_reader(split, context) if wants_batches else None
                )
                if batches is not None:
                    yield batches
                    continue
                with open_reader(input_format, split, context) as self.monitor.reader:
                    yield _batches_of(self.monitor.reader) if wants_batches else self.monitor.reader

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
        elif output:
            context = self.monitor.contexts[-1]
            self._outcome.result = output._write_attempt(pairs_of(pieces), context)
        else:
            self._outcome.result = self._encode_records(pairs_of(pieces))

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
        outcome.map_output = MapOutput(str(path), writer.runs)
        outcome.checksum = writer.checksum.intdigest()
        outcome.partition_sizes = writer.runs[0::RUN_FIELDS], writer.runs[3::RUN_FIELDS]

    def _encode_records(self, pairs: Iterable[Pair]) -> list[bytes]:
        records, room = [], self._attempt.settings.max_result_size
        for pair in pairs:
            records.append(encode_value(pair, self._workspace.code))
            if (room := room - len(records[-1])) < 0:
                raise result_too_large(self._attempt.settings.max_result_size)
        return records


def _map_pairs(pairs: Iterator[Pair], runner: StepRunner) -> Pieces:
    if takes_batches(runner.function):
        return runner.map_batches(_batches_of(pairs))
    return runner.map(pairs)


def _batches_of(pairs: Any) -> Iterator[Any]:
    from mr_dask.tasks.batches import batches_of  # Only batch mappers pay for importing Arrow.

    return batches_of(pairs)
