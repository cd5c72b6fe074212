"""Copies a finished attempt's output into the checkpoint, as one file under a name of its own."""

import io
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, BinaryIO

from xxhash import xxh3_64

from mr_dask.core.context import state_of
from mr_dask.core.sizes import MIB
from mr_dask.protocol.commit.committer import UPLOAD_BYTES
from mr_dask.protocol.commit.staging import StagedPart, discard
from mr_dask.protocol.file_output import FileOutputFormat
from mr_dask.storage.location import Location
from mr_dask.storage.stores import explaining, store_of
from mr_dask.tasks.checkpoint.fingerprints import digest_text
from mr_dask.tasks.checkpoint.piece import PIECES, Piece
from mr_dask.tasks.messages import Routing, routing_of
from mr_dask.tasks.program import Stage
from mr_dask.tasks.reach.ownership import is_library
from mr_dask.tasks.sinks import OutputSink, RecordsSink, SampleSink, ShuffleSink, Sink
from mr_dask.tasks.work import Work

COPY_BYTES = MIB


def can_be_stored(stage: Stage) -> bool:
    within_the_run = ShuffleSink | SampleSink | RecordsSink
    return all(isinstance(sink, within_the_run) or file_format_of(sink) for sink in stage.sinks)


def file_format_of(sink: Sink) -> FileOutputFormat[Any, Any] | None:
    is_files = isinstance(sink, OutputSink) and isinstance(sink.format, FileOutputFormat)
    return sink.format if is_files else None  # type: ignore[attr-defined]


def routing_digest(routing: Routing) -> str:
    return digest_text((routing.partitions, list(routing.boundaries)))


def store(folder: Location, stage: Stage, work: Work) -> Piece:
    """It counts for nothing until the driver has named it in the journal."""
    outcome, attempt, code = work.outcome, work.monitor.attempt, work.workspace.code
    name, routing = f"{attempt.run_id}-{attempt.serial}", ""
    results = code.dumps(outcome.results)
    with _PieceWriter(folder, name, work) as writer:
        writer.copy(io.BytesIO(results), len(results))
        for part, staged in _staged_parts(stage, outcome.results, attempt.run_id):
            with writer.explaining(), staged.fs.open(staged.path, "rb") as source:
                writer.copy(source, part.size)
        if isinstance(stage.sink, ShuffleSink):
            output = outcome.outputs[work.assignment.shuffle_id]
            routing = routing_digest(work.workspace.shared(routing_of(stage.sink.job)))
            with open(output.file, "rb") as source:
                source.seek(output.offset)
                writer.copy(source, output.length)
    states = list(map(state_of, work.monitor.contexts))
    steps = zip(states, work.assignment.numbers, strict=True)
    return Piece(
        name=name,
        sections=writer.sections,
        digest=outcome.digest,
        routing=routing,
        counters=[dict(counters) for counters in outcome.counters],
        bad_records=[[(r.path, r.offset, r.error) for r in each] for each in outcome.bad_records],
        heaviest_keys=outcome.heaviest_keys,
        numbers=[number if "partition" in each.known else None for each, number in steps],
        allowances=[(each.max_bad_records, "max_bad_records" in each.known) for each in states],
        code=code.references(),
        doubt=_doubt(attempt.unpickled_modules),
    )


def _doubt(unpickled_modules: set[str]) -> str | None:
    """The job's code need not reach such a class, so no fingerprint would show an edit to it."""
    if all(is_library(sys.modules.get(name)) for name in unpickled_modules):
        return None
    return "the input holds objects of your own classes"


def _staged_parts(
    stage: Stage, results: Sequence[Any], run_id: str
) -> Iterator[tuple[StagedPart, Location]]:
    for sink, parts in zip(stage.sinks, results, strict=True):
        if output := file_format_of(sink):
            run = output._run_folder(run_id)
            yield from ((part, run.location / part.staged_name) for part in parts)


class _PieceWriter:
    def __init__(self, folder: Location, name: str, work: Work) -> None:
        self.sections: list[tuple[int, int]] = []
        self._folder, self._location, self._monitor = folder, folder / PIECES / name, work.monitor
        self._size = 0

    def explaining(self) -> AbstractContextManager[None]:
        return explaining(self._folder.url, "write to the checkpoint", retriable=True)

    def copy(self, source: BinaryIO, size: int) -> None:
        checksum, left = xxh3_64(), size
        while left:
            self._monitor.beat()
            if not (data := source.read(min(left, COPY_BYTES))):
                raise OSError("the task's own output was cut short")
            checksum.update(data)
            left, self._size = left - len(data), self._size + len(data)
            with self.explaining():
                self._file.write(data)
            if upload := store_of(self._location).piece_size(self._file, self._size):
                self._file.blocksize = upload
        self.sections.append((size, checksum.intdigest()))

    def __enter__(self) -> "_PieceWriter":
        with self.explaining():
            self._file = self._location.fs.open(self._location.path, "wb", block_size=UPLOAD_BYTES)
        return self

    def __exit__(self, kind: Any, *error: object) -> None:
        if kind:
            discard(self._file, self._location)
            return
        with self.explaining():
            self._file.close()
