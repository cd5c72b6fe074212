"""Helps to test a mapper, a reducer or an InputFormat, with no cluster."""

import copy
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from typing import Any

import cloudpickle

from mr_dask.core.context import BadRecord, StepState, TaskContext, attempt_of, using_context
from mr_dask.core.functions import Pair
from mr_dask.core.sizes import Size
from mr_dask.job_checks import resolve_files
from mr_dask.protocol.file_split import file_splits
from mr_dask.protocol.input import InputFormat
from mr_dask.protocol.planning.context import PlanContext
from mr_dask.protocol.planning.plan import describe_split, make_plan
from mr_dask.protocol.reading import K, V, read_split
from mr_dask.protocol.split import InputSplit
from mr_dask.storage.location import PathLike

__all__ = ["check_input_format", "in_task", "read_splits"]

# Files up to this long are cut at every size, which puts a cut at every place.
_EXHAUSTIVE_LENGTH = 256
_SPLIT_COUNTS = (2, 3, 4, 5, 7, 11, 16, 29, 64, 127, 256, 1009)
# So many that every compressed file is worth indexing.
_MANY_CORES = 1 << 16


class _AnySideOutput(dict[str, Callable[[Pair], None]]):
    """With no job to declare them, every name is that of a side output."""

    def __init__(self) -> None:
        self.written: defaultdict[str, list[Pair]] = defaultdict(list)

    def __contains__(self, name: object) -> bool:
        return True

    def __missing__(self, name: str) -> Callable[[Pair], None]:
        return lambda pair: self.written[name].append(copy.deepcopy(pair))


class InspectedContext(TaskContext):
    """A TaskContext that shows what it has been told.

    Attributes:
        side_outputs: The pairs written to each, by name.
    """

    counters: Counter[str]
    side_outputs: dict[str, list[Pair]]
    bad_records: list[BadRecord]


@contextmanager
def in_task(
    *,
    path: str | None = None,
    partition: int = 0,
    files: Sequence[PathLike] = (),
    max_bad_records: int = 0,
) -> Iterator[InspectedContext]:
    """Within this, `task_context()` works. A generator must be used up within it too.

    `path` and `partition` are the context's. `files`, which are local, and `max_bad_records` are
    as a Job's.
    """
    sides = _AnySideOutput()
    by_name = {os.path.basename(file): file for file in resolve_files(files)}
    step = StepState(files=by_name, max_bad_records=max_bad_records, side_outputs=sides)
    context = InspectedContext(path=path, partition=partition, _step=step)
    context.counters, context.bad_records = step.counters, step.bad_records
    context.side_outputs = sides.written
    with attempt_of(context).as_current(), using_context(context):
        yield context


def read_splits(format: InputFormat[K, V], parallelism: int = 4) -> list[list[tuple[K, V]]]:
    """Each split's pairs, in input order, as planned for `parallelism` cores."""
    return [pairs for _, pairs in _read(format, parallelism)]


def check_input_format(
    format: InputFormat[Any, Any], split_sizes: Iterable[Size] | None = None
) -> None:
    """Check that a file format gives the same records at every split size.

    Raises AssertionError, with the first record that was lost, repeated or changed; and also if
    the input has no records or never split, since that proves nothing.

    Args:
        split_sizes: Default: every size for a tiny input, and a spread of sizes for others.
    """
    unsplit = _read(format._cut_at(), 1)
    expected = [pair for _, pairs in unsplit for pair in pairs]
    if not expected:
        raise AssertionError("The input has no records.\nGive it a file that has several.")
    was_split = False
    for size in _sizes_for(format) if split_sizes is None else split_sizes:
        read = _read(format._cut_at(size), _MANY_CORES)
        _compare(expected, read, size)
        was_split |= any(part.start for split, _ in read for part in file_splits([split]))
    if not was_split:
        raise AssertionError(
            "No file was split at any size, so nothing was checked.\n"
            "Give smaller split_sizes or a larger file, and see that is_splittable is true."
        )


def _read(
    format: InputFormat[K, V], parallelism: int
) -> list[tuple[InputSplit, list[tuple[K, V]]]]:
    splits = make_plan(format, PlanContext(parallelism)).splits
    return [(split, read_split(format, split, place)) for place, split in enumerate(splits)]


def _sizes_for(format: InputFormat[Any, Any]) -> list[int]:
    plan = make_plan(format._cut_at(), PlanContext(_MANY_CORES))
    length = max((layout.plain_length for layout in plan._layouts), default=0)
    if length <= _EXHAUSTIVE_LENGTH:
        return list(range(length, 0, -1))
    return sorted({max(length // count, 1) for count in _SPLIT_COUNTS}, reverse=True)


def _compare(expected: list[Any], read: list[tuple[InputSplit, list[Any]]], size: Size) -> None:
    found = [(split, pair) for split, pairs in read for pair in pairs]
    for place, (wanted, got) in enumerate(zip_longest(expected, found)):
        if wanted is not None and got is not None and _same(wanted, got[1]):
            continue
        split, pair = got or (read[-1][0], None)
        if got is None or any(_same(pair, later) for later in expected[place + 1 :]):
            fault = f"record {place:,} was lost: {wanted!r:.200}"
        elif any(_same(pair, earlier) for earlier in expected[:place]):
            fault = f"a record was repeated: {pair!r:.200}"
        elif wanted is None:
            fault = f"a record was added: {pair!r:.200}"
        else:
            fault = f"record {place:,} changed from {wanted!r:.200} to {pair!r:.200}"
        raise AssertionError(
            f"At split size {size}, {fault}\nThis showed in {describe_split(split)}. "
            "A reader must give just the records that its split owns, each to its end."
        )


def _same(a: Any, b: Any) -> bool:
    try:
        if a == b:
            return True
    except ValueError:  # Arrays have no single answer.
        pass
    # NaN, and objects that lack __eq__, differ from their own copies.
    return bool(cloudpickle.dumps(a) == cloudpickle.dumps(b))
