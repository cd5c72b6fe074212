"""Notices state that a task's code keeps from one record to the next."""

import linecache
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pickle import PickleBuffer
from types import FunctionType, MethodType
from typing import Any

from xxhash import xxh3_128

from mr_dask.core.functions import BatchMapper
from mr_dask.core.loading import collector_paused
from mr_dask.core.sizes import MIB, format_size
from mr_dask.tasks.reach.bytecode import ASSIGNED, Chain, Uses
from mr_dask.tasks.reach.contents import DoubtError, array_bytes
from mr_dask.tasks.reach.ownership import attributes_of, counting_as_own, is_library
from mr_dask.tasks.reach.sources import Sources
from mr_dask.tasks.reach.walker import Walker
from mr_dask.tasks.shipping.local_modules import may_be_sent

MAX_BYTES = 64 * MIB
MAX_CPU_SECONDS = 0.3
_WRAPPED = {partial: "func", MethodType: "__func__", BatchMapper: "function"}


class StateWatch:
    """Compares all that `roots` reach with how it was when the watch was made.

    Whatever cannot be compared counts as a change, and a change that was seen once stands. Any
    thread may ask. It cannot see files, servers, or what a library keeps to itself.
    """

    def __init__(self, roots: Sequence[Any]) -> None:
        self._roots = list(roots)
        self._packages = frozenset(filter(None, map(_package_of, self._roots)))
        with counting_as_own(self._packages):
            self._baseline = _take(self._roots)
        self._change = self._baseline.doubt

    def change(self) -> str | None:
        """None if nothing has changed, or else a clause such as "count_words changes seen"."""
        with counting_as_own(self._packages):
            if self._change is None and (change := self._compare()):
                self._change = change
        return self._change

    def _compare(self) -> str | None:
        baseline = self._baseline
        arrived = {path: user for path, user in baseline.absent.items() if _is_loaded(*path[:2])}
        if not arrived:
            return baseline.change_in(_take(self._roots, baseline.absent))
        # What was imported since has no baseline, so its source must vouch for it.
        wider = _take(self._roots)
        change = (
            wider.doubt
            or baseline.change_in(_take(self._roots, baseline.absent))
            or _altered_since_import(arrived)
            or wider.change_in(_take(self._roots, wider.absent))
        )
        if change is None:
            self._baseline = wider
        return change


def _package_of(root: Any) -> str | None:
    """The package that holds a job's step or format is the user's, even if it is installed."""
    kind = type(root)
    if inner := _WRAPPED.get(kind):
        return _package_of(getattr(root, inner))
    if kind is not FunctionType and not any(
        base.__module__.startswith("mr_dask.") for base in kind.__mro__
    ):
        return None
    package = str((root if kind is FunctionType else kind).__module__).partition(".")[0]
    return package if may_be_sent(package) and package not in sys.stdlib_module_names else None


@dataclass
class _Snapshot:
    # The user, name and digest of each variable.
    variables: list[tuple[str, str, int]] = field(default_factory=list)
    # A module's name and a chain of attributes that were not loaded yet, with their user.
    absent: dict[Chain, str] = field(default_factory=dict)
    doubt: str | None = None

    def change_in(self, later: "_Snapshot") -> str | None:
        # The first difference is the cause. It shifts pickle's memo, and so all that follows.
        for before, after in zip(self.variables, later.variables, strict=False):
            if before != after:
                is_new = all(after[:2] != variable[:2] for variable in self.variables)
                user, variable, _ = after if is_new else before
                return f"{user} changes {variable}"
        if later.doubt or len(later.variables) == len(self.variables):
            return later.doubt
        user, variable, _ = max(self.variables, later.variables, key=len)[-1]
        return f"{user} changes {variable}"


# In a large heap, one collection could use up the time that a walk is allowed.
@collector_paused()
def _take(roots: list[Any], skipped: dict[Chain, str] | None = None) -> _Snapshot:
    snapshot, meter = _Snapshot(), _Meter()
    walker = _WatchingWalker(meter, snapshot, skipped or {})
    for root in roots:
        walker.add("the task", f"a {type(root).__name__}", root)
    try:
        for _ in walker.write_each():
            snapshot.variables.append((walker.user, walker.variable, meter.take_digest()))
    except _AssignmentError as assignment:
        snapshot.doubt = str(assignment)
    except Exception as error:  # Such as a dict that another thread is filling.
        snapshot.doubt = walker.explain(error)
    return snapshot


class _AssignmentError(Exception):
    pass


class _Meter:
    """Hashes what it is given, within the limits."""

    def __init__(self) -> None:
        self._hash = xxh3_128()
        self._room = MAX_BYTES
        self._deadline = time.thread_time() + MAX_CPU_SECONDS

    def write(self, data: Any) -> None:
        if type(data) is PickleBuffer:
            data = data.raw()
        self.require(len(data))
        self._room -= len(data)
        if time.thread_time() > self._deadline:
            raise DoubtError(f"takes over {MAX_CPU_SECONDS} s to check for changes")
        self._hash.update(data)

    def require(self, size: int) -> None:
        if size > self._room:
            raise DoubtError(
                f"is too much to check for changes (over {format_size(MAX_BYTES)} in all)"
            )

    def take_digest(self) -> int:
        digest = self._hash.intdigest()
        self._hash.reset()
        return digest


class _WatchingWalker(Walker):
    def __init__(self, meter: _Meter, snapshot: _Snapshot, skipped: dict[Chain, str]) -> None:
        super().__init__(meter)
        self._meter, self._absent, self._skipped = meter, snapshot.absent, skipped

    def describe_object(self, value: Any) -> Any:
        self._meter.require(array_bytes(value))
        return super().describe_object(value)

    def describe_generator(self, hidden: Any) -> Any:
        raise DoubtError("draws on a random generator that the whole process shares")

    def describe_results(self, results: list[Any]) -> Any:
        # Nothing shows whether one was changed between its making and now.
        if results:
            raise DoubtError(
                f"caches an object that could be changed ({type(results[0]).__name__})"
            )

    def meet_assignment(self, user: str, variable: str) -> None:
        raise _AssignmentError(f"{user} assigns {variable}")

    def meet_imports(self, user: str, uses: Uses, package: str | None) -> None:
        for target in uses.imported:
            path = target.absolute(package)
            if path and self._is_followed(user, ("", *path)):
                self.follow(user, sys.modules[path[0]], path)

    def follow_attribute(self, user: str, module: Any, chain: Chain) -> None:
        attributes = attributes_of(module)
        may_load_it = is_library(module) or (
            "__path__" in attributes and "__getattr__" not in attributes
        )
        is_assigned = chain[1:] == (ASSIGNED,)
        path = attributes.get("__name__", ""), *chain
        if is_assigned or not may_load_it or self._is_followed(user, path):
            super().follow_attribute(user, module, chain)

    def _is_followed(self, user: str, path: Chain) -> bool:
        if path not in self._skipped and _is_loaded(*path[:2]):
            return True
        self._absent.setdefault(path, user)
        return False


def _is_loaded(parent: str, name: str) -> bool:
    """A top-level module has the parent ""."""
    if name == "__dict__" or name in attributes_of(sys.modules.get(parent)):
        return True
    module = sys.modules.get(f"{parent}.{name}" if parent else name)
    spec = attributes_of(module).get("__spec__")
    return module is not None and not getattr(spec, "_initializing", False)


def _altered_since_import(arrived: dict[Chain, str]) -> str | None:
    for (parent, *chain), user in arrived.items():
        path = (*parent.split("."), *chain) if parent else tuple(chain)
        # A worker has the lines of the modules that came with the job, but not their files.
        sources = Sources(lambda file: "".join(linecache.getlines(file)))
        try:
            sources.want(path)
            module = next((name for name, _ in sources.altered()), None)
        except Exception:
            module = path[0]
        if module:
            return f"{user} imports {module} as it runs, and may have changed it"
    return None
