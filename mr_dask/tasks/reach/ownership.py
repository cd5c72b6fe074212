"""Tells the user's code, which is walked, from a library's, which is only named."""

import functools
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from mr_dask.tasks.shipping.local_modules import is_installed, may_be_sent

_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8
_own_packages = ContextVar("own_packages", default=frozenset[str]())


def attributes_of(value: Any) -> dict[str, Any]:
    """As `vars`, but it runs no `__getattribute__`, which might load a lazy module."""
    try:
        attributes: dict[str, Any] = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    return attributes


def is_module(value: Any) -> bool:
    return issubclass(type(value), ModuleType)


def is_library(module: Any) -> bool:
    attributes = attributes_of(module)
    return is_library_file(attributes.get("__name__", "__main__"), attributes.get("__file__"))


@contextmanager
def counting_as_own(packages: frozenset[str]) -> Iterator[None]:
    """Within it, these top-level packages are the user's, though they are installed."""
    token = _own_packages.set(packages)
    try:
        yield
    finally:
        _own_packages.reset(token)


def is_library_file(module: str, file: str | None) -> bool:
    return (
        _is_installed_module(module, file) and module.partition(".")[0] not in _own_packages.get()
    )


@functools.lru_cache(maxsize=4096)
def _is_installed_module(module: str, file: str | None) -> bool:
    top_level = module.partition(".")[0]
    if top_level == "__main__":
        return False
    if not may_be_sent(top_level):
        return True
    if file:
        return is_installed(file)
    # A compiled package may make submodules that have no file.
    parent = attributes_of(sys.modules.get(top_level)).get("__file__")
    return is_installed(parent) if parent else top_level in sys.stdlib_module_names


def is_found_as(module: Any, name: str, value: Any) -> bool:
    """Whether pickle would send just this name."""
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = attributes_of(found).get(part)
    return found is value or (
        type(found) in (staticmethod, classmethod) and found.__func__ is value
    )


def library_of_function(function: FunctionType) -> str | None:
    """The module that holds its code. A copy that came by value has globals of its own."""
    module = sys.modules.get(name := function.__globals__.get("__name__", ""))
    return name if attributes_of(module) is function.__globals__ and is_library(module) else None


def is_library_class(kind: type) -> bool:
    if not kind.__flags__ & _HEAP_TYPE or kind.__flags__ & _IMMUTABLE_TYPE:
        return True
    return is_library(sys.modules.get(kind.__module__)) and (
        is_found_as(kind.__module__, kind.__qualname__, kind) or is_compiled(kind)
    )


def is_compiled(kind: type) -> bool:
    """Its instances may hold more than their attributes."""
    return not kind.__flags__ & _HEAP_TYPE or type(vars(kind).get("__new__")) is BuiltinFunctionType
