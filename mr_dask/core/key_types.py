"""The user's own types within keys: named tuples, and the members of enums."""

from enum import Enum, Flag
from typing import Any

from mr_dask.core.errors import UsageError
from mr_dask.core.script_classes import ScriptClasses

# Only a class that is defined anew for each record gets this far.
_MAX_REMEMBERED = 10_000
_AS_BUILT_IN: dict[type, Any] = {
    int: int.__int__,
    str: str.__str__,
    float: float.__float__,
    bytes: bytes.__bytes__,
    tuple: tuple,
}


class KeyTypes:
    """Pickles and unpickles each of them once, with a `pickler` that has `dumps` and `loads`."""

    def __init__(self, pickler: Any = None) -> None:
        self.pickler = pickler or _ByValue()
        # By identity, since members of two enums may be equal. Each is kept alive beside its entry.
        self._described: dict[int, tuple[Any, Any]] = {}
        self._found: dict[bytes, Any] = {}

    def describe_tuple(self, kind: type) -> Any:
        """The pickle of a named tuple's class."""
        if id(kind) not in self._described:
            if any(
                getattr(kind, name) is not getattr(tuple, name) for name in ("__eq__", "__lt__")
            ):
                raise UsageError(
                    f"A key cannot be of type {kind.__name__}, which compares in its own way.\n"
                    "Use a tuple of what it compares."
                )
            _remember(self._described, id(kind), (kind, self.pickler.dumps(kind)))
        return self._described[id(kind)][1]

    def describe_member(self, member: Enum) -> Any:
        """Its pickle; whether it equals only itself; and a plain key that ranks as it does."""
        if id(member) not in self._described:
            pickled, value = self.pickler.dumps(member), _equal_value(member)
            rank = self._place_of(member) if value is None else value
            _remember(self._described, id(member), (member, (pickled, value is None, rank)))
        return self._described[id(member)][1]

    def find(self, pickled: bytes) -> Any:
        if pickled not in self._found:
            _remember(self._found, pickled, self.pickler.loads(pickled))
        return self._found[pickled]

    def _place_of(self, member: Enum) -> tuple[str, str, int]:
        """Other processes know its class only by name."""
        kind: Any = type(member)
        name = kind.__qualname__, kind.__module__
        table = getattr(self.pickler, "table", ())
        if sum((code.__qualname__, code.__module__) == name for code in table) > 1:
            raise UsageError(
                f"The job has two enums named {kind.__name__}, whose keys would be mixed up.\n"
                "Define it once, or rename one."
            )
        if isinstance(member, Flag):
            return *name, member.value
        is_ordered = any("__lt__" in vars(base) for base in kind.__mro__[:-1])
        return *name, (sorted(kind) if is_ordered else list(kind)).index(member)


def _equal_value(member: Enum) -> Any:
    """What a member of an IntEnum or the like equals. None for one that has no such value."""
    for base, as_built_in in _AS_BUILT_IN.items():
        if isinstance(member, base):
            return as_built_in(member)
    is_mixed_in = type(member).__eq__ is not object.__eq__
    is_known = type(member.value).__module__ in ("datetime", "decimal", "uuid")
    return member.value if is_mixed_in and is_known else None


def _remember(known: dict[Any, Any], key: Any, value: Any) -> None:
    if len(known) >= _MAX_REMEMBERED:
        known.clear()
    known[key] = value


class _ByValue:
    """For keys outside any run."""

    def dumps(self, value: Any) -> Any:
        import cloudpickle

        return cloudpickle.dumps(value)

    def loads(self, pickled: bytes) -> Any:
        return ScriptClasses().loads(pickled)
