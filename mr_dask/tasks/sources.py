"""Where a stage's tasks get their input: from a format's splits, or from a shuffle."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from mr_dask.kernel.groups import Groups
from mr_dask.protocol.input import InputFormat
from mr_dask.protocol.reading import closing_if_generator, open_reader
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
        # A mapper's setup comes before the first reader, and may ask for the split.
        _stand_at(step, next(iter(work.assignment.task.input.splits), None))
        readers = work.closing.enter_context(closing(self._readers(step, work)))
        records = itertools.chain.from_iterable(readers)
        return step.map_batches(records) if takes_batches(step.function) else step.map(records)

    def _readers(self, step: StepRunner, work: Work) -> Generator[Iterable[Any], None, None]:
        monitor, wants_batches = work.monitor, takes_batches(step.function)
        for split in work.assignment.task.input.splits:
            _stand_at(step, split)
            batches = (
                self.format._create_batch_reader(split, step.context) if wants_batches else None
            )
            if batches is not None:
                with closing_if_generator(batches):
                    yield batches
                continue
            with open_reader(self.format, split, step.context) as reader:
                monitor.reader = reader
                yield batches_of(reader, monitor.attempt) if wants_batches else reader


def _stand_at(step: StepRunner, split: Any) -> None:
    step.context.split, step.context.path = split, getattr(split, "path", None)


@dataclass(frozen=True)
class ShuffleSource(Source):
    job: int
    group_prefix: int

    def read(self, step: StepRunner, work: Work) -> Chunks:
        reader = ShuffleReader(work.workspace, work.monitor, work.budget, work.closing)
        locations = work.workspace.shared(work.assignment.shared)
        merger = reader.merge(locations, work.assignment.task.input)
        groups = Groups(merger, self.group_prefix, step.code, work.monitor.pulse)
        return _reducing(groups, step, work)


def _reducing(groups: Groups, step: StepRunner, work: Work) -> Chunks:
    yield from step.reduce(groups)
    work.outcome.heaviest_keys = [(key, count) for count, key in groups.heaviest()]
