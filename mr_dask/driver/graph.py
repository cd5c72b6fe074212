"""A program and its inputs' splits, laid out as tasks; and the assignment for each attempt."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mr_dask.core.resources import enough_for_each
from mr_dask.core.sizes import MIB
from mr_dask.driver.hosts import HostNames
from mr_dask.driver.locations import LocationTable
from mr_dask.driver.tracker.state import AttemptState, StageState, TaskState
from mr_dask.protocol.planning.plan import stored_bytes
from mr_dask.protocol.split import InputSplit
from mr_dask.tasks.division.rules import why_whole
from mr_dask.tasks.messages import Assignment, Outcome, Routing, routing_of
from mr_dask.tasks.program import Program, Stage
from mr_dask.tasks.sampling import SampleSize, choose_boundaries, plan_probes, sample_size
from mr_dask.tasks.sinks import OutputSink, RecordsSink, SampleSink, ShuffleSink
from mr_dask.tasks.sources import ShuffleSource, SplitSource
from mr_dask.tasks.spec import KeyRange, SplitRange

_BYTES_PER_REDUCER = 64 * MIB
_MAX_DEFAULT_REDUCERS = 1024
# So many partitions' sizes reach the driver for each map and reducer, where all would be M x R.
_SIZES_PER_TASK = 16


def default_num_reducers(input_bytes: int) -> int:
    return max(1, min(_MAX_DEFAULT_REDUCERS, math.ceil(input_bytes / _BYTES_PER_REDUCER)))


class TaskGraph:
    """The only code that tells one kind of source or sink from another on the driver's side.

    `splits` are those of each input format, by its id.
    """

    def __init__(
        self,
        program: Program,
        splits: Mapping[int, Sequence[InputSplit]],
        publish: Callable[[str, Any], None],
    ) -> None:
        self.program = program
        self.hosts = HostNames()
        self.stages: list[StageState] = []
        self._splits = splits
        self._publish = publish
        # The jobs whose routing has been.
        self._published: set[int] = set()
        self._partitions = self._count_partitions()
        # The stages that write each job's shuffle, and its sample.
        self._mapping: defaultdict[int, list[StageState]] = defaultdict(list)
        self._sampling: defaultdict[int, list[StageState]] = defaultdict(list)
        self._routings: dict[int, Routing] = {}
        self._locations: dict[int, LocationTable] = {}
        self._probe_weights: dict[TaskState, float] = {}
        for stage in program.stages:
            self._add_stage(stage)
        self._first_numbers = self._number_branches()
        self._parts = [len(state.tasks) for state in self.stages]

    def numbers(self, task: TaskState) -> list[int]:
        """The task's number among the maps or reducers of each step's job."""
        steps = self.program.stages[task.stage.number].steps
        return [self._first_numbers[s.job, s.kind, s.branch] + task.spec.part for s in steps]

    def assign(self, attempt: AttemptState) -> Assignment:
        """Also publishes whatever the attempt will ask for."""
        task, state = attempt.task, attempt.task.stage
        job, keys = self.program.stages[state.number].sink.job, SampleSize()
        if state.shuffles and job not in self._published:
            self._publish(routing_of(job), self.routing(job))
            self._published.add(job)
        elif state.kind == "sample":
            keys = self.sample_size(job)
        return Assignment(
            serial=attempt.serial,
            attempt=attempt.number,
            task=task.spec,
            stage=state.number,
            numbers=self.numbers(task),
            shared=self.locations(state),
            shuffle_id=state.shuffle_id,
            stands_for=self._stands_for(task, self._partitions[job]),
            is_divided=task.division is not None,
            pieces_wanted=attempt.request.pieces if attempt.request else 0,
            alone=task.alone,
            sample_size=keys,
        )

    def locations(self, state: StageState) -> str:
        """The name under which its reducers find their input as it lies now. Maps have none."""
        if not isinstance(source := self.program.stages[state.number].source, ShuffleSource):
            return ""
        if (job := source.job) not in self._locations:
            self._locations[job] = LocationTable(job, self._mapping[job], self._publish)
        return self._locations[job].latest()

    def writers_of(self, job: int) -> Sequence[StageState]:
        """The stages that write this job's shuffle."""
        return self._mapping[job]

    def is_sampled(self, job: int) -> bool:
        return any(stage.tasks for stage in self._sampling[job])

    def sample_size(self, job: int) -> SampleSize:
        tasks = sum(len(each.tasks) for each in self._sampling[job])
        return sample_size(self._partitions[job], tasks)

    def routing(self, job: int) -> Routing:
        """Once any sample has been taken. It then stays as it is."""
        if job not in self._routings:
            self._routings[job] = self._routing(job)
        return self._routings[job]

    def results_for(self, job: int, side_output: str | None = None) -> list[Any]:
        """What one of this job's outputs, or the client, has been given by each task, in order."""
        return [
            _outcome_of(task).results[place]
            for stage, state in zip(self.program.stages, self.stages, strict=True)
            for place, sink in enumerate(stage.sinks)
            if sink.job == job and isinstance(sink, OutputSink | RecordsSink)
            if getattr(sink, "side_output", None) == side_output
            for task in state.by_rank()
        ]

    def _stands_for(self, task: TaskState, reducers: int) -> int:
        maps, part = self._parts[task.stage.number], task.spec.part
        step = math.ceil(maps * reducers / (_SIZES_PER_TASK * (maps + reducers)))
        return 0 if part % step else min(step, maps - part)

    def _number_branches(self) -> dict[tuple[int, str, int], int]:
        """The number of each branch's first task: the same in all the stages that repeat it."""
        sizes = {
            (step.job, step.kind, step.branch): len(state.tasks)
            for stage, state in zip(self.program.stages, self.stages, strict=True)
            for step in stage.steps
            if step.counted
        }
        firsts: dict[tuple[int, str, int], int] = {}
        numbered: Counter[tuple[int, str]] = Counter()
        for (job, kind, branch), size in sorted(sizes.items()):
            firsts[job, kind, branch] = numbered[job, kind]
            numbered[job, kind] += size
        return firsts

    def _count_partitions(self) -> list[int]:
        """A job later in a chain goes by the size of the inputs at the chain's head."""
        heads: defaultdict[int, set[int]] = defaultdict(set)
        for stage in self.program.stages:
            if isinstance(stage.source, SplitSource):
                heads[stage.sink.job].add(id(stage.source.format))
            elif isinstance(stage.source, ShuffleSource):
                heads[stage.sink.job] |= heads[stage.source.job]
        sizes = {head: stored_bytes(splits) for head, splits in self._splits.items()}
        return [
            job.num_reducers or default_num_reducers(sum(sizes[head] for head in heads[number]))
            for number, job in enumerate(self.program.jobs)
        ]

    def _add_stage(self, stage: Stage) -> None:
        source, job, is_sample = stage.source, stage.sink.job, isinstance(stage.sink, SampleSink)
        jobs = [self.program.jobs[step.job] for step in stage.steps]
        needs = self._mapping[source.job] if isinstance(source, ShuffleSource) else []
        state = StageState(
            len(self.stages),
            "sample" if is_sample else stage.steps[0].kind,
            needs=needs + ([] if is_sample else self._sampling[job]),
            shuffles=isinstance(stage.sink, ShuffleSink),
            # A task does the work of each of these jobs, so the most careful one decides.
            max_attempts=min(each.max_attempts for each in jobs),
            speculative=all(each.speculative for each in jobs),
            joins_pieces=any(isinstance(s, OutputSink) and s.joins_pieces for s in stage.sinks),
            why_whole=why_whole(self.program, stage),
            # A reducer's fingerprint is of its whole input, and stored output is soon restored.
            starts_early=not self.program.checkpoint,
            resources=enough_for_each(each.resources for each in jobs),
        )
        self.stages.append(state)
        if is_sample or state.shuffles:
            (self._sampling if is_sample else self._mapping)[job].append(state)
        if is_sample and self._partitions[job] == 1:
            return
        if isinstance(source, ShuffleSource):
            for partition in range(self._partitions[source.job]):
                state.add_part(KeyRange(partition))
        elif isinstance(source, SplitSource):
            splits = self._splits[id(source.format)]
            for probe in (
                plan_probes(source.format, splits, self._partitions[job]) if is_sample else ()
            ):
                state.add_part(SplitRange(probe.splits), sum(each.length for each in probe.splits))
                self._probe_weights[state.tasks[-1]] = probe.weight
            for split in () if is_sample else splits:
                state.add_part(SplitRange((split,)), split.length, self.hosts.near(split))

    def _routing(self, job: int) -> Routing:
        samples = [
            (task.winner.outcome.results[-1], self._probe_weights.get(task, 1))
            for stage in self._sampling[job]
            for task in stage.tasks
            if task.winner and task.winner.outcome
        ]
        return Routing(self._partitions[job], choose_boundaries(samples, self._partitions[job]))


def _outcome_of(task: TaskState) -> Outcome:
    outcome = task.winner and task.winner.outcome
    assert outcome, "an output would lack this task's part"
    return outcome
