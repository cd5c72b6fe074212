"""On a worker: makes a job's own modules importable under their real names, for one run.

A process has one `sys.modules`. So when two runs bring different modules of one name, they take
turns; and whatever the worker had under those names is put back afterwards.
"""

import linecache
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import ClassVar

from mr_dask.tasks.shipping.local_modules import Bundle


class Importer(MetaPathFinder, Loader):
    """One bundle's modules. Runs with equal bundles share an Importer, and so need not wait."""

    _turn: ClassVar = threading.Condition()
    _open: ClassVar[list["Importer"]] = []

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._top_levels = {name.partition(".")[0] for name in bundle.modules}
        self._namespaces: set[str] = set()
        # Ours while we are not installed, and the worker's own while we are.
        self._set_aside: dict[str, ModuleType] = {}
        self._runs = self._users = 0

    @classmethod
    def open(cls, bundle: Bundle) -> "Importer":
        with cls._turn:
            importer = next((each for each in cls._open if each._bundle == bundle), None)
            if importer is None:
                cls._open.append(importer := cls(bundle))
            importer._runs += 1
            return importer

    def close(self) -> None:
        with self._turn:
            self._runs -= 1
            if not self._runs:
                self._open.remove(self)
                self._uninstall()
                for file in self._bundle.scripts:
                    linecache.cache.pop(file, None)
                self._turn.notify_all()

    @contextmanager
    def in_effect(self, poll: Callable[[], None]) -> Iterator[None]:
        try:
            self._take_turn(poll)
            yield
        finally:
            self._end_turn()

    @contextmanager
    def lent(self, poll: Callable[[], None]) -> Iterator[None]:
        """Within `in_effect`: let other runs have their turns meanwhile."""
        self._end_turn()
        try:
            yield
        finally:
            self._take_turn(poll)

    def _take_turn(self, poll: Callable[[], None]) -> None:
        """Even if `poll` raises, the turn must be ended."""
        with self._turn:
            try:
                while any(rival._users for rival in self._rivals()):
                    self._turn.wait(0.1)
                    poll()
                if self._runs and self not in sys.meta_path:
                    self._install()
            finally:
                self._users += 1

    def _end_turn(self) -> None:
        with self._turn:
            self._users -= 1
            self._turn.notify_all()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] not in self._top_levels:
            return None
        own = PathFinder.find_spec(name, path)
        if (module := self._bundle.modules.get(name)) is None:
            if own or not any(each.startswith(f"{name}.") for each in self._bundle.modules):
                return None
            self._namespaces.add(name)
            return ModuleSpec(name, None, is_package=True)
        # Where the worker has the very same file, data that lies beside it can be found.
        same = own and own.origin and Path(own.origin).read_bytes() == module.source
        file = own.origin if own and own.origin and same else module.path
        spec = ModuleSpec(name, self, origin=file)
        spec.has_location = True
        if module.is_package:
            spec.submodule_search_locations = [str(Path(file).parent)]
        return spec

    def exec_module(self, module: ModuleType) -> None:
        source, file = self._bundle.modules[module.__name__].source, str(module.__file__)
        _remember_lines(file, decode_source(source).splitlines(keepends=True))
        exec(compile(source, file, "exec", dont_inherit=True), vars(module))

    def _rivals(self) -> list["Importer"]:
        others = (each for each in self._open if each is not self)
        return [other for other in others if other._top_levels & self._top_levels]

    def _install(self) -> None:
        for rival in self._rivals():
            rival._uninstall()
        for file, lines in self._bundle.scripts.items():
            _remember_lines(file, lines)
        self._swap_modules()
        sys.meta_path.insert(0, self)

    def _uninstall(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)
            self._swap_modules()

    def _swap_modules(self) -> None:
        names = [name for name in list(sys.modules) if self._top_levels and self._owns(name)]
        incoming, self._set_aside = self._set_aside, {name: sys.modules.pop(name) for name in names}
        sys.modules.update(incoming)
        # A namespace package that stays must not go on naming a module that has gone.
        for name in {*names, *incoming}:
            parent, _, last = name.rpartition(".")
            if parent in sys.modules and not self._owns(parent):
                with suppress(AttributeError):
                    delattr(sys.modules[parent], last)
                if name in incoming:
                    setattr(sys.modules[parent], last, incoming[name])

    def _owns(self, name: str) -> bool:
        if name.partition(".")[0] not in self._top_levels:
            return False
        mine = name in self._bundle.modules or name in self._namespaces
        return mine or ("." in name and self._owns(name.rpartition(".")[0]))


def _remember_lines(file: str, lines: list[str]) -> None:
    # With no modification time, linecache never looks for the file, which may not be here.
    linecache.cache[file] = (sum(map(len, lines)), None, lines, file)
