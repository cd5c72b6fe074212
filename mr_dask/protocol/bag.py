"""An InputFormat as a dask.bag."""

from functools import partial
from typing import Any

import dask.bag
from dask.delayed import delayed
from dask.system import CPU_COUNT

from mr_dask.protocol.planning.context import PlanContext
from mr_dask.protocol.planning.plan import make_plan
from mr_dask.protocol.reading import read_split


def to_bag(input_format: Any, parallelism: int | None) -> dask.bag.Bag:
    context = PlanContext(CPU_COUNT if parallelism is None else parallelism)
    splits = make_plan(input_format, context).splits
    # Inside a partial, Dask does not take a split apart, as it does any dataclass that it sees.
    reads = [partial(read_split, input_format, split, place) for place, split in enumerate(splits)]
    bag: dask.bag.Bag = dask.bag.from_delayed(
        [delayed(read, pure=False)() for read in reads or [partial(list)]]
    )
    return bag
