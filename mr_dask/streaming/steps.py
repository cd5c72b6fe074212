"""The mapper, combiner and reducer of a streaming job."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from operator import itemgetter
from typing import cast

import pyarrow as pa
import pyarrow.compute as pc

from mr_dask.core.functions import Columns, Pair, PipeMapper, PipeReducer
from mr_dask.core.sizes import KIB
from mr_dask.kernel.pipes import join_pairs, split_columns, split_pairs
from mr_dask.protocol.reading import ChainedReader
from mr_dask.streaming.command import Command
from mr_dask.streaming.key_fields import FieldOrder
from mr_dask.streaming.programs import programs_of

_BLOCK_BYTES = 256 * KIB
_OFFSET_BYTES = 8


@dataclass(frozen=True)
class Lines:
    """How pairs become a command's lines, and its lines become pairs.

    Attributes:
        input_separator: Between key and value. None gives a mapper the values alone.
        key_fields: The key of a line of output ends at this many `output_separator`s.
    """

    input_separator: bytes | None = b"\t"
    output_separator: bytes = b"\t"
    key_fields: int = 1


@dataclass(frozen=True)
class StreamMapper(PipeMapper):
    """With no `command`, it passes each record on."""

    command: Command | None
    lines: Lines
    order: FieldOrder | None

    def pipe(self, batches: Iterator[pa.RecordBatch]) -> Generator[Columns, None, None]:
        if not self.command:
            for batch in batches:
                yield self._shuffled(_as_bytes(batch["key"]), _as_bytes(batch["value"]))
            return
        with closing(self.command.run(map(self._join, batches))) as output:
            for block in output:
                columns = split_columns(block, self.lines.output_separator, self.lines.key_fields)
                yield self._shuffled(*(_as_array(*buffers) for buffers in columns))

    def _programs(self) -> list[tuple[str, str]]:
        return programs_of(self.command)

    def _join(self, batch: pa.RecordBatch) -> bytes:
        fields = [batch["value"], b"\n"]
        if self.lines.input_separator is not None:
            fields = [batch["key"], self.lines.input_separator, *fields]
        return join_fields(fields)

    def _shuffled(self, keys: pa.Array, values: pa.Array) -> Columns:
        if not self.order:
            return keys, values
        stand_ins = self.order.stand_ins(keys.to_numpy(zero_copy_only=False).tolist())
        return pa.array(stand_ins, pa.large_binary()), (keys, values)


@dataclass(frozen=True)
class StreamReducer(PipeReducer):
    """With no `command`, it passes each pair on."""

    command: Command | None
    lines: Lines
    order: FieldOrder | None

    def pipe(self, pairs: Iterator[Pair]) -> Generator[Pair, None, None]:
        # It iterates and closes as a generator does, without a Python frame for each pair.
        return cast(Generator[Pair, None, None], ChainedReader(self._blocks_of_pairs(pairs)))

    def _programs(self) -> list[tuple[str, str]]:
        return programs_of(self.command)

    def _blocks_of_pairs(self, pairs: Iterator[Pair]) -> Generator[Iterator[Pair], None, None]:
        if self.order:
            pairs = map(itemgetter(1), pairs)
        if not self.command:
            yield pairs
            return
        blocks = join_pairs(pairs, self.lines.input_separator or b"", _BLOCK_BYTES)
        first = next(blocks, b"")
        with closing(self.command.run(chain([first], blocks))) as output:
            for block in output:
                if first:  # Hadoop runs a reducer that has no input, and drops what it writes.
                    yield self._split(block)

    def _split(self, block: bytes) -> Iterator[Pair]:
        return split_pairs(block, self.lines.output_separator, self.lines.key_fields)


class StreamCombiner(StreamReducer):
    def _split(self, block: bytes) -> Iterator[Pair]:
        if not self.order:
            return super()._split(block)
        pairs = list(super()._split(block))
        return zip(self.order.stand_ins([key for key, _ in pairs]), pairs, strict=True)


def join_fields(fields: list[pa.Array | bytes]) -> bytes:
    """Row after row, each made of these columns and constants."""
    lines = pc.binary_join_element_wise(*map(_as_bytes, [*fields, b""]))
    return bytes(memoryview(lines.buffers()[-1])[: pc.sum(pc.binary_length(lines)).as_py() or 0])


def _as_bytes(field: pa.Array | bytes) -> pa.Array | pa.Scalar:
    if isinstance(field, bytes):
        return pa.scalar(field, pa.large_binary())
    if pa.types.is_integer(field.type):
        field = field.cast(pa.large_string())
    return field.cast(pa.large_binary())


def _as_array(offsets: bytes, data: bytes) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) // _OFFSET_BYTES - 1, buffers)
