"""A chain run in this process on its inputs' first records, with a sample taken at every step."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any

from mr_dask.cluster.client.deployment import Deployment
from mr_dask.compile import compile_job
from mr_dask.core.context import (
    StepState,
    TaskContext,
    attempt_of,
    partition_of,
    using_context,
)
from mr_dask.core.functions import Pair
from mr_dask.core.history import StepSample
from mr_dask.core.showing import brief
from mr_dask.description import JobDescription, in_order, rewrite_chain
from mr_dask.formats.combine_file_input import CombineFileInputFormat
from mr_dask.kernel.calls import Calls, Pulse
from mr_dask.protocol.file_input import FileInputFormat
from mr_dask.protocol.input import InputFormat
from mr_dask.protocol.output import OutputFormat, RecordWriter
from mr_dask.protocol.planning.context import PlanContext
from mr_dask.protocol.planning.plan import make_plan
from mr_dask.protocol.planning.splitting import parse_count
from mr_dask.protocol.reading import closing_if_generator, open_reader
from mr_dask.protocol.split import InputSplit
from mr_dask.result import Preview
from mr_dask.running import run_to_end
from mr_dask.tasks.program import Program, Step
from mr_dask.tasks.shipping.run_spec import packed_run_spec
from mr_dask.tasks.sources import SplitSource
from mr_dask.tasks.steps import Chunks
from mr_dask.views.wording import line_start

if TYPE_CHECKING:
    import pyarrow

_PAIRS_SHOWN = 5
_MAX_REPR = 300


def preview(job: JobDescription, records: int) -> Preview:
    limit = parse_count(records, "records")
    packed_run_spec(compile_job(job))
    harmless = rewrite_chain(job, _without_outputs, lambda given: _FirstRecords(given, limit))
    program, samplers = _with_samplers(compile_job(harmless), in_order(harmless))
    result = run_to_end(program, Deployment("synchronous"))
    samples = [sampler.sample(title) for title, sampler in samplers]
    return Preview(**vars(result), _samples=samples, _limit=limit)


def _without_outputs(job: JobDescription) -> JobDescription:
    sides = {name: _SampledOutput() for name in job.side_outputs}
    return replace(job, output=None, side_outputs=sides, resources={})


def _with_samplers(
    program: Program, jobs: Sequence[JobDescription]
) -> tuple[Program, list[tuple[str, _Sampler]]]:
    """Also gives the samplers under their titles, in the order in which pairs reach them."""
    samplers: list[tuple[tuple[Any, ...], str, _Sampler]] = []
    several = {step.job for stage in program.stages for step in stage.steps if step.branch}

    def add(number: int, order: tuple[Any, ...], title: str, sampler: _Sampler) -> None:
        owner = f"{program.jobs[number].name}: " if len(jobs) > 1 else ""
        samplers.append(((number, *order), owner + title, sampler))

    def tapped(step: Step) -> Step:
        if not step.counted or (step.function is None and step.kind == "map"):
            return step
        title = "mapper" if step.kind == "map" else "reducer" if step.function else "shuffle"
        if step.kind == "map" and step.job in several:
            title += f" {getattr(step.function, '__name__', type(step.function).__name__)}"
        add(step.job, (step.kind == "reduce", step.branch, 1), title, sampler := _Sampler())
        return replace(step, tap=sampler.tap)

    stages, unread = [], set(map(id, program.formats))
    for stage in program.stages:
        if isinstance(source := stage.source, SplitSource) and id(source.format) in unread:
            assert isinstance(source.format, _FirstRecords)
            unread.remove(id(source.format))
            first, name = stage.steps[0], type(source.format.format).__name__
            add(first.job, (False, first.branch, 0), name, source.format.sampler)
        stages.append(replace(stage, steps=tuple(map(tapped, stage.steps))))
    for number, job in enumerate(jobs):
        for name, output in job.side_outputs.items():
            assert isinstance(output, _SampledOutput)
            add(number, (2,), f"side output {name!r}", output.sampler)
    # By default there is a reducer for every so many bytes of the files, however few are read.
    parts = (
        replace(job, num_reducers=1) if job.num_reducers is None else job for job in program.jobs
    )
    program = replace(program, jobs=tuple(parts), stages=tuple(stages))
    return program, [entry[1:] for entry in sorted(samplers, key=lambda entry: entry[0])]


class _TaskSample(RecordWriter[Any, Any]):
    def __init__(self) -> None:
        self.count = 0
        self.first: list[tuple[str, str]] = []

    def write(self, key: Any, value: Any) -> None:
        self.count += 1
        if len(self.first) < _PAIRS_SHOWN:
            # As text, since a later step may change them.
            self.first.append((_shown(key), _shown(value)))

    def write_many(self, pairs: Iterable[Pair], count: int) -> None:
        total = self.count + count
        if len(self.first) < _PAIRS_SHOWN:
            self._write_all(islice(pairs, _PAIRS_SHOWN))
        self.count = total

    def passing(self, pairs: Iterable[Pair]) -> Iterator[Pair]:
        for pair in pairs:
            # What is no pair goes on, to be refused as in any run.
            if isinstance(pair, tuple | list) and len(pair) == 2:
                self.write(*pair)
            yield pair


def _shown(item: Any) -> str:
    try:
        return line_start(repr(item), _MAX_REPR)
    except Exception:
        return brief(item)


class _Sampler:
    """Tasks start largest first, and may be tried again. So it keeps a sample for each."""

    def __init__(self) -> None:
        self._of_tasks: dict[Any, _TaskSample] = {}

    def begin(self, task: Any) -> _TaskSample:
        self._of_tasks[task] = sample = _TaskSample()
        return sample

    def tap(self, chunks: Chunks, context: TaskContext) -> Chunks:
        sample = self.begin(partition_of(context))
        with closing(chunks):
            for chunk in chunks:
                if isinstance(chunk, Calls):
                    yield Calls(sample.passing(chunk), None, "mapper", Pulse())
                else:
                    sample.write_many(chunk, chunk.length)
                    yield chunk

    def sample(self, title: str) -> StepSample:
        samples = [self._of_tasks[task] for task in sorted(self._of_tasks)]
        first = [pair for sample in samples for pair in sample.first]
        return StepSample(title, sum(sample.count for sample in samples), first[:_PAIRS_SHOWN])


class _SampledOutput(OutputFormat[Any, Any]):
    def __init__(self) -> None:
        self.sampler = _Sampler()

    def create_record_writer(self, context: TaskContext) -> _TaskSample:
        return self.sampler.begin(attempt_of(context).task_name)


class _FirstRecords(InputFormat[Any, Any]):
    """It gives another format's own splits, so tasks and errors are as they would be in a run."""

    def __init__(self, format: InputFormat[Any, Any], limit: int) -> None:
        # To cut a file may take a scan of all of it.
        is_files = isinstance(getattr(format, "format", format), FileInputFormat)
        if is_files and isinstance(format, FileInputFormat | CombineFileInputFormat):
            format = format._cut_at()
        self.format, self.sampler, self._limit = format, _Sampler(), limit
        # By the id of each split: its place, and how many of its records are wanted.
        self._wanted: dict[int, tuple[int, int]] = {}

    def get_splits(self, context: PlanContext) -> Sequence[InputSplit]:
        splits, left = make_plan(self.format, context).splits, self._limit
        for place, split in enumerate(splits):
            self._wanted[id(split)] = place, left
            if place + 1 == len(splits) or not (left := left - self._count(split, place, left)):
                return splits[: place + 1]
        return []

    def _count(self, split: InputSplit, place: int, most: int) -> int:
        step = StepState(max_bad_records=sys.maxsize)
        context = TaskContext(split=split, partition=place, _step=step)
        try:
            with using_context(context), open_reader(self.format, split, context) as reader:
                return sum(1 for _ in islice(reader, most))
        except Exception:
            return most  # The split's task will meet the error too, and explain it.

    def create_record_reader(self, split: InputSplit, context: TaskContext) -> Iterator[Pair]:
        place, wanted = self._wanted[id(split)]
        with open_reader(self.format, split, context) as reader:
            yield from self.sampler.begin(place).passing(islice(reader, wanted))

    def create_batch_reader(
        self, split: InputSplit, context: TaskContext
    ) -> Iterator[pyarrow.RecordBatch] | None:
        batches = self.format.create_batch_reader(split, context)
        return None if batches is None else self._first_rows(batches, *self._wanted[id(split)])

    def _first_rows(
        self, batches: Iterable[pyarrow.RecordBatch], place: int, wanted: int
    ) -> Iterator[pyarrow.RecordBatch]:
        sample = self.sampler.begin(place)
        with closing_if_generator(batches):
            for whole in batches:
                batch = whole.slice(0, wanted - sample.count)
                sample.write_many(_rows_to_show(batch, sample.count), len(batch))
                yield batch
                if sample.count == wanted:
                    return


def _rows_to_show(batch: pyarrow.RecordBatch, first_row: int) -> Iterator[Pair]:
    from mr_dask.formats.common.from_arrow import python_rows

    try:
        yield from enumerate(python_rows(batch.slice(0, _PAIRS_SHOWN)), first_row)
    except (ValueError, OverflowError):  # A batch mapper can take what Python has no type for.
        return
