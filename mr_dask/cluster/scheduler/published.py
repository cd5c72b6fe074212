"""A run's published values. Most workers get a large one from a peer, to spare the scheduler."""

from collections import defaultdict
from collections.abc import Container

from mr_dask.core.sizes import KIB, MIB

# Below these a second request costs more than it saves. Above, a worker could not keep a copy.
RELAYED_SIZES = range(4 * KIB, 16 * MIB)
_FAN_OUT = 8


class PublishedValues:
    """`present` is a live view of the workers that can still pass a value on."""

    def __init__(self, present: Container[str]) -> None:
        self.values: dict[str, bytes] = {}
        self._present = present
        self._askers: defaultdict[str, list[str]] = defaultdict(list)

    def get(self, name: str, worker: str | None) -> bytes | str | None:
        """The value; or, given the `worker` that asks, perhaps another that has asked before."""
        value = self.values.get(name)
        if worker is None or value is None or len(value) not in RELAYED_SIZES:
            return value
        askers = self._askers[name]
        askers.append(worker)
        parent = (len(askers) - 1) // _FAN_OUT - 1
        return askers[parent] if parent >= 0 and askers[parent] in self._present else value
