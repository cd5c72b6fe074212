"""Pickles in which the job's own classes and functions are only referred to.

Code from a script or a notebook is pickled by value. That happens once, with the job. Splits,
values and results then name such code by its place in a table that every process of the run has,
which keeps them small, and leaves the user's classes untouched when results come back.
"""

import functools
import io
import marshal
import pickle
import sys
from collections import Counter
from collections.abc import Callable
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from mr_dask.core.errors import UsageError
from mr_dask.core.randomness import hidden_generators, is_seeded, stand_in
from mr_dask.core.script_classes import ScriptClasses, Unpickler
from mr_dask.core.showing import brief

CACHED_FUNCTION = type(functools.cache(len))


class SharedCode:
    """The table. One that `grows` takes in any code it meets, and so serves one process only."""

    def __init__(
        self,
        table: list[Any] | None = None,
        classes: ScriptClasses | None = None,
        *,
        grows: bool = False,
    ) -> None:
        self.classes = classes or ScriptClasses()
        self.table = table or []
        self._places = {id(code): place for place, code in enumerate(self.table)}
        self._grows = grows
        self.originals: dict[Any, Any] = {}
        self._given = len(self.table)
        self._referred_to: set[int] = set()

    def dumps(self, value: Any) -> bytes:
        stream = io.BytesIO()
        try:
            _ReferringPickler(stream, self).dump(value)
        except (pickle.PicklingError, TypeError, RecursionError) as error:
            raise UsageError(
                f"{brief(value)} cannot be pickled: {error}.\n"
                "Use plain data in its place, such as a list for a generator."
            ) from None
        return stream.getvalue()

    def loads(self, pickled: bytes) -> Any:
        def start() -> Unpickler:
            unpickler = _ResolvingUnpickler(io.BytesIO(pickled))
            unpickler.table = self.table
            return unpickler

        return self.classes.load(start)

    def accept_copies(self, originals: "SharedCode", copies: "SharedCode") -> None:
        """Refer to each of the copies as to its original."""
        for original, copy in zip(originals.table, copies.table, strict=True):
            if id(original) in self._places:
                self._places[id(copy)] = self._places[id(original)]
                self.originals[copy] = original

    def place_of(self, code: Any) -> int | None:
        if self._grows and id(code) not in self._places and not is_importable(code):
            self._places[id(code)] = len(self.table)
            self.table.append(code)
        if (place := self._places.get(id(code))) is not None:
            self._referred_to.add(place)
        return place

    def references(self) -> list[tuple[int, str | None]]:
        """Every place that this process has put in a pickle so far, with its name."""
        return [(place, self.name_at(place)) for place in sorted(self._referred_to.copy())]

    def name_at(self, place: int) -> str | None:
        """By which another run can tell that it has the same code there; None if it cannot."""
        return self._names[place] if place < self._given else None

    @functools.cached_property
    def _names(self) -> list[str | None]:
        names = [f"{code.__module__}:{code.__qualname__}" for code in self.table[: self._given]]
        uses = Counter(names)
        return [name if uses[name] == 1 else None for name in names]


def pack(value: Any) -> tuple[bytes, SharedCode, list[Any]]:
    """`value` with its code; the table; and the modules and code objects that it depends on."""
    stream = io.BytesIO()
    pickler = _PackingPickler(stream)
    # By the time that the table's turn comes, pickling `value` has filled it.
    pickler.dump((value, pickler.table))
    return stream.getvalue(), SharedCode(pickler.table), pickler.dependencies


def unpack(packed: bytes) -> tuple[Any, SharedCode]:
    """A copy with classes of its own. Only `pack`'s table loads values as the user's classes."""
    classes = ScriptClasses(of_one_run=True)
    value, table = classes.loads(packed)
    return value, SharedCode(table, classes)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, obj: Any) -> Any:
        # On its own it would pickle as a name that the worker's __main__ lacks.
        if type(obj) is CACHED_FUNCTION and not is_importable(obj):
            return _cache_again, (obj.__wrapped__, obj.cache_parameters())
        # cloudpickle would leave out the file's name, which a traceback needs.
        if isinstance(obj, CodeType):
            return marshal.loads, (marshal.dumps(obj),)
        return super().reducer_override(obj)


class _PackingPickler(_Pickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.table: list[Any] = []
        self.dependencies: list[Any] = []
        self._generators = hidden_generators()

    def reducer_override(self, obj: Any) -> Any:
        if id(obj) in self._generators and not is_seeded(obj):
            return stand_in, (type(obj),)
        if isinstance(obj, CodeType | ModuleType):
            self.dependencies.append(obj)
        elif isinstance(obj, type | FunctionType | CACHED_FUNCTION):
            if is_importable(obj):
                self.dependencies.append(sys.modules[obj.__module__])
            else:
                self.table.append(obj)
        return super().reducer_override(obj)


class _ReferringPickler(_Pickler):
    def __init__(self, stream: io.BytesIO, code: SharedCode) -> None:
        super().__init__(stream)
        self._code = code

    def reducer_override(self, obj: Any) -> Any:
        # Most of a message is of our own classes, which need none of cloudpickle's searching.
        kind = obj if isinstance(obj, type) else type(obj)
        if str(kind.__module__).startswith("mr_dask.") and is_importable(kind):
            return NotImplemented
        if isinstance(obj, type | FunctionType) and (place := self._code.place_of(obj)) is not None:
            return _from_table, (place,)
        return super().reducer_override(obj)


class _ResolvingUnpickler(Unpickler):
    table: list[Any]

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, _from_table.__name__):
            return self.table.__getitem__
        return super().find_class(module, name)


def _from_table(place: int) -> Any:
    raise pickle.UnpicklingError("this pickle can be read only by the run that made it")


def _cache_again(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def is_importable(code: Any) -> bool:
    name = getattr(code, "__module__", None)
    found = None if name in (None, "__main__") else sys.modules.get(str(name))
    for part in code.__qualname__.split("."):
        found = getattr(found, part, None)
    return found is code
