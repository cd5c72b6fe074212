"""A program and its inputs' splits, laid out as tasks; and the assignment for each attempt."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mr_dask.core.sizes import MIB
from mr_dask.driver.hosts import HostNames
from mr_dask.driver.tracker.state import AttemptState, StageState, TaskState
from mr_dask.protocol.planning.plan import describe_split, stored_bytes
from mr_dask.protocol.split import InputSplit
from mr_dask.tasks.messages import Assignment, Holding, Routing, routing_of
from mr_dask.tasks.program import Program, Stage
from mr_dask.tasks.sampling import Probe, SampleSize, choose_boundaries, plan_probes, sample_size

_BYTES_PER_REDUCER = 64 * MIB
_MAX_DEFAULT_REDUCERS = 1024


def default_num_reducers(input_bytes: int) -> int:
    return max(1, min(_MAX_DEFAULT_REDUCERS, math.ceil(input_bytes / _BYTES_PER_REDUCER)))


class TaskGraph:
    """`splits` are those of each input format, by its id."""

    def __init__(
        self,
        program: Program,
        splits: Mapping[int, Sequence[InputSplit]],
        hosts: HostNames,
        publish: Callable[[str, Any], None],
    ) -> None:
        self.program = program
        self.hosts = hosts
        self.stages: list[StageState] = []
        self._splits = splits
        self._publish = publish
        self._published: set[str] = set()
        self._partitions = self._count_partitions()
        self._probes: dict[int, list[Probe]] = {}
        for number, stage in enumerate(program.stages):
            self.stages.append(self._lay_out(number, stage))
        self._first_numbers = self._number_branches()

    def numbers(self, task: TaskState) -> list[int]:
        """The task's number among the maps or reducers of each step's job."""
        steps = self.program.stages[task.stage.number].steps
        return [self._first_numbers[s.job, s.kind, s.branch] + task.index for s in steps]

    def splits_of(self, task: TaskState) -> Sequence[InputSplit]:
        source = self.program.stages[task.stage.number].source
        if isinstance(source, int):
            return ()
        if probes := self._probes.get(task.stage.number):
            return probes[task.index].splits
        return (self._splits[id(source)][task.index],)

    def describe(self, task: TaskState) -> str:
        if not (splits := self.splits_of(task)):
            return f"partition {task.index:,}"
        more = f" and {len(splits) - 1} more samples" if len(splits) > 1 else ""
        return describe_split(splits[0]) + more

    def assign(self, attempt: AttemptState) -> Assignment:
        """Also publishes whatever the attempt will ask for."""
        task, state = attempt.task, attempt.task.stage
        stage, holdings, keys = self.program.stages[state.number], "", SampleSize()
        if isinstance(source := stage.source, int):
            feeding = self._feeding(source, "shuffle")
            holdings = f"holdings-{source}-{sum(each.wins for each in feeding)}"
            self._publish_once(holdings, lambda: _holdings(feeding))
        if stage.sink == "shuffle":
            self._publish_once(routing_of(stage.job), lambda: self._routing(stage.job))
        elif stage.sink == "sample":
            tasks = sum(len(each.tasks) for each in self._feeding(stage.job, "sample"))
            keys = sample_size(self._partitions[stage.job], tasks)
        return Assignment(
            serial=attempt.serial,
            attempt=attempt.number,
            stage=state.number,
            numbers=self.numbers(task),
            source=self.splits_of(task),
            shared=holdings,
            bin=state.bin,
            sample_size=keys,
        )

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
            source = stage.source
            heads[stage.job] |= heads[source] if isinstance(source, int) else {id(source)}
        sizes = {head: stored_bytes(splits) for head, splits in self._splits.items()}
        return [
            job.num_reducers or default_num_reducers(sum(sizes[head] for head in heads[number]))
            for number, job in enumerate(self.program.jobs)
        ]

    def _lay_out(self, number: int, stage: Stage) -> StageState:
        source, is_sample = stage.source, stage.sink == "sample"
        jobs = [self.program.jobs[step.job] for step in stage.steps]
        needs = self._feeding(source, "shuffle") if isinstance(source, int) else []
        state = StageState(
            number,
            "sample" if is_sample else stage.steps[0].kind,
            needs=needs if is_sample else needs + self._feeding(stage.job, "sample"),
            shuffles=stage.sink == "shuffle",
            # A task does the work of each of these jobs, so the most careful one decides.
            max_attempts=min(each.max_attempts for each in jobs),
            speculative=all(each.speculative for each in jobs),
        )
        if is_sample and self._partitions[stage.job] == 1:
            return state
        if isinstance(source, int):
            for _ in range(self._partitions[source]):
                state.add_task()
        elif is_sample:
            probes = plan_probes(source, self._splits[id(source)], self._partitions[stage.job])
            self._probes[number] = probes
            for probe in probes:
                state.add_task(sum(split.length for split in probe.splits))
        else:
            for split in self._splits[id(source)]:
                state.add_task(split.length, self.hosts.near(split))
        return state

    def _feeding(self, job: int, sink: str) -> list[StageState]:
        return [self.stages[number] for number in self.program.feeding(job, sink)]

    def _routing(self, job: int) -> Routing:
        samples = [
            (task.winner.outcome.result, probes[task.index].weight if probes else 1)
            for stage in self._feeding(job, "sample")
            for probes in [self._probes.get(stage.number)]
            for task in stage.tasks
            if task.winner and task.winner.outcome
        ]
        return Routing(self._partitions[job], choose_boundaries(samples, self._partitions[job]))

    def _publish_once(self, name: str, make: Callable[[], Any]) -> None:
        if name not in self._published:
            self._publish(name, make())
            self._published.add(name)


def _holdings(stages: Sequence[StageState]) -> list[Holding]:
    ranks: defaultdict[tuple[str, str], dict[int, int]] = defaultdict(dict)
    for rank, task in enumerate(task for stage in stages for task in stage.tasks):
        if winner := task.winner:
            ranks[winner.worker.name, task.stage.bin][winner.serial] = rank
    return [Holding(worker, bin_name, held) for (worker, bin_name), held in ranks.items()]
