"""A run's published values. Most workers get a large one from a peer, to spare the scheduler."""

from collections import defaultdict

from mr_dask.core.sizes import KIB, MIB

# Below these a second request costs more than it saves. Above, a worker could not keep a copy.
RELAYED_SIZES = range(4 * KIB, 16 * MIB)
_FAN_OUT = 8


class PublishedValues:
    def __init__(self) -> None:
        self.values: dict[str, bytes] = {}
        self._askers: defaultdict[str, list[str]] = defaultdict(list)

    def get(self, name: str, worker: str | None) -> bytes | str | None:
        """The value; or, given the `worker` that asks, perhaps another that has asked before."""
        value = self.values.get(name)
        if worker is None or value is None or len(value) not in RELAYED_SIZES:
            return value
        askers = self._askers[name]
        askers.append(worker)
        parent = (len(askers) - 1) // _FAN_OUT - 1
        return value if parent < 0 else askers[parent]
