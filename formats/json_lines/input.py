"""JSON values, one a line."""

from __future__ import annotations

import codecs
import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from mr_dask.core.context import TaskContext, attempt_of
from mr_dask.core.errors import InputError, describe_place
from mr_dask.formats.common.signatures import check_not_binary
from mr_dask.kernel.lines import Block, Parsed
from mr_dask.protocol.file_input import FileInputFormat
from mr_dask.protocol.file_split import FileSplit, line_blocks
from mr_dask.protocol.reading import ChainedReader

if TYPE_CHECKING:
    import pyarrow


class JsonLinesInputFormat(FileInputFormat[int, Any]):
    """Each line is a record: its byte offset, and what `json.loads` makes of it.

    Files are UTF-8. Empty lines are skipped.
    """

    _starts_anywhere = True

    def create_record_reader(
        self, split: FileSplit, context: TaskContext
    ) -> Iterable[tuple[int, Any]]:
        return ChainedReader(_parsed(block, context) for block in line_blocks(split, context))

    def create_batch_reader(
        self, split: FileSplit, context: TaskContext
    ) -> Iterator[pyarrow.RecordBatch]:
        from mr_dask.formats.common.row_buffer import bytes_for_width

        blocks: list[Block] = []
        size = wanted = 0
        for block in line_blocks(split, context):
            blocks.append(block)
            if (size := size + len(block.data)) >= wanted:
                for batch in _batches(blocks, context):
                    wanted = bytes_for_width(batch.num_columns, attempt_of(context).memory_budget)
                    yield batch
                blocks, size = [], 0
        if blocks:
            yield from _batches(blocks, context)


def _batches(blocks: Sequence[Block], context: TaskContext) -> Iterator[pyarrow.RecordBatch]:
    from mr_dask.formats.common.record_batches import batches_of_records
    from mr_dask.formats.json_lines.batches import batch_of_lines

    # For blocks that Arrow parses, this is called only if the mapper raises.
    records = cache(lambda: [record for block in blocks for record in _parsed(block, context)])
    if (batch := batch_of_lines(blocks)) is None:
        yield from batches_of_records(records(), context)
    else:
        attempt_of(context).note_batch(lambda row: records()[row][0])
        yield batch


def _parsed(block: Block, context: TaskContext) -> Iterator[tuple[int, Any]]:
    import msgspec

    if not block.offset:
        check_not_binary(block.data, str(context.path))
    return Parsed(block, msgspec.json.Decoder().decode, partial(_second_try, context))


def _second_try(context: TaskContext, offset: int, line: bytes) -> tuple[int, Any] | None:
    if not line.strip():
        return None
    try:
        # It also reads what Python writes beyond the standard: NaN, and lone surrogates.
        return offset, json.loads(line.decode())
    except (ValueError, RecursionError) as error:
        place = describe_place(str(context.path), offset)
        context.bad_record(InputError(f"{place}: {_explain(line, error)}"), offset=offset)
        return None


def _explain(line: bytes, error: Exception) -> str:
    if line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in line[:2]:
        return "the file looks like UTF-16.\nSave it as UTF-8: iconv -f utf-16 -t utf-8."
    if isinstance(error, UnicodeDecodeError):
        return (
            f"{line[error.start]:#04x}, at byte {error.start:,} of this line, is not valid UTF-8."
            "\nConvert the file from its encoding, as with iconv -f cp1252 -t utf-8."
        )
    cause = str(error)
    if isinstance(error, json.JSONDecodeError):
        cause = f"{error.msg.removesuffix(' at')} at column {error.colno:,}"
    problem = f"the line {line.decode()[:60]!r} is not valid JSON ({cause})."
    if line.rstrip().endswith((b"[", b"{", b",")) or line.strip() in (b"]", b"}"):
        return (
            f"{problem} The file looks like pretty-printed JSON, or an array, not JSON Lines.\n"
            "Read an array with JsonArrayInputFormat (--input-format jsonarray), or put each "
            "record on a line of its own: jq -c '.[]' for an array, or jq -c . otherwise."
        )
    return f"{problem}\nMend the line, or skip such lines with max_bad_records (--max-bad-records)."
