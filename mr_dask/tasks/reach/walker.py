"""One walk over all that some values can reach.

The C pickler does the walking, and writes into a hash. Where it would name one of the user's
functions, classes or modules, it is given what that holds and what its code names. A library's code
is only named, so what a library keeps to itself is not seen.
"""

import builtins
import importlib
import pickle
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import BuiltinFunctionType, CodeType, FunctionType
from typing import Any, Protocol

from mr_dask.core.randomness import hidden_generators
from mr_dask.tasks.reach.bytecode import (
    ASSIGNED,
    IMPORT_BY_NAME,
    OPEN_NAMESPACE,
    Chain,
    Uses,
    uses_of,
)
from mr_dask.tasks.reach.contents import DoubtError, contents_of, mutable_results, opaque
from mr_dask.tasks.reach.ownership import (
    attributes_of,
    is_found_as,
    is_library,
    is_library_class,
    is_module,
    library_of_function,
)
from mr_dask.tasks.shipping.pickling import CACHED_FUNCTION

MISSING = NotImplemented

_DYNAMIC = {id(each) for each in (globals, eval, exec, __import__, importlib.import_module)}
# What Python keeps for itself in a module, in a class, and in the closures of its own decorators.
_BOOKKEEPING = frozenset(
    """__builtins__ __cached__ __doc__ __file__ __loader__ __path__ __spec__ __warningregistry__
    __dict__ __firstlineno__ __slotnames__ __weakref__ _abc_impl _clear_cache
    __annotations_cache__ __classdictcell__ _value2member_map_""".split()  # noqa: SIM905
)
_STANDARD_CACHES = frozenset({"cache_token", "dispatch_cache", "repr_running"})
_HAVE_CACHES = ("dataclasses", "functools", "reprlib")


class Sink(Protocol):
    def write(self, data: Any, /) -> object: ...


def variables_of(namespace: Any) -> dict[str, Any]:
    """Those of a module's or a class's attributes that are not Python's bookkeeping."""
    return {
        name: value
        for name, value in namespace.copy().items()
        # Reading a class's annotations gives it some.
        if name not in _BOOKKEEPING
        and (name not in ("__annotations__", "__annotate_func__") or value)
    }


class Walker(pickle.Pickler):
    """A subclass says what to make of the things that the public methods are told about."""

    def __init__(self, sink: Sink) -> None:
        super().__init__(sink, 5)
        # The function, class or module that uses the variable being written, and its name.
        self.user, self.variable = "", ""
        self._waiting: deque[tuple[str, str, Any]] = deque()
        self._generators = hidden_generators()

    def add(self, user: str, variable: str, value: Any) -> None:
        self._waiting.append((user, variable, value))

    def write_each(self) -> Iterator[None]:
        """Writes what was added and all that it leads to, and yields after each variable."""
        while self._waiting:
            self.user, self.variable, value = self._waiting.popleft()
            if value is sys.modules:
                raise DoubtError("may lead to any module")
            self.dump((self.user, self.variable, value))
            yield

    def explain(self, error: Exception) -> str:
        """A clause on what ended the walk. It quotes no value, which might be a secret."""
        if isinstance(error, RecursionError):
            error = DoubtError("is nested too deeply to inspect")
        elif not isinstance(error, DoubtError):
            error = DoubtError(f"could not be inspected ({type(error).__name__})")
        return f"{self.user} uses {self.variable}, which {error}"

    def describe_code(self, code: CodeType) -> Any:
        return id(code)

    def describe_generator(self, hidden: Any) -> Any:
        """The one behind `random.random` or `numpy.random.rand`."""
        return type(hidden)

    def describe_results(self, results: list[Any]) -> Any:
        """The mutable ones that an `lru_cache` holds."""
        return results

    def meet_module(self, module: str) -> None:
        """One that is used as a whole, or a library of which anything is used."""

    def meet_definition(self, definition: Any) -> None:
        """A function, cached function or class that is not simply a library's."""

    def meet_assignment(self, user: str, variable: str) -> None:
        """Code that assigns a variable which outlives its call."""

    def meet_imports(self, user: str, uses: Uses, package: str | None) -> None:
        pass

    def follow_attribute(self, user: str, module: Any, chain: Chain) -> None:
        attributes, (name, *_) = attributes_of(module), chain
        value = attributes.get(name, MISSING)
        if value is MISSING:
            value = sys.modules.get(f"{attributes.get('__name__')}.{name}", MISSING)
        if name == "__dict__" or (value is MISSING and "__getattr__" in attributes):
            self.add(user, name, module)
        else:
            self.follow(user, value, chain)

    def follow(self, user: str, value: Any, chain: Chain) -> None:
        """`value` is what the chain's first name stands for."""
        name, rest = chain[0], chain[1:]
        if rest[1:] == (ASSIGNED,) and (is_module(value) or issubclass(type(value), type)):
            self.meet_assignment(user, f"{name}.{rest[0]}")
        if rest and is_module(value):
            self.follow_attribute(user, value, rest)
        # The scan of the bytecode has dealt with these, under their usual names.
        elif not (name in IMPORT_BY_NAME and id(value) in _DYNAMIC):
            self.add(user, name, value)

    def reducer_override(self, obj: Any) -> Any:
        # As state, which is written once the object is in the memo, so that cycles end.
        return NotImplemented if obj is tuple else (tuple, (), (self.describe(obj),))

    def describe(self, value: Any) -> Any:
        kind = type(value)
        if id(value) in _DYNAMIC:
            raise DoubtError("may lead to any module")
        if kind is FunctionType:
            return self._function(value)
        if issubclass(kind, type):
            return self._class(value)
        if kind is BuiltinFunctionType:
            if value.__self__ is None or is_module(value.__self__):
                return self._named(value.__module__ or "builtins", value.__qualname__)
            return value.__self__, value.__name__
        if is_module(value):
            return self._module(value)
        if kind is CodeType:
            return self.describe_code(value)
        if kind is CACHED_FUNCTION:
            return self._cached_function(value)
        if value is MISSING:
            return "missing"
        if id(value) in self._generators:
            return self.describe_generator(value)
        if any(value is each for each in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)):
            return "standard stream"
        return self.describe_object(value)

    def describe_object(self, value: Any) -> Any:
        contents = contents_of(value)
        return (
            self._singleton(value, contents) if type(contents) is str else (type(value), contents)
        )

    def _named(self, module: str, name: str) -> str:
        self.meet_module(module)
        return f"{module}:{name}"

    def _is_named_by_library(self, function: Any) -> bool:
        module = function.__module__
        return is_library(sys.modules.get(module)) and is_found_as(
            module, function.__qualname__, function
        )

    def _function(self, function: FunctionType) -> Any:
        library, code = library_of_function(function), function.__code__
        if library and self._is_named_by_library(function):
            return self._named(function.__module__, function.__qualname__)
        self.meet_definition(function)
        # A library's wrapper has the name of the user's function.
        user, uses, namespace = function.__name__, uses_of(code), function.__globals__
        ignored = _STANDARD_CACHES if namespace.get("__name__") in _HAVE_CACHES else frozenset()
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if name not in ignored and name != "__classdict__":
                value = MISSING
                with suppress(ValueError):
                    value = cell.cell_contents
                chains = [chain for chain in uses.variables if chain[0] == name]
                for chain in chains if chains and not uses.is_open else [(name,)]:
                    self.follow(user, value, chain)
        if function.__defaults__ or function.__kwdefaults__:
            self.add(user, "a default argument", (function.__defaults__, function.__kwdefaults__))
        self._add_all(user, f"{user}.", variables_of(vars(function)))
        if library:
            self.meet_module(library)
        elif not ignored:
            self._follow_globals(user, uses, namespace)
        return function.__name__, function.__qualname__, code

    def _follow_globals(self, user: str, uses: Uses, namespace: dict[str, Any]) -> None:
        if uses.untraceable:
            self.user, self.variable = user, uses.untraceable
            raise DoubtError("may lead to any code")
        for name in uses.assigns:
            self.meet_assignment(user, name)
        for chain in uses.globals:
            if (name := chain[0]) in namespace:
                self.follow(user, namespace[name], chain)
            elif name not in OPEN_NAMESPACE:
                value = vars(builtins).get(name, MISSING)
                if type(value) is not BuiltinFunctionType and not (
                    type(value) is type and value.__module__ == "builtins"
                ):
                    self.follow(user, value, chain)
        if uses.is_open:
            self._add_all(user, "", variables_of(namespace))
        if uses.modules:
            self.meet_imports(user, uses, namespace.get("__package__"))

    def _cached_function(self, function: Any) -> Any:
        if hasattr(function, "__qualname__") and self._is_named_by_library(function):
            return self._named(function.__module__, function.__qualname__)
        self.meet_definition(function)
        return self.describe_results(mutable_results(function)), vars(function) | {"__doc__": None}

    def _class(self, kind: type) -> Any:
        if is_library_class(kind):
            return self._named(kind.__module__, kind.__qualname__)
        self.meet_definition(kind)
        self._add_all(kind.__name__, f"{kind.__name__}.", variables_of(vars(kind)))
        return kind.__name__, kind.__qualname__, type(kind), kind.__bases__

    def _module(self, module: Any) -> Any:
        attributes = attributes_of(module)
        name = attributes.get("__name__", "")
        if not is_library(module):
            self._add_all(self.user, f"{name}.", variables_of(attributes))
        elif name in ("random", "numpy.random"):
            self.follow_attribute(self.user, module, ("shuffle",))
        return self._named(name, "")

    def _singleton(self, value: Any, name: str) -> Any:
        attributes = attributes_of(value)
        homes: Iterable[Any] = getattr(value, "__module__", None), type(value).__module__
        if homes == (None, "numpy"):  # A ufunc may not know its module.
            homes = ["numpy", *sys.modules.copy()]
        for home in homes:
            if is_found_as(home, name, value) and is_library(sys.modules[home]):
                return self._named(home, name)
        if "__wrapped__" not in attributes and type(value).__module__ != "typing":
            raise opaque(type(value))
        self.meet_definition(value)
        return type(value), attributes

    def _add_all(self, user: str, prefix: str, variables: dict[str, Any]) -> None:
        self._waiting.extend((user, f"{prefix}{name}", value) for name, value in variables.items())
