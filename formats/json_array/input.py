"""The items of a top-level JSON array, which is never held whole."""

from __future__ import annotations

import json
from codecs import BOM_UTF8
from collections.abc import Generator, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any, BinaryIO

from mr_dask.core.attempt import Attempt
from mr_dask.core.context import TaskContext, attempt_of
from mr_dask.core.errors import InputError, describe_place
from mr_dask.core.sizes import KIB, format_size
from mr_dask.formats.common.signatures import HEAD_SIZE, check_not_binary, wide_encoding
from mr_dask.formats.common.walking import WalkedInputFormat, damaged
from mr_dask.formats.common.window import pieces_of
from mr_dask.protocol.file_split import FileSplit
from mr_dask.protocol.reading import with_offsets

if TYPE_CHECKING:
    import pyarrow

# The scan's arrays then stay in the processor's cache.
_BLOCK_SIZE = 256 * KIB
_KIND = "a JSON array"
_SPACE = b" \t\r\n"
_OTHER_SHAPES = (
    "For a value on each line, use JsonLinesInputFormat (--input-format jsonl). For an array "
    "inside an object, make such lines with jq -c '.NAME[]'."
)


class JsonArrayInputFormat(WalkedInputFormat[int, Any]):
    """Each item is a record: its index, and what `json.loads` makes of it. Files are UTF-8."""

    def create_record_reader(
        self, split: FileSplit, context: TaskContext
    ) -> Iterator[tuple[int, Any]]:
        import msgspec

        attempt, decode = attempt_of(context), msgspec.json.Decoder().decode
        offset, item = 0, b""
        attempt.record_offset = lambda: offset + len(item) - len(item.lstrip())
        for index, offset, item in self._owned(split, attempt):  # noqa: B007
            try:
                value = decode(item)
            except (ValueError, RecursionError):
                try:
                    # It also reads what Python writes beyond the standard, such as NaN.
                    value = json.loads(item.decode().strip(_SPACE.decode()))
                except (ValueError, RecursionError) as error:
                    context.bad_record(
                        f"item {index:,} is not valid JSON in UTF-8 ({error}).\n"
                        "Mend it, or skip such items with max_bad_records (--max-bad-records)."
                    )
                    continue
            yield index, value

    def create_batch_reader(
        self, split: FileSplit, context: TaskContext
    ) -> Iterator[pyarrow.RecordBatch]:
        from mr_dask.formats.common.record_batches import FEW_ROWS, batches_of_records

        records: list[tuple[Any, Any]] = []
        for (_, value), offset in with_offsets(self.create_record_reader(split, context)):
            records.append((offset, value))
            if len(records) == FEW_ROWS or offset - records[0][0] > _BLOCK_SIZE:
                locate = attempt_of(context).record_offset
                yield from batches_of_records(records, context)
                records, attempt_of(context).record_offset = [], locate
        yield from batches_of_records(records, context)

    def _entries(
        self, stream: BinaryIO, offset: int, path: str, attempt: Attempt
    ) -> Generator[tuple[int, bytes], None, None]:
        """An item's bytes run from one comma to the next."""
        from mr_dask.formats.json_array.items import ItemEnds

        may_be_empty = not offset
        offset = offset or _past_bracket(stream, path)
        limit, ends, pending = attempt.settings.max_record_size, ItemEnds(), bytearray()
        pieces = pieces_of(stream, min(attempt.settings.read_buffer_size, _BLOCK_SIZE))
        for piece in pieces:
            start = 0
            for end in ends.within(piece):
                item = piece[start:end]
                if pending:
                    item, pending = bytes(pending + item), bytearray()
                if len(item) > limit:
                    raise _too_long(path, offset, limit)
                if not may_be_empty or item.strip(_SPACE) or piece[end] == ord(","):
                    yield offset, item
                offset, start, may_be_empty = offset + len(item) + 1, end + 1, False
            if ends.is_closed:
                if piece[start - 1] != ord("]"):
                    raise damaged(path, offset - 1, _KIND, "this } closes nothing")
                if any(rest.strip(_SPACE) for rest in chain([piece[start:]], pieces)):
                    place = describe_place(path, offset)
                    raise InputError(f"{place}: there is more after the array.\n{_OTHER_SHAPES}")
                return
            pending += memoryview(piece)[start:]
            if len(pending) > limit:
                raise _too_long(path, offset, limit)
        raise damaged(
            path, offset, _KIND, "it is cut off, or this item has an unclosed quote or bracket"
        )


def _past_bracket(stream: BinaryIO, path: str) -> int:
    check_not_binary(head := stream.read(HEAD_SIZE), path, _KIND)
    if wide := wide_encoding(head):
        raise InputError(
            f"{path}: the file looks like {wide[:6].upper()}.\n"
            f"Save it as UTF-8: iconv -f {wide} -t utf-8."
        )
    rest = head.removeprefix(BOM_UTF8).lstrip(_SPACE)
    while not rest and (more := stream.read(HEAD_SIZE)):
        rest = more.lstrip(_SPACE)
    if not rest.startswith(b"["):
        raise InputError(f"{path}: the file does not begin with `[`.\n{_OTHER_SHAPES}")
    return stream.seek(stream.tell() - len(rest) + 1)


def _too_long(path: str, offset: int, limit: int) -> InputError:
    return InputError(
        f"{describe_place(path, offset)}: the item that starts here is longer than "
        f"{format_size(limit)}.\nClose its quotes and brackets, or raise mr-dask.max-record-size."
    )
