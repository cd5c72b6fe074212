"""Keeps the random generators that belong to a process from being copied with a job.

`from random import random` gives a method of one hidden generator, as NumPy's `rand` does. Copies
of it would all draw the same numbers. A user who makes a generator, or seeds a hidden one, may be
counting on just that, so those are copied like any other value.
"""

import copy
import functools
import os
import random
import sys
from contextlib import suppress
from typing import Any, TypeVar

from mr_dask.core.sizes import MIB

T = TypeVar("T")

# Python's generator as it was before the script ran. A fork seeds it anew.
_unseeded = random.Random()
_unseeded.setstate(random.getstate())
os.register_at_fork(after_in_child=lambda: _unseeded.setstate(random.getstate()))
# Eight million floats, which take a fifth of a second to draw again.
_MEBIBYTES_SEARCHED = 64


def hidden_generators() -> dict[int, Any]:
    """By their ids."""
    found = {}
    for name in ("random", "numpy.random"):
        with suppress(KeyError, AttributeError):  # Not imported, or another thread is importing it.
            generator = sys.modules[name].shuffle.__self__
            found[id(generator)] = generator
    return found


def is_seeded(hidden: Any) -> bool:
    if not isinstance(hidden, random.Random):
        return sys.modules["numpy.random"].get_bit_generator().seed_seq is None
    # Seeding leaves no mark here, but it does leave the sequence that the process began with.
    upcoming, original, drawn = copy.copy(hidden).randbytes(16), copy.copy(_unseeded), b""
    for _ in range(_MEBIBYTES_SEARCHED):
        if upcoming in (drawn := drawn[-len(upcoming) :] + original.randbytes(MIB)):
            return False
    return True


def stand_in(kind: type) -> Any:
    """What a worker has in place of an unseeded hidden generator: a new one, for the run."""
    return _never_copied(kind)()


@functools.cache
def _never_copied(kind: type) -> type:
    return type(kind.__name__, (kind,), {"__deepcopy__": lambda self, memo: self})


def deep_copy(value: T) -> T:
    """As copy.deepcopy, but an unseeded hidden generator is shared."""
    copied: dict[int, Any] = {}
    own = copy.deepcopy(value, copied)
    hidden = hidden_generators()
    shared = {key: hidden[key] for key in hidden if key in copied and not is_seeded(hidden[key])}
    return copy.deepcopy(value, shared) if shared else own
