"""The block sizes of a sweep: which to try, and what each does to a job."""

import math
from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any

from mr_dask.core.errors import UsageError
from mr_dask.core.sizes import GIB, KIB, MIB, Size
from mr_dask.description import rewrite_chain
from mr_dask.job import Job
from mr_dask.protocol.file_input import AUTO
from mr_dask.protocol.planning.plan import Plan, describe_split

_STEPS = 3
_LARGEST = GIB
# The smallest size gives each core about this many splits, within these limits.
_MOST_WAVES = 64
_SMALLEST = (KIB, 16 * MIB)


def fitting_sizes(job: Job, slots: int) -> list[Size]:
    """Up to four powers of two, from many splits for each core to one for each file, and "auto"."""
    lengths = [split.length for split in with_block_size(job, _LARGEST).plan(slots).splits]
    least, most = _SMALLEST
    low = min(max(sum(lengths) / (_MOST_WAVES * slots), least), most)
    high = min(max([least, *lengths]), _LARGEST)
    first, last = (math.ceil(math.log2(size)) for size in (min(low, high), high))
    powers = {first + round(step * (last - first) / _STEPS) for step in range(_STEPS + 1)}
    return [*(1 << power for power in sorted(powers)), AUTO]


def with_block_size(job: Job, size: Size) -> Job:
    """The job, with every file that its chain reads cut at this size."""
    return rewrite_chain(job, lambda same: same, partial(_cut_at, size))


def _cut_at(size: Size, source: Any) -> Any:
    block_size, limit = (None, AUTO) if size == AUTO else (size, None)
    try:
        return source._with(block_size=block_size, min_split_size=1, max_split_size=limit)
    except UsageError:
        raise UsageError(
            f"{type(source).__name__} has no block size to vary.\n"
            "Sweep a job that reads files through a FileInputFormat."
        ) from None


def undivided(job: Job) -> Job:
    return rewrite_chain(job, lambda each: replace(each, divide=False))


def identity_of(plan: Plan) -> Hashable:
    """Equal for two plans only if their runs are sure to read the same splits."""
    if plan.estimated:
        return object()
    return tuple((describe_split(split), split.length) for split in plan.splits)
