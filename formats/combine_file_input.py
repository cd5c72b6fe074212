"""Lets small files share a map task."""

from __future__ import annotations

import copy
import math
import zlib
from collections import Counter, defaultdict
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from mr_dask.core.context import TaskContext, attempt_of
from mr_dask.core.errors import UsageError
from mr_dask.core.sizes import KIB, Size, parse_size
from mr_dask.protocol.file_input import AUTO, FileInputFormat
from mr_dask.protocol.file_split import FileSplit
from mr_dask.protocol.input import InputFormat
from mr_dask.protocol.planning.context import PlanContext
from mr_dask.protocol.planning.splitting import DEFAULT_BLOCK_SIZE, compute_split_size
from mr_dask.protocol.reading import ChainedReader, K, V, open_reader
from mr_dask.protocol.split import InputSplit
from mr_dask.storage.location import Location
from mr_dask.storage.read_ahead import read_ahead
from mr_dask.storage.status import FileStatus

if TYPE_CHECKING:
    import pyarrow

# Opening a file takes about as long as mapping this many bytes.
_COST_OF_OPENING = 4 * KIB


@dataclass(frozen=True)
class CombinedSplit(InputSplit):
    """Splits of the wrapped format, which one task reads in turn."""

    splits: Sequence[InputSplit]
    length: int
    hosts: Sequence[str]
    estimated: bool

    @classmethod
    def of(cls, splits: Sequence[InputSplit]) -> Self:
        length = sum(split.length for split in splits)
        estimated = any(split.estimated for split in splits)
        return cls(tuple(splits), length, tuple(_bytes_by_host(splits)), estimated)

    def _describe(self) -> str:
        more = len(self.splits) - 1
        return self.splits[0]._describe() + (f" and {more:,} more" if more else "")

    def _host_bytes(self) -> Mapping[str, int]:
        return _bytes_by_host(self.splits) if self.hosts else {}

    def _members(self) -> Sequence[InputSplit]:
        return self.splits


class CombineFileInputFormat(InputFormat[K, V]):
    """The wrapped format's records, in fewer splits, but never fewer than there are cores.

    Where the files' hosts are known, the input order is host by host, and then as listed.

    Args:
        max_split_size: The most to pack into one split. Default: the format's block size.
    """

    def __init__(self, format: InputFormat[K, V], max_split_size: Size | None = None) -> None:
        if not isinstance(format, InputFormat):
            raise UsageError(
                f"CombineFileInputFormat wraps a format, not a {type(format).__name__}.\n"
                "Write CombineFileInputFormat(TextInputFormat(paths))."
            )
        self.format = format
        self.max_split_size = _parse_limit(max_split_size)

    def get_splits(self, context: PlanContext) -> Sequence[CombinedSplit]:
        wrapped, limit = self.format, self.max_split_size
        if isinstance(wrapped, FileInputFormat):
            own_limit = _parse_limit(wrapped.max_split_size)
            block_size = wrapped.block_size or DEFAULT_BLOCK_SIZE
            wrapped = wrapped._with(max_split_size=wrapped.max_split_size or limit or AUTO)
            limit = limit or compute_split_size(block_size, wrapped.min_split_size, own_limit)
        limit = limit or DEFAULT_BLOCK_SIZE
        groups = _by_host(wrapped.get_splits(context))
        costs = [sum(map(_cost, group)) for group in groups]
        length = sum(split.length for group in groups for split in group)
        count = context.parallelism * max(math.ceil(length / (limit * context.parallelism)), 1)
        return [
            CombinedSplit.of(run)
            for group, cost in zip(groups, costs, strict=True)
            for run in _pack(group, -(-count * cost // sum(costs)), limit)
        ]

    def create_record_reader(
        self, split: CombinedSplit, context: TaskContext
    ) -> ChainedReader[K, V]:
        def readers() -> Generator[Iterable[tuple[K, V]], None, None]:
            for part in _in_turn(split, context):
                with open_reader(self.format, part, context) as reader:
                    yield reader

        return ChainedReader(readers())

    def create_batch_reader(
        self, split: CombinedSplit, context: TaskContext
    ) -> Iterator[pyarrow.RecordBatch] | None:
        from mr_dask.formats.common.record_batches import batches_of_part

        if type(self.format).create_batch_reader is InputFormat.create_batch_reader:
            return None
        return (
            batch
            for part in _in_turn(split, context)
            for batch in batches_of_part(self.format, part, context)
        )

    def _narrow(self, split: CombinedSplit, start: int, length: int) -> InputSplit | None:
        kept = []
        for part in split.splits:
            if start < part.length and start + length > 0:
                skip = max(start, 0)
                if narrowed := self.format._narrow(part, skip, start + length - skip):
                    kept.append(narrowed)
                elif part.length <= length:
                    kept.append(part)
                else:
                    return None
            start -= part.length
        return CombinedSplit.of(kept) if kept else None

    def _with(self, **changes: Any) -> Self:
        changed = copy.copy(self)
        changed.format = self.format._with(**changes)
        changed.max_split_size = _parse_limit(changes.get("max_split_size", self.max_split_size))
        return changed

    def _locations(self) -> Sequence[Location]:
        return self.format._locations()


def _parse_limit(size: Size | None) -> int | None:
    return None if size is None or size == AUTO else parse_size(size, "max_split_size")


def _in_turn(split: CombinedSplit, context: TaskContext) -> Iterator[InputSplit]:
    """Each part, with the task's path and progress set for it."""
    attempt = attempt_of(context)
    done = attempt.bytes_done
    with closing(read_ahead(map(_whole_file, split.splits), attempt)) as files:
        for part, fetched in zip(split.splits, files, strict=True):
            context.path, attempt.record_offset = getattr(part, "path", None), None
            yield _with_file(part, fetched) if fetched else part
            attempt.bytes_done = done = done + part.length


def _whole_file(split: InputSplit) -> FileStatus | None:
    if isinstance(split, FileSplit) and not split.start and split.length >= split.file.length:
        return split.file
    return None


def _with_file(split: InputSplit, file: FileStatus) -> InputSplit:
    # Not `replace`, since a user's subclass may have a constructor of its own.
    changed = copy.copy(split)
    vars(changed)["file"] = file
    return changed


def _bytes_by_host(splits: Sequence[InputSplit]) -> dict[str, int]:
    held: Counter[str] = Counter()
    for split in splits:
        if split.hosts:
            held.update(split._host_bytes())
    return dict(held.most_common())


def _by_host(splits: Sequence[InputSplit]) -> list[list[InputSplit]]:
    """Each file goes to one host of its first block, so that no split size changes the order."""
    groups: dict[str | None, list[InputSplit]] = defaultdict(list)
    host = None
    for split in splits:
        if isinstance(split, FileSplit) and not split.start:
            # By name and checksum, since HDFS shuffles a block's hosts on each request.
            hosts = sorted(split._blocks[0].hosts) if split._blocks else ()
            host = hosts[zlib.crc32(ascii(split.path).encode()) % len(hosts)] if hosts else None
        groups[host].append(split)
    return list(groups.values())


def _cost(split: InputSplit) -> int:
    return split.length + _COST_OF_OPENING


def _pack(splits: Sequence[InputSplit], count: int, limit: int) -> Iterator[list[InputSplit]]:
    """`count` runs of about equal cost, or more if one would be longer than `limit`."""
    left = sum(map(_cost, splits))
    run: list[InputSplit] = []
    cost = length = 0
    for place, split in enumerate(splits):
        has_its_share = count > 1 and cost + _cost(split) / 2 > left / count
        rest_are_needed = len(splits) - place < count
        if run and (has_its_share or rest_are_needed or length + split.length > limit):
            yield run
            left, count = left - cost, count - 1
            run, cost, length = [], 0, 0
        run.append(split)
        cost, length = cost + _cost(split), length + split.length
    yield run
