"""The parts of the user's modules that some names depend on, read from source. Nothing is imported.

They are the statements that bind those names, those that do more than bind a name, and in turn all
that these depend on.
"""

import builtins
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from mr_dask.tasks.reach.bytecode import Chain, Import, Uses
from mr_dask.tasks.reach.canonical import digest_of
from mr_dask.tasks.reach.contents import DoubtError
from mr_dask.tasks.reach.ownership import attributes_of, is_library_file, is_module
from mr_dask.tasks.reach.statements import Statement, statements_of
from mr_dask.tasks.reach.walker import MISSING, variables_of
from mr_dask.tasks.shipping.local_modules import find_module


@dataclass
class Excerpt:
    """`statements` are all of the module's, and `chosen` those that count."""

    name: str
    package: str
    source: bytes | str
    statements: list[Statement]
    is_compiled: bool
    chosen: set[Statement] = field(default_factory=set)
    # The empty chain stands for the whole module.
    wanted: dict[Chain, None] = field(default_factory=dict)

    def in_order(self) -> list[Statement]:
        return [statement for statement in self.statements if statement in self.chosen]


class Sources:
    def __init__(self, read: Callable[[str], bytes | str]) -> None:
        self._read = read
        self._excerpts: dict[str, Excerpt | None] = {}
        # Top-level names of the other modules that the excerpts use.
        self.libraries: set[str] = set()

    @property
    def excerpts(self) -> list[Excerpt]:
        return [excerpt for excerpt in self._excerpts.values() if excerpt]

    def want(self, path: Chain) -> None:
        """`path` leads from a top-level package to a module, or to something in one."""
        if path:
            self._want(path[0], path[1:])

    def want_imports(self, uses: Uses, package: str | None) -> None:
        self._run_imports(uses, package)
        for target in uses.imported:
            self.want(target.absolute(package))

    def altered(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Each imported module whose wanted variables may not be what its source would give."""
        for excerpt in self.excerpts:
            if (module := sys.modules.get(excerpt.name)) is not None:
                live = _wanted_variables(excerpt, attributes_of(module))
                if live and not _is_as_new(excerpt, live, attributes_of(module)):
                    yield excerpt.name, live

    def _want(self, module: str, chain: Chain) -> None:
        if (excerpt := self._open(module)) is None:
            self.libraries.add(module.partition(".")[0])
            return
        if chain[:1] == ("__dict__",):
            chain = ()
        if chain in excerpt.wanted:
            return
        excerpt.wanted[chain] = None
        if chain and excerpt.package == module and self._open(inner := f"{module}.{chain[0]}"):
            self._want(inner, chain[1:])
        # Whatever imports a module also makes it an attribute of its package.
        for other in [] if chain else self.excerpts:
            if other.name.rpartition(".")[0] == module:
                self._want(other.name, ())
        for statement in excerpt.statements:
            uses = statement.uses
            for name, target in uses.aliases:
                if name == "*":
                    self._choose(excerpt, statement)
                    self._want_import(excerpt, target, chain)
                    self._want_import(excerpt, target, ("__all__",))
                elif not chain or name == chain[0]:
                    self._want_import(excerpt, target, chain[1:])
            if not chain or not {chain[0], "__getattr__"}.isdisjoint([*uses.binds, *uses.assigns]):
                self._choose(excerpt, statement)

    def _want_import(self, excerpt: Excerpt, target: Import, chain: Chain) -> None:
        self.want(target.then(chain).absolute(excerpt.package))

    def _choose(self, excerpt: Excerpt, statement: Statement) -> None:
        if statement in excerpt.chosen:
            return
        excerpt.chosen.add(statement)
        uses = statement.uses
        if uses.untraceable:
            raise DoubtError(f"may lead to any code, through {uses.untraceable} in {excerpt.name}")
        for chain in [()] if uses.is_open else uses.globals:
            self._want(excerpt.name, chain)
        self.want_imports(uses, excerpt.package)

    def _run_imports(self, uses: Uses, package: str | None) -> None:
        for target in [*uses.modules, *(target for _, target in uses.aliases)]:
            path = target.absolute(package)
            for length in range(1, len(path) + 1):
                excerpt = self._open(".".join(path[:length]))
                if excerpt is None or excerpt.package != excerpt.name:
                    break

    def _open(self, module: str) -> Excerpt | None:
        """None for a library's module, or one that does not exist."""
        if module in self._excerpts:
            return self._excerpts[module]
        self._excerpts[module] = None
        path, folders = find_module(module)
        if module == "__main__" or not (path or folders or module in sys.modules):
            return None
        if path in ("built-in", "frozen") or is_library_file(
            module, path or next(iter(folders), None)
        ):
            return None
        source = self._read(path) if path else ""
        is_compiled = bool(path and not path.endswith(".py"))
        statements = [] if is_compiled else statements_of(source)
        package = module if folders else module.rpartition(".")[0]
        excerpt = self._excerpts[module] = Excerpt(module, package, source, statements, is_compiled)
        for statement in statements:
            if not statement.only_binds:
                self._choose(excerpt, statement)
            elif statement.uses.aliases:
                self._run_imports(statement.uses, package)
        if (parent := self._excerpts.get(module.rpartition(".")[0])) and () in parent.wanted:
            self._want(module, ())
        return excerpt


def _wanted_variables(excerpt: Excerpt, namespace: dict[str, Any]) -> dict[str, Any]:
    """A module that one of them holds has an excerpt of its own, so here it is only named."""
    variables, wanted = variables_of(namespace), {}
    names = variables if () in excerpt.wanted else [chain[0] for chain in excerpt.wanted]
    for name in sorted(names):
        value = variables.get(name, MISSING)
        if is_module(value):
            value = attributes_of(value).get("__name__")
            if value == f"{excerpt.name}.{name}":
                continue
        if value is not MISSING:
            wanted[name] = value
    return wanted


def _is_as_new(excerpt: Excerpt, live: dict[str, Any], namespace: dict[str, Any]) -> bool:
    """Runs the excerpt apart from the module, if that can do no harm, and compares."""
    if not all(statement.is_harmless for statement in excerpt.chosen):
        return False
    fresh = {name: namespace.get(name) for name in ("__name__", "__package__", "__file__")}
    fresh["__builtins__"] = vars(builtins) | {"__import__": _import_nothing_new}
    try:
        for statement in excerpt.in_order():
            exec(statement.code, fresh)
        return digest_of(_wanted_variables(excerpt, fresh)) == digest_of(live)
    except Exception:
        return False


def _import_nothing_new(name: str, scope: Any, _: Any, names: Any, level: int) -> Any:
    module = ".".join(Import(level, name).absolute(scope.get("__package__")))
    if module not in sys.modules:
        raise ModuleNotFoundError(module)
    return sys.modules[module if names else module.partition(".")[0]]
