"""Turns a job, and the jobs that feed it, into a program of stages.

A stage ends at a shuffle or at the output. So a reducer and the next job's mapper share a task,
as do a map-only job and the job after it, and the pairs between them are never stored.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from mr_dask.aggregators.sides import combiner_and_reducer
from mr_dask.description import JobDescription, in_order, inputs_of, is_join
from mr_dask.protocol.checkpoint import Checkpoint, as_checkpoint
from mr_dask.protocol.input import InputFormat
from mr_dask.protocol.partitioners import TotalOrderPartitioner
from mr_dask.storage.location import PathLike
from mr_dask.tasks.program import JobParts, Program, Stage, Step
from mr_dask.tasks.sinks import OutputSink, RecordsSink, SampleSink, ShuffleSink, Sink
from mr_dask.tasks.sources import ShuffleSource, Source, SplitSource


@dataclass(frozen=True)
class _Flow:
    """A stage that has yet to meet its sink: its last step, and the flow that this draws from.

    It is not `counted` where it only repeats what another flow does, and then writes none of the
    `outputs` that it meets on its way.
    """

    before: _Flow | Source
    step: Step | None = None
    counted: bool = True
    outputs: tuple[OutputSink, ...] = ()

    def uncounted(self) -> _Flow:
        return _Flow(self, counted=False)

    def into(self, sink: Sink) -> Stage:
        steps, sinks, counted = [], [sink], True
        flow: _Flow | Source = self
        while isinstance(flow, _Flow):
            counted = counted and flow.counted
            steps += [replace(flow.step, counted=counted)] if flow.step else []
            sinks += reversed(flow.outputs) if counted else []
            flow = flow.before
        return Stage(flow, tuple(reversed(steps)), tuple(reversed(sinks)))


def compile_job(last: JobDescription, checkpoint: Checkpoint | PathLike | None = None) -> Program:
    jobs: list[JobParts] = []
    stages: list[Stage] = []
    outputs: dict[int, list[_Flow]] = {}

    def flows_from(source: Any) -> list[_Flow]:
        if isinstance(source, InputFormat):
            return [_Flow(SplitSource(source))]
        # A job that feeds several others shuffles once. Its reducer runs for each, and counts once.
        flows = outputs[id(source)]
        outputs[id(source)] = [flow.uncounted() for flow in flows]
        return flows

    for number, job in enumerate(in_order(last)):
        jobs.append(_parts_of(job))
        feeds = [(flow, mapper) for source, mapper in inputs_of(job) for flow in flows_from(source)]
        sides = tuple(OutputSink(number, each, name) for name, each in job.side_outputs.items())
        flows = [
            _Flow(flow, Step(number, "map", mapper, branch), outputs=sides)
            for branch, (flow, mapper) in enumerate(feeds)
        ]
        if job.num_reducers != 0:
            if isinstance(job.partitioner, TotalOrderPartitioner):
                stages += [flow.uncounted().into(SampleSink(number)) for flow in flows]
            prefix = job.group_prefix or 0
            combiner, reducer = combiner_and_reducer(job.combiner, job.reducer)
            shuffle = ShuffleSink(number, combiner, job.partitioner, prefix)
            for branch, flow in enumerate(flows):
                stages.append(flow.into(replace(shuffle, tag=branch if is_join(job) else None)))
            reduce = Step(number, "reduce", reducer)
            flows = [_Flow(ShuffleSource(number, prefix), reduce, outputs=sides)]
        if job.output is not None and job is not last:
            flows = [_Flow(flow, outputs=(OutputSink(number, job.output),)) for flow in flows]
        outputs[id(job)] = flows
    sink = RecordsSink(number) if last.output is None else OutputSink(number, last.output)
    stages += [flow.into(sink) for flow in flows_from(last)]
    return Program(tuple(jobs), tuple(stages), as_checkpoint(checkpoint))


def _parts_of(job: JobDescription) -> JobParts:
    return JobParts(
        name=job.name or _default_name(job),
        output=job.output,
        num_reducers=job.num_reducers,
        files=tuple(map(str, job.files)),
        max_attempts=job.max_attempts,
        speculative=job.speculative,
        max_bad_records=job.max_bad_records,
        divide=job.divide,
        side_outputs=job.side_outputs,
        resources=job.resources,
        mapper_threads=job.mapper_threads,
    )


def _default_name(job: JobDescription) -> str:
    function = job.reducer if job.mapper is None else job.mapper
    name: str = getattr(function, "__name__", type(function).__name__)
    return "job" if function is None or not name.isidentifier() else name
