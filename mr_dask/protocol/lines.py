"""Reads delimited records, a block at a time."""

from __future__ import annotations

import io
import sys
from codecs import BOM_UTF8
from collections.abc import Callable, Generator
from typing import BinaryIO

from mr_dask.core.context import TaskContext, attempt_of
from mr_dask.core.settings import Settings
from mr_dask.core.sizes import KIB, format_size
from mr_dask.kernel.lines import Block

_LOOK_BACK = 4 * KIB


def scan_blocks(
    read: Callable[[int], bytes],
    context: TaskContext,
    delimiter: bytes | None,
    offset: int = 0,
    first: int = 0,
    last: int = sys.maxsize,
) -> Generator[Block, None, None]:
    """The records that start from `first` to `last`, in bytes that are read from `offset`."""
    attempt = attempt_of(context)
    limit, width = attempt.settings.max_record_size, len(delimiter or b"\r")
    pending, final = b"", False
    while (pending or not final) and offset <= last:
        data, final = _read_more(read, pending, delimiter, attempt.settings)
        if final and not offset and data == BOM_UTF8:
            return
        block = Block(data, offset, delimiter, final)
        if not offset and data.startswith(BOM_UTF8):
            block.skip_prefix(len(BOM_UTF8))
        block.keep(first, last)
        for start in block.drop_longer(limit) if len(data) > limit else ():
            _refuse_long_record(context, start, limit)
        pending = data[block.consumed :]
        del data
        if len(block):
            attempt.record_offset, attempt.read_to = block.last_offset, offset + block.consumed
            yield block
        offset += block.consumed
        # What follows a large record may be several whole ones, so it has to be scanned first.
        if block.is_cut_short:
            continue
        too_long = len(pending) > limit + width + len(BOM_UTF8)
        if too_long and first <= offset <= last:
            _refuse_long_record(context, offset, limit)
        if too_long or offset < first:
            # Nobody wants this record, so keep only what may be the start of its delimiter.
            offset += max(len(pending) - width, 0)
            pending = pending[-width:]
            first = max(first, offset + 1)


def _read_more(
    read: Callable[[int], bytes], pending: bytes, delimiter: bytes | None, settings: Settings
) -> tuple[bytes, bool]:
    """`pending` doubled, so that a long record is not scanned many times over, or to its end."""
    piece = read(settings.read_buffer_size)
    if len(piece) > len(pending) or not piece:
        return pending + piece, not piece
    # Joining a list would hold the pieces and the whole at once.
    data, wanted = io.BytesIO(), min(2 * len(pending), settings.max_record_size)
    data.writelines([pending, piece])
    ends = [delimiter] if delimiter else [b"\n", b"\r"]
    while piece and data.tell() <= wanted and not any(end in piece for end in ends):
        data.write(piece := read(settings.read_buffer_size))
    return data.getvalue(), not piece


def _refuse_long_record(context: TaskContext, offset: int, limit: int) -> None:
    context.bad_record(
        f"the record that starts here is longer than {format_size(limit)}.\n"
        "Check the format and its delimiter, or raise mr-dask.max-record-size.",
        offset=offset,
    )


def start_of_overlaps(stream: BinaryIO, offset: int, delimiter: bytes) -> int:
    """The nearest place, at or before `offset`, that no occurrence of the delimiter straddles.

    In `a###b`, whether `##` matches at 2 depends on what came before. From a place that
    nothing straddles, a scan finds the same matches as one from the start of the file.
    """
    reach = len(delimiter) - 1
    if not any(delimiter.endswith(delimiter[:size]) for size in range(1, reach + 1)):
        return offset
    while True:
        base = stream.seek(max(offset - _LOOK_BACK - reach, 0))
        window = stream.read(offset + reach - base)
        while not base or offset - base >= reach:
            place = offset - base
            if (found := window.find(delimiter, max(place - reach, 0), place + reach)) < 0:
                return offset
            offset = base + found
