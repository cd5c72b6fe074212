"""Where a stage's tasks get their input: from a format's splits, or from a shuffle."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from mr_dask.kernel.groups import Groups
from mr_dask.kernel.merge import Merger
from mr_dask.protocol.input import InputFormat
from mr_dask.protocol.reading import closing_if_generator, open_reader
from mr_dask.protocol.split import InputSplit
from mr_dask.tasks.division.divider import Runs
from mr_dask.tasks.division.of_groups import GroupDivider
from mr_dask.tasks.division.of_splits import SplitDivider
from mr_dask.tasks.shuffle.reader import ShuffleReader
from mr_dask.tasks.steps import Chunks, StepRunner, batches_of, takes_batches
from mr_dask.tasks.work import Work


class Source(ABC):
    @abstractmethod
    def read(self, step: StepRunner, work: Work) -> Chunks:
        """The pairs that the stage's first step gives for the task's input."""


@dataclass(frozen=True)
class SplitSource(Source):
    format: InputFormat[Any, Any]

    def read(self, step: StepRunner, work: Work) -> Chunks:
        splits, in_batches = work.assignment.task.input.splits, takes_batches(step.function)
        # A mapper's setup comes before the first reader, and may ask for the split.
        _stand_at(step, next(iter(splits), None))
        if work.may_divide:
            divider = SplitDivider(work, self.format, splits[0], step.context, in_batches)
            runs = divider.runs(partial(self._open, step))
            if divider.bounds.unit == "offset":
                work.monitor.first_offset = divider.bounds.start or 0
        else:
            runs = self._in_turn(splits, step)
        records = itertools.chain.from_iterable(work.closing.enter_context(closing(runs)))
        return step.map_batches(records) if in_batches else step.map(records)

    def _in_turn(self, splits: Sequence[InputSplit], step: StepRunner) -> Runs:
        for split in splits:
            _stand_at(step, split)
            with self._open(step, split) as records:
                yield records

    @contextmanager
    def _open(self, step: StepRunner, split: InputSplit) -> Iterator[Iterable[Any]]:
        """The split's records, or its batches."""
        wants_batches = takes_batches(step.function)
        batches = self.format.create_batch_reader(split, step.context) if wants_batches else None
        if batches is not None:
            with closing_if_generator(batches):
                yield step.sized(batches)
            return
        with open_reader(self.format, split, step.context) as reader:
            step.monitor.reader = reader
            yield step.sized(batches_of(reader, step.monitor.attempt)) if wants_batches else reader


def _stand_at(step: StepRunner, split: Any) -> None:
    step.context.split, step.context.path = split, getattr(split, "path", None)


@dataclass(frozen=True)
class ShuffleSource(Source):
    job: int
    group_prefix: int

    def read(self, step: StepRunner, work: Work) -> Chunks:
        task = work.assignment.task
        keys = replace(task.input, start=task.bounds.start, stop=task.bounds.stop)
        reader = ShuffleReader(work.workspace, work.monitor, work.budget, work.closing)
        runs = reader.runs_to_merge(work.assignment.shared, keys)
        if keys == task.input:
            work.outcome.partition_bytes = reader.bytes_gathered
        groups = Groups(Merger(runs), self.group_prefix, step.code, work.monitor.pulse)
        groups.skip_to(keys.start or b"")
        divider = GroupDivider(work, groups, runs, self.group_prefix) if work.may_divide else None

        def reduce() -> Chunks:
            yield from step.reduce(groups, divider.pass_on if divider else iter)
            work.outcome.heaviest_keys = [(key, count) for count, key in groups.heaviest()]

        return reduce()
