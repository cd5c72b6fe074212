"""The arithmetic of cutting files into splits."""

import heapq
import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field

from mr_dask.core.errors import UsageError
from mr_dask.core.settings import load_settings
from mr_dask.core.sizes import MIB, Size, is_whole_number, parse_size
from mr_dask.protocol.file_split import FileSplit
from mr_dask.storage.block_locations import BlockLocation, bytes_by_host
from mr_dask.storage.seek.index import SeekIndex
from mr_dask.storage.status import FileStatus

DEFAULT_BLOCK_SIZE = 128 * MIB
# A last piece of up to this many splits stays whole.
SLOP = 1.1

# "auto" adds waves until the busiest core has no more than this times its fair share.
_TOLERATED_IMBALANCE = 1.04
_EXTRA_WAVES = 8


def compute_split_size(block_size: Size, min_size: Size = 1, max_size: Size | None = None) -> int:
    """Hadoop's rule: the block size, held between the two limits. `min_size` wins a conflict."""
    size = parse_size(block_size, "block_size")
    if max_size is not None:
        size = min(size, parse_size(max_size, "max_size"))
    return max(parse_size(min_size, "min_size"), size)


@dataclass
class FileLayout:
    """How one file is cut, and why. Planning fills it in step by step.

    Attributes:
        plain_length: The bytes that its splits cover.
        size_reason: What set `split_size`.
        whole_reason: Why it is one split whatever its size, if it is.
    """

    file: FileStatus
    plain_length: int
    block_size: int
    split_size: int
    size_reason: str
    whole_reason: str | None = None
    blocks: Sequence[BlockLocation] = ()
    estimated: bool = False
    index: SeekIndex | None = field(default=None, repr=False)

    @property
    def split_count(self) -> int:
        return 1 if self.whole_reason else count_splits(self.plain_length, self.split_size)

    def splits(self) -> list[FileSplit]:
        if (count := self.split_count) == 1:
            blocks, hosts = self._holders(0, self.file.length)
            return [FileSplit(self.file, 0, self.file.length, hosts, whole=True, _blocks=blocks)]
        starts = range(0, count * self.split_size, self.split_size)
        return list(map(self.split, starts, [*starts[1:], self.plain_length]))

    def split(self, start: int, end: int) -> FileSplit:
        if self.index:
            stored_start, stored_end = self.index.stored_range(start, end)
        else:
            stored, plain = self.file.length, self.plain_length or 1
            stored_start, stored_end = start * stored // plain, end * stored // plain
        blocks, hosts = self._holders(stored_start, stored_end)
        index = self.index and self.index.part(start, end)
        return FileSplit(
            self.file,
            start,
            end - start,
            hosts,
            estimated=self.estimated,
            _blocks=blocks,
            _index=index,
        )

    def _holders(self, start: int, end: int) -> tuple[tuple[BlockLocation, ...], tuple[str, ...]]:
        """The blocks cut down to a stored range, and their hosts ranked by bytes held."""
        if not self.blocks:
            return (), ()
        first = max(bisect_right(self.blocks, start, key=lambda block: block.offset) - 1, 0)
        last = bisect_right(self.blocks, end, key=lambda block: block.offset)
        parts = []
        for block in self.blocks[first:last]:
            left, right = max(block.offset, start), min(block.offset + block.length, end)
            if left < right:
                parts.append(BlockLocation(left, right - left, block.hosts))
        return tuple(parts), tuple(bytes_by_host(parts))


def count_splits(length: int, size: int) -> int:
    count = max(length // size, 1)
    # In floats, as Hadoop has it: exact arithmetic differs on the boundary.
    return count + (float(length - (count - 1) * size) / float(size) > SLOP)


def parse_count(count: int, name: str) -> int:
    if not is_whole_number(count) or count < 1:
        raise UsageError(f"{name} cannot be {count!r}.\nGive a positive whole number.")
    return int(count)


def check_split_count(count: int, remedy: str, roughly: str = "") -> None:
    if count > (limit := load_settings().max_splits):
        raise UsageError(
            f"The input would make {roughly}{count:,} splits, and the limit is {limit:,}.\n"
            f"{remedy}, or raise mr-dask.max-splits."
        )


def balance(layouts: Sequence[FileLayout], cores: int, min_size: int) -> None:
    """Shrink the split sizes to the fewest waves of equal splits that keep every core busy.

    Fewer are better, since each task has a cost, and gives its combiner less to work with.
    """
    total = sum(layout.plain_length for layout in layouts)
    largest = max((min(it.plain_length, it.split_size) for it in layouts), default=0)
    if largest <= (_TOLERATED_IMBALANCE - 1) * total / cores:
        return
    fewest = math.ceil(total / (cores * max(layout.split_size for layout in layouts)))
    best_load, best_sizes = math.inf, []
    for waves in range(fewest, fewest + _EXTRA_WAVES):
        target = math.ceil(total / (waves * cores))
        sizes = [max(_even_size(layout, target), min_size) for layout in layouts]
        load = _busiest_core(layouts, sizes, cores)
        if load * _TOLERATED_IMBALANCE < best_load:
            best_load, best_sizes = load, sizes
        if load <= _TOLERATED_IMBALANCE * total / cores:
            break
    for layout, size in zip(layouts, best_sizes, strict=True):
        if size < layout.split_size:
            layout.split_size, layout.size_reason = size, 'max_split_size="auto"'


def _even_size(layout: FileLayout, target: int) -> int:
    target = min(target, layout.split_size)
    if len(layout.blocks) > 1 and not layout.file.compression:
        # Halves and quarters of a block never straddle two hosts.
        size = layout.split_size
        while size > target * SLOP:
            size //= 2
        return size
    count = count_splits(layout.plain_length, target)
    return target if count == 1 else math.ceil(layout.plain_length / count)


def _busiest_core(layouts: Sequence[FileLayout], sizes: Sequence[int], cores: int) -> int:
    lengths = []
    for layout, size in zip(layouts, sizes, strict=True):
        full = 0 if layout.whole_reason else count_splits(layout.plain_length, size) - 1
        lengths += [size] * full + [layout.plain_length - size * full]
    return busiest_load(lengths, cores)


def busiest_load(lengths: Sequence[int], cores: int) -> int:
    """The most that any core reads, when each takes the largest split that is left."""
    loads = [0] * min(cores, len(lengths))
    for length in sorted(lengths, reverse=True):
        heapq.heapreplace(loads, loads[0] + length)
    return max(loads, default=0)
