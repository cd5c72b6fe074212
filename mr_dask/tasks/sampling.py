"""Boundaries for a total order, from the keys that the mapper gives for a sample of its input.

The sample is read in windows on an even grid over all of the input, so sorted input is no harder
than any other, and the boundaries do not depend on how the input was split.
"""

import bisect
import itertools
import random
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from mr_dask.core.functions import Pair
from mr_dask.core.sizes import KIB, MIB
from mr_dask.kernel.keys import encode_key
from mr_dask.protocol.input import InputFormat
from mr_dask.protocol.split import InputSplit

_WINDOWS_PER_PARTITION = 64
_WINDOWS_PER_TASK = 64
_KEYS_PER_PARTITION = 4_000
_MAX_KEYS = 1_000_000
# The whole sample may take this much, or more if so many keys of an ordinary size need it.
_SAMPLE_BYTES = 32 * MIB
_ORDINARY_KEY_BYTES = 256


@dataclass(frozen=True)
class Probe:
    """One sampling task's splits, each byte of which stands for `weight` bytes of the input."""

    splits: Sequence[InputSplit]
    weight: float = 1


@dataclass(frozen=True)
class SampleSize:
    """The most that one sampling task keeps."""

    keys: int = 0
    total_bytes: int = 0


@dataclass(frozen=True)
class Sample:
    """Some of the `seen` keys, as order bytes. A very long one is cut short."""

    keys: Sequence[bytes]
    seen: int


def plan_probes(
    input_format: InputFormat[Any, Any], splits: Sequence[InputSplit], partitions: int
) -> list[Probe]:
    seekable, probes = [], []
    for split in splits:
        if split.length and input_format._narrow(split, 0, 1):
            seekable.append(split)
        else:
            probes.append(Probe([split]))
    starts = [0, *itertools.accumulate(split.length for split in seekable)]
    total = starts.pop()
    stride = max(16 * KIB, total // (_WINDOWS_PER_PARTITION * partitions))
    width = min(MIB, max(16 * KIB, stride // 200))
    windows = range((stride - width) // 2, total, stride)
    for first in range(0, len(windows), _WINDOWS_PER_TASK):
        pieces = []
        for at in windows[first : first + _WINDOWS_PER_TASK]:
            end = min(at + width, total)
            while at < end:
                index = bisect.bisect_right(starts, at) - 1
                length = min(end, starts[index] + seekable[index].length) - at
                pieces.append(input_format._narrow(seekable[index], at - starts[index], length))
                at += length
        probes.append(Probe([piece for piece in pieces if piece], stride / width))
    return probes


def sample_size(partitions: int, tasks: int) -> SampleSize:
    tasks = max(tasks, 1)
    keys = max(100, min(_MAX_KEYS, _KEYS_PER_PARTITION * partitions) // tasks)
    return SampleSize(keys, max(_SAMPLE_BYTES // tasks, keys * _ORDINARY_KEY_BYTES))


def take_sample(pairs: Iterable[Pair], size: SampleSize) -> Sample:
    """A reservoir, which gives up places at random while its keys are too large."""
    draw = random.Random(0).random
    keys: list[bytes] = []
    places, room, longest, seen = size.keys, size.total_bytes, size.total_bytes // 4, 0
    for seen, (key, _) in enumerate(pairs, 1):
        if seen <= places:
            keys.append(kept := encode_key(key)[0][:longest])
        elif (place := int(draw() * seen)) < places:
            room += len(keys[place])
            keys[place] = kept = encode_key(key)[0][:longest]
        else:
            continue
        room -= len(kept)
        while room < 0:
            room += len(keys.pop(int(draw() * len(keys))))
            places = len(keys)
    return Sample(keys, seen)


def choose_boundaries(samples: Iterable[tuple[Sample, float]], partitions: int) -> list[bytes]:
    """The first key of each partition but the first, given each sample with its probe's weight."""
    weights: defaultdict[bytes, float] = defaultdict(float)
    for sample, weight in samples:
        for key in sample.keys:
            weights[key] += weight * sample.seen / len(sample.keys)
    if not (keys := sorted(weights)):
        return []
    totals = list(itertools.accumulate(map(weights.__getitem__, keys)))
    shares = (totals[-1] * partition / partitions for partition in range(1, partitions))
    return [keys[bisect.bisect_right(totals, share)] for share in shares]
