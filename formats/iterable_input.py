"""Pairs that are already in memory."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from mr_dask.core.context import TaskContext, attempt_of
from mr_dask.core.errors import UsageError
from mr_dask.protocol.input import InputFormat
from mr_dask.protocol.planning.context import PlanContext
from mr_dask.protocol.planning.splitting import check_split_count, parse_count
from mr_dask.protocol.reading import K, V
from mr_dask.protocol.split import InputSplit


@dataclass(frozen=True)
class PairsSplit(InputSplit):
    start: int
    length: int
    pairs: bytes = field(default=b"", repr=False)

    def _describe(self) -> str:
        return f"pairs {self.start:,} to {self.start + self.length:,}"


class IterableInputFormat(InputFormat[K, V]):
    """The pairs given, or a mapping's items, in `num_splits` runs of equal length."""

    def __init__(self, pairs: Iterable[tuple[K, V]] | Mapping[K, V], num_splits: int = 1) -> None:
        self.num_splits = parse_count(num_splits, "num_splits")
        check_split_count(self.num_splits, "Lower num_splits")
        self.pairs = list(map(_as_pair, pairs.items() if isinstance(pairs, Mapping) else pairs))

    def get_splits(self, context: PlanContext) -> Sequence[InputSplit]:
        import cloudpickle

        count = self.num_splits
        cuts = [len(self.pairs) * number // count for number in range(count + 1)]
        # Pickled, so that each attempt gets a fresh copy, whatever a mapper does to its values.
        return [
            PairsSplit(start, end - start, cloudpickle.dumps(self.pairs[start:end]))
            for start, end in pairwise(cuts)
        ]

    def create_record_reader(self, split: PairsSplit, context: TaskContext) -> list[tuple[K, V]]:
        pairs: list[tuple[K, V]] = attempt_of(context).classes.loads(split.pairs)
        return pairs


def _as_pair(pair: Any) -> tuple[Any, Any]:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise UsageError(
            f"IterableInputFormat was given {pair!r:.80}, which is not a pair.\n"
            "Give (key, value) tuples, such as enumerate(items)."
        )
    return pair[0], pair[1]
