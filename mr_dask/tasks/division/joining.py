"""One part file from the pieces of a divided task.

The first piece has the writer. Each later one leaves its output on its worker, as a map would: the
file's own bytes if the format allows, and otherwise pairs. The first then passes all that on.
"""

import io
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from mr_dask.core.errors import UsageError
from mr_dask.core.functions import Pair
from mr_dask.core.sizes import KIB
from mr_dask.core.why_whole import UNPICKLABLE_OUTPUT
from mr_dask.kernel.runs import RunWriter
from mr_dask.kernel.values import decode_values, encode_values
from mr_dask.storage.scratch import local_disk_error
from mr_dask.tasks.division.guard import NotDivisible
from mr_dask.tasks.shipping.pickling import SharedCode
from mr_dask.tasks.shuffle.map_output import index_and_footer
from mr_dask.tasks.shuffle.reader import ShuffleReader
from mr_dask.tasks.spec import KeyRange
from mr_dask.tasks.work import Work

_BLOCK_BYTES = 256 * KIB
# A block's first byte says what it holds.
_PAIRS, _BYTES = b"p", b"b"


def keep_for_first_piece(pairs: Iterator[Pair], work: Work) -> None:
    code, monitor = work.workspace.code, work.monitor
    explain = partial(local_disk_error, attempt=monitor.attempt)
    with work.output_file(_shuffle_of(work, work.assignment.shuffle_id)) as file:
        runs = RunWriter(file.write, explain, monitor.pulse)
        # The writer is the last job's, whose pairs are written as they come.
        if (maker := work.assignment.task.bounds.writer) and not work.outcome.results:
            blocks = _Blocks(lambda data: runs.add([(0, _BYTES + data)]))
            with (
                io.BufferedWriter(blocks, _BLOCK_BYTES) as stream,
                closing(code.loads(maker)(stream)) as writer,
            ):
                writer._write_all(pairs)
        else:
            take = partial(encode_values, pairs, _Pickler(code), sys.maxsize, _BLOCK_BYTES)
            runs.add((0, _PAIRS + block) for block in iter(take, b"") if block)
        try:
            file.write(index_and_footer(runs.runs))
            file.flush()
        except OSError as error:
            raise explain(error) from None


def later_pairs(work: Work) -> Iterator[Iterable[Pair]]:
    """For the first piece's writer, once it has had its own pairs. Bytes go straight to it."""
    if not work.is_divided:
        return
    locations = [
        replace(each, shuffle_id=_shuffle_of(work, each.shuffle_id)) for each in work.later_pieces()
    ]
    reader = ShuffleReader(work.workspace, work.monitor, work.budget, work.closing)
    for run in reader.gather(locations, KeyRange(0), work.budget // 2):
        for block in run:
            if block.startswith(_BYTES):
                work.monitor.attempt.writer._append(block[1:])
            else:
                yield decode_values(block[1:], work.workspace.code)


def _shuffle_of(work: Work, shuffle_id: str) -> str:
    """For the sink that is being written. Every piece writes its sinks in the same order."""
    return f"{shuffle_id}.{len(work.outcome.results)}"


class _Blocks(io.RawIOBase):
    def __init__(self, keep: Callable[[bytes], None]) -> None:
        self._keep = keep

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._keep(bytes(data))
        return len(data)


class _Pickler:
    """An undivided task could have written a value that does not pickle."""

    def __init__(self, code: SharedCode) -> None:
        self._code = code
        self.loads = code.loads

    def dumps(self, value: Any) -> bytes:
        try:
            return self._code.dumps(value)
        except UsageError:
            raise NotDivisible(UNPICKLABLE_OUTPUT) from None
