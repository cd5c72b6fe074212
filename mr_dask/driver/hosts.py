"""Whether a worker is near a split. Dask would compare names as text, so we resolve them."""

import functools
import socket

from mr_dask.protocol.planning.plan import bytes_on_hosts
from mr_dask.protocol.split import InputSplit


class HostNames:
    """Remembers its answers, for one run."""

    def __init__(self) -> None:
        self.resolve = functools.cache(_resolve)

    def bytes_held(self, split: InputSplit) -> dict[str, int]:
        return {self.resolve(host): count for host, count in bytes_on_hosts(split).items()}

    def near(self, split: InputSplit) -> tuple[str, ...]:
        """The hosts that hold enough of the split to be worth waiting for."""
        held = self.bytes_held(split)
        most = max(held.values(), default=0)
        return tuple(host for host, count in held.items() if 2 * count > most)


def _resolve(host: str) -> str:
    try:
        return socket.gethostbyname(host)
    except (OSError, UnicodeError):
        return host
