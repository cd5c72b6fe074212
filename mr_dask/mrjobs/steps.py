"""An MRJob's mappers and reducers as steps. A pair's value is a whole line, as mrjob wrote it."""

import json
import os
import sys
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from importlib.metadata import distributions
from itertools import chain, repeat
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

import pyarrow as pa
import pyarrow.compute as pc

from mr_dask.core.context import TaskContext, attempt_of, task_context
from mr_dask.core.functions import Columns, Pair, PipeMapper, PipeReducer
from mr_dask.core.sizes import KIB, MIB
from mr_dask.kernel.pipes import join_pairs
from mr_dask.protocol.reading import ChainedReader
from mr_dask.streaming.command import Command
from mr_dask.streaming.programs import programs_of
from mr_dask.streaming.steps import join_fields

_TASK = Path(__file__).with_name("task.py")
_LONGEST_PULSE_SECONDS = 150
_BLOCK_BYTES = 256 * KIB


@dataclass(frozen=True)
class Substep(Command):
    """A mapper with its combiner, or a reducer. Its `words` are known only on the worker."""

    order: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"The {self.role} of step {self.order['number'] + 1} of {self.order['class']}"

    def start(self, blocks: Iterator[bytes], *paths: str) -> Generator[bytes, None, None]:
        attempt = attempt_of(task_context())
        pulse = min(attempt.settings.task_timeout / 4, _LONGEST_PULSE_SECONDS)
        order = {**self.order, "role": self.role, "budget": attempt.memory_budget, "pulse": pulse}
        words = [sys.executable, "-P", str(_TASK), json.dumps(order), *paths]
        return replace(self, words=words).run(blocks)

    def programs(self) -> Any:
        """The script and its modules are among the job's files. This is the rest."""
        words = [sys.executable, *self.order["arguments"]]
        for role in ("mapper", "combiner") if self.role == "mapper" else ("reducer",):
            substep = self.order["step"].get(role, {})
            words += [*substep.get("words", ()), substep.get("pre_filter", "")]
        packages = sorted(f"{each.name} {each.version}" for each in distributions())
        return programs_of(replace(self, words=words)), packages

    def _environment(self, temporary: Path, context: TaskContext) -> dict[str, str]:
        environment = super()._environment(temporary, context)
        # mrjob's own runners spell a local file so, and add to a search path.
        for name in ("mapreduce_map_input_file", "map_input_file"):
            if environment.get(name, "").startswith("file:/"):
                environment[name] = "file://" + environment[name].removeprefix("file:")
        for name, value in self.variables.items():
            if name.endswith("PATH") and os.environ.get(name):
                environment[name] = value + os.pathsep + os.environ[name]
        return environment

    def _end_of_lines(self, data: bytes) -> int:
        return data.rfind(b"\n") + 1


@dataclass(frozen=True)
class LineMapper(PipeMapper):
    """With no `substep`, it only finds each line's key for the shuffle."""

    substep: Substep | None
    shuffles: bool
    sorts_values: bool
    is_raw: bool

    def pipe(self, batches: Iterator[pa.RecordBatch]) -> Generator[Columns, None, None]:
        if self.substep is None:
            yield from (self._columns(batch["value"]) for batch in batches)
        elif self.is_raw:
            for _ in batches:
                with _local_copy(task_context()) as paths:
                    yield from self._output(self.substep.start(iter(()), *paths))
        else:
            blocks = (join_fields([batch["value"], b"\n"]) for batch in batches)
            yield from self._output(self.substep.start(blocks))

    def _programs(self) -> Any:
        return self.substep and self.substep.programs()

    def _output(self, blocks: Generator[bytes, None, None]) -> Iterator[Columns]:
        with closing(blocks):
            for block in blocks:
                text = pa.array([block.removesuffix(b"\n")], pa.large_binary())
                yield self._columns(pc.split_pattern(text, "\n").values)

    def _columns(self, lines: pa.Array) -> Columns:
        if not self.shuffles:
            return pa.nulls(len(lines)), lines
        keys = pc.list_element(pc.split_pattern(lines, "\t", max_splits=1), 0)
        return ((keys, lines), None) if self.sorts_values else (keys, lines)


@dataclass(frozen=True)
class LineReducer(PipeReducer):
    """As under mrjob, one with no input does not run, unless it `is_alone`."""

    substep: Substep
    sorts_values: bool
    is_alone: bool

    def pipe(self, pairs: Iterator[Pair]) -> Generator[Pair, None, None]:
        return cast(Generator[Pair, None, None], ChainedReader(self._runs(pairs)))

    def _programs(self) -> Any:
        return self.substep.programs()

    def _runs(self, pairs: Iterator[Pair]) -> Generator[Iterable[Pair], None, None]:
        lines = map(itemgetter(1), map(itemgetter(0), pairs) if self.sorts_values else pairs)
        blocks = join_pairs(zip(repeat(b""), lines), b"", _BLOCK_BYTES)
        if (first := next(blocks, b"")) or self.is_alone:
            with closing(self.substep.start(chain([first], blocks))) as output:
                for block in output:
                    yield zip(repeat(None), block.removesuffix(b"\n").split(b"\n"))


@contextmanager
def _local_copy(context: TaskContext) -> Iterator[tuple[str, str]]:
    """A `mapper_raw`'s two arguments. As on Hadoop, the file is its own, to change or remove."""
    split, attempt = context.split, attempt_of(context)
    with TemporaryDirectory(prefix="mr-dask-", dir=attempt.scratch) as folder:
        path = os.path.join(folder, os.path.basename(split.path) or "input")
        with split.open() as source, open(path, "wb") as copy:
            while copy.write(source.read(MIB)):
                attempt.stop_if_cancelled()
                attempt.signs_of_life += 1
        yield path, split.path
