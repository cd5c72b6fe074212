"""Where a job's pairs go: into its shuffle, a sample, its output, or back to the client."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

from mr_dask.core.context import TaskContext
from mr_dask.core.errors import UsageError
from mr_dask.core.functions import AnyReducer
from mr_dask.core.sizes import KIB, MIB, format_size
from mr_dask.kernel.values import encode_values
from mr_dask.protocol.output import OutputFormat
from mr_dask.protocol.partitioners import router_for
from mr_dask.storage.scratch import local_disk_error
from mr_dask.tasks.messages import routing_of
from mr_dask.tasks.sampling import take_sample
from mr_dask.tasks.shuffle.map_output import RUN_FIELDS, MapOutput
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
    combiner: AnyReducer | None
    partitioner: Any
    group_prefix: int

    def write(self, chunks: Chunks, context: TaskContext, work: Work) -> None:
        routing = work.workspace.shared(routing_of(self.job))
        router = router_for(
            self.partitioner, routing.partitions, self.group_prefix, routing.boundaries
        )
        combiner = StepRunner(self.combiner, context, work.monitor, work.workspace.code)
        with _map_output_file(work) as file:
            writer = ShuffleWriter(file, router, combiner, work.budget)
            writer.write(chunks)
        runs, work.outcome.digest = writer.written.runs, writer.digest
        work.outcome.partition_sizes = runs[0::RUN_FIELDS], runs[3::RUN_FIELDS]


@contextmanager
def _map_output_file(work: Work) -> Iterator[BinaryIO]:
    """What is written to it, and flushed, becomes the attempt's MapOutput."""
    with work.workspace.store.lease_file(work.assignment.shuffle_id) as path:
        try:
            file = path.open("ab", buffering=MIB // 4)
        except OSError as error:
            raise local_disk_error(error, work.monitor.attempt) from None
        try:
            start = file.tell()
            yield file
            work.outcome.map_output = MapOutput(str(path), start, file.tell() - start)
        finally:
            with suppress(OSError):  # The writer has flushed, or has already failed.
                file.close()


@dataclass(frozen=True)
class SampleSink(Sink):
    """Keeps some keys, from which the driver sets the boundaries of a total order."""

    def write(self, chunks: Chunks, context: TaskContext, work: Work) -> Any:
        return take_sample(pairs_of(chunks), work.assignment.sample_size)


@dataclass(frozen=True)
class OutputSink(Sink):
    format: OutputFormat[Any, Any]

    def write(self, chunks: Chunks, context: TaskContext, work: Work) -> Any:
        return self.format._write_attempt(pairs_of(chunks), context)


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
