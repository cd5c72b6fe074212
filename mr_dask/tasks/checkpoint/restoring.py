"""An attempt that runs none of the job's steps: it puts stored output where the task would have."""

import functools
import io
import operator
import os
import posixpath
import re
from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, BinaryIO

from xxhash import xxh3_64

from mr_dask.core.context import BadRecord, StepState, TaskContext
from mr_dask.kernel.calls import Calls
from mr_dask.kernel.groups import Groups
from mr_dask.kernel.merge import Merger
from mr_dask.kernel.runs import Run
from mr_dask.protocol.commit.committer import UPLOAD_BYTES
from mr_dask.protocol.commit.staging import AttemptFiles, StagedPart
from mr_dask.protocol.file_output import FileOutputFormat
from mr_dask.storage.location import Location
from mr_dask.storage.scratch import local_disk_error
from mr_dask.storage.stores import explaining
from mr_dask.tasks.checkpoint.piece import PIECES, Piece
from mr_dask.tasks.checkpoint.storing import COPY_BYTES, file_format_of, routing_digest
from mr_dask.tasks.failures import ShuffleUnavailable
from mr_dask.tasks.messages import MissingInput, Outcome, routing_of
from mr_dask.tasks.program import Stage
from mr_dask.tasks.sampling import Sample
from mr_dask.tasks.shuffle.map_output import RUN_FIELDS, MapOutput, index_and_footer, unpack_runs
from mr_dask.tasks.sinks import ShuffleSink
from mr_dask.tasks.steps import Chunks
from mr_dask.tasks.work import Work

_REQUEST_BYTES = 8 * COPY_BYTES
_TASK_NAME = re.compile(r"^part-[mr]-\d+")


def tally(pieces: Sequence[Piece], run_id: str, outcome: Outcome) -> Outcome:
    """Give `outcome` what these pieces counted and found when they ran."""
    steps = range(len(pieces[0].counters))
    outcome.counters = [Counter[str]() for _ in steps]
    for step, total in enumerate(outcome.counters):
        for piece in pieces:
            total.update(piece.counters[step])
        if pieces[0].run_id != run_id:
            total["REUSED_TASKS"] = 1
    outcome.bad_records = [
        [BadRecord(*record) for piece in pieces for record in piece.bad_records[step]]
        for step in steps
    ]
    keys = [(key, count) for piece in pieces for key, count in piece.heaviest_keys]
    most = max(len(piece.heaviest_keys) for piece in pieces)
    outcome.heaviest_keys = sorted(keys, key=lambda pair: -pair[1])[:most]
    outcome.digest = functools.reduce(operator.xor, (piece.digest for piece in pieces))
    return outcome


def restore(folder: Location, stage: Stage, work: Work) -> None:
    """The assignment's pieces become the output of this one attempt."""
    pieces, outcome = work.assignment.stored, work.outcome
    readers = [_PieceReader(folder, piece, work) for piece in pieces]
    told = zip(*(reader.results() for reader in readers), strict=True)
    for sink, results in zip(stage.sinks, told, strict=True):
        if output := file_format_of(sink):
            place = stage.place_of(sink)
            kind, number = stage.steps[place].kind, work.assignment.numbers[place]
            work.monitor.attempt.task_name = f"{kind[0]}-{number:05}"
            outcome.results.append(_stage_parts(output, readers, results, work))
        elif isinstance(sink, ShuffleSink):
            outcome.results.append(None)
            _join_map_outputs(readers, work)
            routing = routing_digest(work.workspace.shared(routing_of(sink.job)))
            if any(piece.routing != routing for piece in pieces):
                _route_again(sink, work)
        elif isinstance(results[0], Sample):
            outcome.results.append(results[0])
        else:
            outcome.results.append([block for blocks in results for block in blocks])
    tally(pieces, work.workspace.run_id, outcome)


class _PieceReader:
    """Reads a piece's sections in turn. Nothing of one is to be used until all of it is copied."""

    def __init__(self, folder: Location, piece: Piece, work: Work) -> None:
        self._folder, self._file, self._work = folder, folder / PIECES / piece.name, work
        self._sections, self._offset = iter(piece.sections), 0

    def results(self) -> Any:
        self.copy((pickled := io.BytesIO()).write)
        return self._work.workspace.code.loads(pickled.getvalue())

    def copy(self, write: Callable[[bytes], object]) -> None:
        (size, expected), checksum = next(self._sections), xxh3_64()
        end, most = self._offset + size, COPY_BYTES if self._file.is_local else _REQUEST_BYTES
        while self._offset < end:
            self._work.monitor.beat()
            data = self._read(min(end, self._offset + most))
            checksum.update(data)
            write(data)
            self._offset += len(data)
        if checksum.intdigest() != expected:
            raise self._damaged()

    def _read(self, end: int) -> bytes:
        file, data = self._file, b""
        with explaining(self._folder.url, "read the checkpoint", retriable=True):
            try:
                data = file.fs.cat_file(file.path, start=self._offset, end=end)
            except FileNotFoundError:
                pass
            except Exception:
                # A store refuses to read past the end of a file that was cut off.
                if file.fs.size(file.path) >= end:
                    raise
        if len(data) != end - self._offset:
            raise self._damaged()
        return data

    def _damaged(self) -> ShuffleUnavailable:
        return ShuffleUnavailable(MissingInput(f"{self._file.url} is missing or damaged"))


def _stage_parts(
    output: FileOutputFormat[Any, Any],
    readers: Sequence[_PieceReader],
    receipts: Sequence[Sequence[StagedPart]],
    work: Work,
) -> list[StagedPart]:
    """Under the task's number in this run, which may not be the one that it had."""
    attempt = work.monitor.attempt
    files = AttemptFiles(output._run_folder(attempt.run_id), attempt)
    with files.kept_on_success():
        for reader, parts in zip(readers, receipts, strict=True):
            for part in parts:
                with (file := files.create(UPLOAD_BYTES)).stream() as stream:
                    reader.copy(stream.write)
                subfolder, name = posixpath.split(part.path)
                path = posixpath.join(subfolder, _TASK_NAME.sub(f"part-{attempt.task_name}", name))
                files.parts.append(replace(part, staged_name=file.name, path=path))
    return files.parts


def _join_map_outputs(readers: Sequence[_PieceReader], work: Work) -> None:
    """One after another under one index, as if each piece had been some of one map's spills."""
    runs = array("Q")
    with work.output_file(work.assignment.shuffle_id) as file:
        origin = file.tell()
        for reader in readers:
            start = file.tell()
            reader.copy(functools.partial(_write, file, work))
            index = MapOutput(file.name, start, file.tell() - start).read_index()
            for partition, serial, offset, length, largest in unpack_runs(index):
                runs.extend((partition, serial, offset + start - origin, length, largest))
        _write(file, work, index_and_footer(runs))
    work.outcome.partition_sizes = runs[0::RUN_FIELDS], runs[3::RUN_FIELDS]


def _write(file: BinaryIO, work: Work, data: bytes) -> None:
    try:
        file.write(data)
        file.flush()
    except OSError as error:
        raise local_disk_error(error, work.monitor.attempt) from None


def _route_again(sink: ShuffleSink, work: Work) -> None:
    """For other partitions than it was stored in. Run by run, a key's values keep their order."""
    output = work.outcome.outputs[work.assignment.shuffle_id]
    pulse, workspace = work.monitor.pulse, work.workspace
    file = work.closing.enter_context(open(output.file, "rb", buffering=0))  # noqa: SIM115
    read = functools.partial(os.pread, file.fileno())

    def pairs() -> Iterator[tuple[Any, Any]]:
        for _, _, offset, length, largest in unpack_runs(output.read_index()):
            run = Run(0, None, read, output.offset + offset, length, largest, pulse)
            yield from Groups(Merger([run]), sink.group_prefix, workspace.code, pulse).pairs()

    def chunks() -> Chunks:
        yield Calls(pairs(), None, "mapper", pulse)

    context = TaskContext(_step=StepState(work.monitor.attempt))
    replace(sink, combiner=None, tag=None).write(chunks(), context, work)
