"""The built-in answers to which reducer a key goes to. Any `f(key, num_reducers)` will do too."""

import operator
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from mr_dask.core.errors import UsageError
from mr_dask.core.showing import brief
from mr_dask.kernel.routing import FunctionRouter, RangeRouter, Router


@dataclass(frozen=True)
class HashPartitioner:
    """The default. Text and bytes go where Hadoop sends them; other keys are spread evenly."""

    def __call__(self, key: Any, num_reducers: int) -> int:
        return Router(num_reducers).partition_of(key)


@dataclass(frozen=True)
class TotalOrderPartitioner:
    """Makes each part's keys come before the next part's.

    The mapper first runs over a sample of the input, to find ranges of about equal size. Long
    keys make the sample smaller, so that it fits in 32 MiB, or in 1 MiB for each reducer.
    """

    def __call__(self, key: Any, num_reducers: int) -> int:
        raise UsageError(
            "TotalOrderPartitioner knows its ranges only while a job runs.\n"
            "Pass it as Job(partitioner=TotalOrderPartitioner())."
        )


def _low_word(bits: int) -> Callable[[Any], int]:
    def hash_code(key: Any) -> int:
        if not -(1 << bits - 1) <= operator.index(key) < 1 << bits - 1:
            raise OverflowError
        return operator.index(key)

    return hash_code


def _bits_of(code: str) -> Callable[[Any], int]:
    # Java gives every NaN the same bits.
    return lambda key: int.from_bytes(struct.pack(code, key if key == key else float("nan")))


# Each Writable's hashCode(), before it is cut to 32 bits.
_HASH_CODES = {
    "ByteWritable": _low_word(8),
    "ShortWritable": _low_word(16),
    "IntWritable": _low_word(32),
    "VIntWritable": _low_word(32),
    "LongWritable": _low_word(64),
    "VLongWritable": _low_word(64),
    "FloatWritable": _bits_of(">f"),
    "DoubleWritable": _bits_of(">d"),
}


@dataclass(frozen=True)
class HadoopPartitioner:
    """Sends a number where Hadoop sends it as this Writable, such as "LongWritable"."""

    writable: str

    def __post_init__(self) -> None:
        if self.writable not in _HASH_CODES:
            raise UsageError(
                f"HadoopPartitioner does not know {self.writable!r}.\nGive one of "
                f"{', '.join(_HASH_CODES)}. For Text and BytesWritable, the default is Hadoop's."
            )

    def __call__(self, key: Any, num_reducers: int) -> int:
        try:
            return (_HASH_CODES[self.writable](key) & 0x7FFFFFFF) % num_reducers
        except (TypeError, OverflowError, struct.error):
            raise UsageError(
                f"The key {brief(key)} does not fit {self.writable}.\n"
                "Yield keys of that type, or use another partitioner."
            ) from None


def router_for(
    partitioner: Any, partitions: int, group_prefix: int, boundaries: Sequence[bytes]
) -> Router:
    if partitioner is None or type(partitioner) is HashPartitioner:
        return Router(partitions, group_prefix)
    if isinstance(partitioner, TotalOrderPartitioner):
        return RangeRouter(partitions, group_prefix, boundaries)
    return FunctionRouter(partitions, group_prefix, partitioner)
