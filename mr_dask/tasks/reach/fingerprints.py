"""A name for some code and the values that it uses, which changes whenever its results might."""

import sys
from pathlib import Path
from types import FunctionType
from typing import Any

from mr_dask.core.randomness import hidden_generators, is_seeded
from mr_dask.tasks.reach.bytecode import Chain, Uses
from mr_dask.tasks.reach.canonical import CanonicalWalker
from mr_dask.tasks.reach.contents import DoubtError, contents_of
from mr_dask.tasks.reach.ownership import attributes_of, is_found_as, is_library, is_module
from mr_dask.tasks.reach.sources import Sources
from mr_dask.tasks.reach.versions import versions_of

_PLAIN_DATA = (bool, int, float, str, bytes, tuple, list, dict, set, frozenset)


class Unfingerprintable(Exception):  # noqa: N818
    """Its message is a clause for the user, such as "f uses db, which holds ..."."""


def fingerprint(value: Any) -> str:
    """The same in every process for the same code, values and versions. It imports nothing.

    The user's modules count twice: as this process has them, and as their source is on disk, which
    is what workers get. It cannot see what the code reads by itself (files, the clock, the
    environment), what a library keeps to itself, or which packages the workers have.
    """
    walker = _FingerprintWalker()
    try:
        return walker.take(value)
    except Exception as error:
        raise Unfingerprintable(walker.explain(error)) from error


def _read(file: str) -> bytes:
    return Path(file).read_bytes()


class _FingerprintWalker(CanonicalWalker):
    def __init__(self) -> None:
        super().__init__()
        # Of the modules that this process holds, and of those that the code imports as it runs.
        self._held, self._imported = Sources(_read), Sources(_read)

    def take(self, value: Any) -> str:
        self.add("the task", f"a {type(value).__name__}", value)
        self.write_all()
        self._write_altered_modules()
        excerpts = [*self._held.excerpts, *self._imported.excerpts]
        for excerpt in excerpts:
            if code := [statement.code for statement in excerpt.in_order()]:
                self.add("the task", excerpt.name, code)
            elif excerpt.is_compiled:
                self.add("the task", excerpt.name, excerpt.source)
        self.write_all()
        libraries = self._held.libraries | self._imported.libraries
        self.user, self.variable = "the task", "an import"
        if "__main__" in self._imported.libraries:
            raise DoubtError("leads to the script itself")
        for hidden in hidden_generators().values():
            if type(hidden).__module__.partition(".")[0] in libraries and is_seeded(hidden):
                self.add("the task", "a random generator", contents_of(hidden))
        self.add("the task", "packages", versions_of(libraries - {"__main__"}))
        if self.reads_docstrings:
            self.add("the task", "docstrings", [self.docstrings, [e.source for e in excerpts]])
        self.write_all()
        return self.hash.hexdigest()

    def _write_altered_modules(self) -> None:
        """A module that is just as its source makes it adds nothing by having been imported."""
        written: set[tuple[str, str]] = set()
        while fresh := {
            (module, name): held
            for module, variables in self._imported.altered()
            for name, held in variables.items()
            if (module, name) not in written
        }:
            written.update(fresh)
            for (module, name), held in fresh.items():
                self.add("the task", f"{module}.{name}", held)
            self.write_all()

    def meet_module(self, module: str) -> None:
        self._held.want(tuple(module.split(".")))

    def meet_definition(self, definition: Any) -> None:
        super().meet_definition(definition)
        module = getattr(definition, "__module__", None)
        name = getattr(definition, "__qualname__", "")
        if module and is_found_as(module, name, definition):
            self._held.want((*module.split("."), name.partition(".")[0]))

    def meet_imports(self, user: str, uses: Uses, package: str | None) -> None:
        self._imported.want_imports(uses, package)
        for target in uses.imported:
            top_level, *chain = target.absolute(package) or [""]
            if chain and is_library(module := sys.modules.get(top_level)):
                self._follow_library(user, module, tuple(chain), is_held=module is sys)

    def follow_attribute(self, user: str, module: Any, chain: Chain) -> None:
        name = attributes_of(module).get("__name__", "")
        self.add(user, "a module", name)
        if is_library(module):
            self.meet_module(name)
            self._follow_library(user, module, chain, is_held=True)
        else:
            self._held.want((*name.split("."), *chain))
            super().follow_attribute(user, module, chain)

    def _follow_library(self, user: str, module: Any, chain: Chain, *, is_held: bool) -> None:
        """Its version speaks for a library, loaded or not, but for what the user has put in it."""
        value = attributes_of(module).get(chain[0])
        if is_module(value) and chain[1:]:
            self._follow_library(user, value, chain[1:], is_held=is_held)
        elif value is sys.modules:
            self.add(user, chain[0], value)
        elif type(value) is FunctionType:
            home = sys.modules.get(value.__globals__.get("__name__", ""))
            if home and not is_library(home):
                self.add(user, chain[0], value)
        elif is_held and type(value) in _PLAIN_DATA and value is not sys.path:
            self.add(user, chain[0], value)
