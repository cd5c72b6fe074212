"""What a piece of code names, assigns and imports, with the code that is nested in it."""

import dis
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib.util import resolve_name
from itertools import takewhile
from types import CodeType
from typing import NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

# A name and the attributes taken from it in a row: `os.path.join` is ("os", "path", "join").
Chain: TypeAlias = tuple[str, ...]
# Ends a chain whose last attribute is assigned or deleted.
ASSIGNED = "="

OPEN_NAMESPACE = frozenset({"globals", "eval", "exec"})
IMPORT_BY_NAME = frozenset({"import_module", "__import__"})
_UNTRACEABLE = frozenset(
    {"__subclasses__", "f_globals", "run_module", "run_path", "spec_from_file_location"}
)
# As pandas, numexpr and DuckDB look up, among their caller's variables, the names in a string.
_READ_NAMES_IN_TEXT = frozenset({"query", "eval", "evaluate", "sql", "execute"})
_LOADS_GLOBAL = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
_LOADS_VARIABLE = ("LOAD_FAST", "LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF")
_NO_EFFECT = {"EXTENDED_ARG", "NOP", "PRECALL", "PUSH_NULL", "COPY"}


class Import(NamedTuple):
    """`attributes` of the module that `level` dots and `module` name."""

    level: int
    module: str
    attributes: Chain = ()

    def then(self, attributes: Chain) -> "Import":
        return self._replace(attributes=self.attributes + attributes)

    def absolute(self, package: str | None) -> Chain:
        """From the top-level package down. Empty if the import cannot work."""
        try:
            module = resolve_name("." * self.level + self.module, package)
        except ImportError:
            return ()
        return (*module.split("."), *self.attributes)


@dataclass
class Uses:
    """The dicts serve as sets whose order is the code's."""

    globals: dict[Chain, None] = field(default_factory=dict)
    variables: dict[Chain, None] = field(default_factory=dict)
    # What it takes from the modules that it imports, and those modules, which it runs.
    imported: dict[Import, None] = field(default_factory=dict)
    modules: dict[Import, None] = field(default_factory=dict)
    # The names that a statement of a module binds, and those of them that are imports.
    binds: set[str] = field(default_factory=set)
    aliases: list[tuple[str, Import]] = field(default_factory=list)
    # Globals, and variables of the closure, that it assigns.
    assigns: list[str] = field(default_factory=list)
    names: set[str] = field(default_factory=set)
    # It may name any global of its module.
    is_open: bool = False
    # The means by which it may reach code that nothing names.
    untraceable: str | None = None


_USES: WeakKeyDictionary[CodeType, Uses] = WeakKeyDictionary()


def uses_of(code: CodeType) -> Uses:
    if (uses := _USES.get(code)) is None:
        uses, local_aliases = Uses(), list[tuple[str, Import]]()
        _scan(code, set(code.co_freevars), uses, local_aliases)
        uses.is_open |= any(chain[0] in OPEN_NAMESPACE for chain in uses.globals)
        uses.untraceable = uses.untraceable or min(_UNTRACEABLE & uses.names, default=None)
        for name, target in local_aliases:
            chains = [chain[1:] for chain in uses.variables if chain[0] == name]
            for attributes in [()] if uses.is_open or "locals" in uses.names else chains:
                uses.imported[target.then(attributes)] = None
        _USES[code] = uses
    return uses


def _scan(code: CodeType, outer: set[str], uses: Uses, aliases: list[tuple[str, Import]]) -> None:
    """`outer` are the variables that outlive the call."""
    uses.names.update(code.co_names)
    steps = [step for step in dis.get_instructions(code) if step.opname not in _NO_EFFECT]
    for at, step in enumerate(steps):
        operation, name = step.opname, step.argval
        if operation in _LOADS_GLOBAL:
            uses.globals[_chain(name, steps, at + 1, uses)] = None
        elif operation.startswith(_LOADS_VARIABLE) or operation.endswith("_LOAD_FAST"):
            # Since Python 3.13, one instruction may name two variables.
            *others, last = name if isinstance(name, tuple) else [name]
            if not operation.startswith("STORE"):
                uses.variables.update({(other,): None for other in others})
            uses.variables[_chain(last, steps, at + 1, uses)] = None
        elif operation in ("STORE_GLOBAL", "DELETE_GLOBAL") or (
            operation in ("STORE_DEREF", "DELETE_DEREF") and name in outer
        ):
            uses.assigns.append(name)
        elif operation == "STORE_NAME" and code.co_name == "<module>":
            uses.binds.add(name)
        elif operation == "IMPORT_NAME":
            uses.modules[Import(steps[at - 2].argval, name)] = None
            for store, target in _bindings(steps, at):
                bound = store.argval[0] if isinstance(store.argval, tuple) else store.argval
                if target == (0, "sys", ("modules",)) or (
                    IMPORT_BY_NAME.intersection(target.attributes) - {bound}
                ):
                    uses.untraceable = bound
                if code.co_name == "<module>":
                    uses.aliases.append((bound, target))
                elif store.opname in ("STORE_GLOBAL", "STORE_NAME") or bound in outer:
                    uses.imported[target] = None
                else:
                    aliases.append((bound, target))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            _scan(constant, outer.intersection(constant.co_freevars), uses, aliases)
        elif isinstance(constant, str) and _READ_NAMES_IN_TEXT.intersection(code.co_names):
            uses.globals.update({(word,): None for word in re.findall(r"[^\W\d]\w*", constant)})


def _bindings(
    steps: Sequence[dis.Instruction], at: int
) -> Iterator[tuple[dis.Instruction, Import]]:
    """For the import at this place, each instruction that stores a name, and what it stores."""
    level, names, module = (step.argval for step in steps[at - 2 : at + 1])
    if names == ("*",):
        yield steps[at]._replace(argval="*"), Import(level, module)
        return
    stores = (step for step in steps[at:] if step.opname.startswith("STORE_"))
    if names:
        yield from zip(stores, (Import(level, module, (name,)) for name in names), strict=False)
    else:
        is_renamed = steps[at + 1].opname == "IMPORT_FROM"
        yield next(stores), Import(0, module if is_renamed else module.partition(".")[0])


def _chain(name: str, steps: Sequence[dis.Instruction], at: int, uses: Uses) -> Chain:
    chain = [name]
    while steps[at].opname in ("LOAD_ATTR", "LOAD_METHOD"):
        chain.append(steps[at].argval)
        at += 1
    if steps[at].opname in ("STORE_ATTR", "DELETE_ATTR"):
        chain += steps[at].argval, ASSIGNED
    elif chain[-1] in IMPORT_BY_NAME:
        arguments = list(takewhile(lambda step: step.opname != "CALL", steps[at : at + 2]))
        module = arguments[0].argval if [a.opname for a in arguments] == ["LOAD_CONST"] else None
        if isinstance(module, str) and not module.startswith("."):
            top_level = module.partition(".")[0]
            uses.imported[Import(0, module)] = uses.modules[Import(0, module)] = None
            uses.imported[Import(0, top_level if chain[-1] == "__import__" else module)] = None
        else:
            uses.untraceable = chain[-1]
    elif chain[:2] == ["sys", "modules"]:
        if steps[at].argval == "__name__":
            uses.is_open = True
        else:
            uses.untraceable = "sys.modules"
        return ("sys",)
    return tuple(chain)
