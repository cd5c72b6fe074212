"""Where a job's pairs go: into its shuffle, a sample, its output, or back to the client."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

from mr_dask.core.context import TaskContext
from mr_dask.core.errors import UsageError
from mr_dask.core.functions import AnyReducer, Pair
from mr_dask.core.sizes import KIB, format_size
from mr_dask.kernel.calls import Calls
from mr_dask.kernel.values import encode_values
from mr_dask.protocol.file_output import FileOutputFormat
from mr_dask.protocol.output import OutputFormat
from mr_dask.protocol.partitioners import router_for
from mr_dask.tasks.division.joining import keep_for_first_piece, later_pairs
from mr_dask.tasks.messages import routing_of
from mr_dask.tasks.sampling import take_sample
from mr_dask.tasks.shuffle.map_output import RUN_FIELDS
from mr_dask.tasks.shuffle.writer import ShuffleWriter
from mr_dask.tasks.steps import Chunks, StepRunner, pairs_of
from mr_dask.tasks.work import Work

# More records than this are sent only once the driver has seen that the whole job's will fit.
_BYTES_SENT_UNASKED = 256 * KIB
_BLOCK_BYTES = 128 * KIB


@dataclass(frozen=True)
class Sink(ABC):
    job: int

    @abstractmethod
    def write(self, chunks: Chunks, context: TaskContext, work: Work) -> Any:
        """Take all of an attempt's pairs. Returns what the driver needs to know of them."""


@dataclass(frozen=True)
class ShuffleSink(Sink):
    """With a `tag`, each value becomes `(tag, value)`, which tells a Join's sides apart."""

    combiner: AnyReducer | None
    partitioner: Any
    group_prefix: int
    tag: int | None = None

    def write(self, chunks: Chunks, context: TaskContext, work: Work) -> None:
        routing = work.workspace.shared(routing_of(self.job))
        router = router_for(
            self.partitioner, routing.partitions, self.group_prefix, routing.boundaries
        )
        combiner = StepRunner(self.combiner, context, work.monitor, work.workspace.code)
        with work.output_file(work.assignment.shuffle_id) as file:
            writer = ShuffleWriter(file, router, combiner, work.budget)
            writer.write(chunks if self.tag is None else self._tagged(chunks, work))
        runs, work.outcome.digest = writer.written.runs, writer.digest
        work.outcome.partition_sizes = runs[0::RUN_FIELDS], runs[3::RUN_FIELDS]

    def _tagged(self, chunks: Chunks, work: Work) -> Chunks:
        tag, pulse = self.tag, work.monitor.pulse
        yield Calls(pairs_of(chunks), lambda key, value: ((key, (tag, value)),), "mapper", pulse)


@dataclass(frozen=True)
class SampleSink(Sink):
    """Keeps some keys, from which the driver sets the boundaries of a total order."""

    def write(self, chunks: Chunks, context: TaskContext, work: Work) -> Any:
        return take_sample(pairs_of(chunks), work.assignment.sample_size)


@dataclass(frozen=True)
class OutputSink(Sink):
    format: OutputFormat[Any, Any]
    side_output: str | None = None

    @property
    def joins_pieces(self) -> bool:
        """Whether a divided task's pieces make one part. Otherwise each has its own writer."""
        return isinstance(self.format, FileOutputFormat)

    @property
    def hides_pieces(self) -> bool:
        return self.joins_pieces or self.format._keeps_nothing

    def write(self, chunks: Chunks, context: TaskContext, work: Work) -> Any:
        if self.joins_pieces and not work.assignment.task.is_first_piece:
            keep_for_first_piece(pairs_of(chunks), work)
            return []
        pairs: Iterator[Pair] = chain.from_iterable(
            chain(chunks, later_pairs(work) if self.joins_pieces else ())
        )
        if self.side_output is not None:
            # Most tasks have nothing for it, and would litter it with empty parts.
            if (first := next(pairs, None)) is None:
                return []
            pairs = chain([first], pairs)
        return self.format._write_attempt(pairs, context)


@dataclass(frozen=True)
class RecordsSink(Sink):
    """Encodes each pair as it comes, so it keeps the state that it was yielded in."""

    def write(self, chunks: Chunks, context: TaskContext, work: Work) -> list[bytes]:
        code, limit = work.workspace.code, work.workspace.settings.max_result_size
        pairs, monitor, blocks = pairs_of(chunks), work.monitor, []
        while block := encode_values(pairs, code, limit - monitor.result_bytes, _BLOCK_BYTES):
            blocks.append(block)
            monitor.result_bytes += len(block)
        if block is None:
            raise result_too_large(limit)
        if monitor.result_bytes > _BYTES_SENT_UNASKED:
            work.workspace.wait_for_driver(monitor)
        return blocks


def result_too_large(limit: int) -> UsageError:
    return UsageError(
        f"The job's records take more than {format_size(limit)}, which is too much to return.\n"
        "Give the job an output, or raise the setting mr-dask.max-result-size."
    )
