"""Unpickling that never changes a class which exists already.

cloudpickle sends a script's class by value, under a random id. Left to itself, it keeps one class
per id in each process, and every load overwrites that class's attributes and methods. Two runs of
one script would share it. This is the only module that knows cloudpickle's private names.
"""

import io
import pickle
from collections.abc import Callable, MutableMapping
from functools import partial
from typing import Any
from weakref import WeakSet

_COPIES: WeakSet[type] = WeakSet()


class Unpickler(pickle.Unpickler):
    """For `ScriptClasses.load`, which sets its attributes."""

    known: MutableMapping[str, type] | None
    made: dict[str, type]

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if module.startswith("cloudpickle."):
            # The memo keeps these, so a reference to `self` would leave a cycle for each load.
            if name in ("_make_skeleton_class", "_make_skeleton_enum"):
                known = _cloudpickle()._DYNAMIC_CLASS_TRACKER_BY_ID
                return partial(
                    _class, known if self.known is None else self.known, self.made, found
                )
            if name == "_class_setstate":
                return partial(_fill_if_new, self.made, found)
        return found


class ScriptClasses:
    """The by-value classes of one run, or of this process. The first definition of each stands."""

    def __init__(self, *, of_one_run: bool = False) -> None:
        self._known: dict[str, type] | None = {} if of_one_run else None

    def loads(self, pickled: bytes) -> Any:
        return self.load(lambda: Unpickler(io.BytesIO(pickled)))

    def load(self, start: Callable[[], Unpickler]) -> Any:
        while True:
            unpickler = start()
            unpickler.known, unpickler.made = self._known, {}
            value = unpickler.load()
            if not unpickler.made or self._adopt(unpickler.made):
                return value

    def _adopt(self, made: dict[str, type]) -> bool:
        """False if another thread has made one of these classes meanwhile."""
        cloudpickle = _cloudpickle()
        of_process = cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID
        known = of_process if self._known is None else self._known
        with cloudpickle._DYNAMIC_CLASS_TRACKER_LOCK:
            if any(class_id in known for class_id in made):
                return False
            for class_id, new in made.items():
                known[class_id] = new
                # Pickled again, it names the class that it was copied from.
                cloudpickle._DYNAMIC_CLASS_TRACKER_BY_CLASS[new] = class_id
                # A mapper's own `pickle.loads` finds the original if it is here, else the newest.
                if (holder := of_process.get(class_id)) is None or holder in _COPIES:
                    of_process[class_id] = new
                    _COPIES.add(new)
        return True


def _class(
    known: MutableMapping[str, type], made: dict[str, type], make: Callable[..., type], *given: Any
) -> type:
    *definition, class_id, extra = given
    if (found := made.get(class_id, known.get(class_id))) is None:
        found = made[class_id] = make(*definition, None, extra)
    return found


def _fill_if_new(made: dict[str, type], fill: Callable[..., Any], target: type, state: Any) -> None:
    if any(target is new for new in made.values()):
        fill(target, state)


def _cloudpickle() -> Any:
    from cloudpickle import cloudpickle  # `import mr_dask` does not pay for it.

    return cloudpickle
