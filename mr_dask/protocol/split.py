"""The base of every split."""

from collections.abc import Mapping, Sequence


class InputSplit:
    """The input of one map task. It is pickled to reach its worker.

    Attributes:
        length: Its size, usually in bytes. The largest splits start first.
        hosts: The machines that hold it, best first.
        estimated: True if it only stands in for what a scan would find, in a plan to be shown.
    """

    length: int = 0
    hosts: Sequence[str] = ()
    estimated: bool = False

    def _describe(self) -> str:
        """A name for reports. Not the repr, which might hold anything."""
        return f"{type(self).__name__} of length {self.length:,}"

    def _host_bytes(self) -> Mapping[str, int]:
        """How much of `length` each host holds."""
        return dict.fromkeys(self.hosts, self.length)

    def _members(self) -> Sequence["InputSplit"]:
        """The splits that this one combines."""
        return ()
