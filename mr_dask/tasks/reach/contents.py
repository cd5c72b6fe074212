"""What an object holds, found without running any of the user's code.

A library's object holds what it would pickle, which leaves out its caches. The user's holds all its
attributes, whatever its `__getstate__` would hide.
"""

import copyreg
import enum
import functools
import gc
import logging
import struct
import sys
import types
import typing
from collections.abc import Callable
from typing import Any

from mr_dask.tasks.reach.ownership import attributes_of, is_compiled, is_library_class


class DoubtError(Exception):
    """What cannot be vouched for. The message follows "uses x, which ..."."""


def _descriptor(value: Any) -> tuple[Any, ...]:
    return value.__objclass__, value.__name__


_HOLDS: dict[type, Callable[[Any], Any]] = {
    types.MethodType: lambda method: (method.__self__, method.__func__),
    types.MethodWrapperType: lambda method: (method.__self__, method.__name__),
    types.MethodDescriptorType: _descriptor,
    types.ClassMethodDescriptorType: _descriptor,
    types.WrapperDescriptorType: _descriptor,
    types.GetSetDescriptorType: _descriptor,
    types.MemberDescriptorType: _descriptor,
    types.MappingProxyType: gc.get_referents,
    type({}.keys()): gc.get_referents,
    type({}.values()): gc.get_referents,
    type({}.items()): gc.get_referents,
    staticmethod: lambda method: method.__func__,
    classmethod: lambda method: method.__func__,
    property: lambda held: (held.fget, held.fset, held.fdel),
    functools.cached_property: lambda held: held.func,
    struct.Struct: lambda layout: layout.format,
    typing.TypeVar: lambda variable: variable.__name__,
    logging.Logger: lambda logger: logger.name,
    logging.RootLogger: lambda logger: logger.name,
}
_AS_BUILT_IN: dict[type, Callable[[Any], Any]] = {
    object: lambda value: None,
    dict: lambda value: list(dict.items(value)),
    list: list.copy,
    tuple: lambda value: list(tuple.__iter__(value)),
    set: lambda value: set(set.__iter__(value)),
    frozenset: lambda value: set(frozenset.__iter__(value)),
    str: str.__str__,
    bytes: bytes.hex,
    int: int.__int__,
    float: float.hex,
}
_PICKLING_HOOKS = ("__reduce_ex__", "__reduce__", "__getstate__", "__getnewargs__")
_SCALARS = {type(None), bool, int, float, complex, str, bytes, range, type, object}
_MODULES_OF_VALUES = {"datetime", "decimal", "fractions", "ipaddress", "pathlib", "re", "uuid"}
_MODULES_OF_VALUES |= {"logging", "zoneinfo"}


def contents_of(value: Any) -> Any:
    """A tuple or, for an object that pickles as a global of its module, that name."""
    kind = type(value)
    if holds := _HOLDS.get(kind):
        return (holds(value),)
    compiled = next(filter(is_compiled, kind.__mro__))
    if hasattr(compiled, "__next__"):
        raise opaque(kind)
    if is_library_class(kind):
        return _as_pickled(value)
    if as_built_in := _AS_BUILT_IN.get(compiled):
        return as_built_in(value), _fields(value)
    own = [vars(base) for base in kind.__mro__ if not is_library_class(base)]
    if any(hook in attributes for attributes in own for hook in _PICKLING_HOOKS):
        raise opaque(kind)
    return _as_pickled(value), _fields(value)


def _as_pickled(value: Any) -> Any:
    kind = type(value)
    try:
        reduce = copyreg.dispatch_table.get(kind)
        reduced = reduce(value) if reduce else kind.__reduce_ex__(value, 5)  # type: ignore[call-arg]
    except Exception:
        raise opaque(kind) from None
    if isinstance(reduced, str):
        return reduced
    return *reduced[:3], *(list(items or ()) for items in reduced[3:5])


def _fields(value: Any) -> tuple[dict[str, Any], list[Any]]:
    attributes, slots = attributes_of(value), []
    if issubclass(type(value), enum.Flag):  # It remembers its complement.
        attributes = {name: held for name, held in attributes.items() if name != "_inverted_"}
    for base in type(value).__mro__:
        if "__slots__" in vars(base):
            for name, slot in vars(base).items():
                if type(slot) is types.MemberDescriptorType:
                    try:
                        slots.append((name, slot.__get__(value)))
                    except AttributeError:
                        continue
    return attributes, slots


def opaque(kind: type) -> DoubtError:
    return DoubtError(f"holds an object that cannot be inspected ({kind.__name__})")


def array_bytes(value: Any) -> int:
    """The size of a NumPy array or an Arrow value, which pickling might copy before it writes."""
    for module, name in ("numpy", "ndarray"), ("pyarrow", "Table"), ("pyarrow", "Array"):
        kind = attributes_of(sys.modules.get(module)).get(name)
        if kind and issubclass(type(value), kind):
            return int(kind.nbytes.__get__(value))
    return 0


def mutable_results(cached_function: Any) -> list[Any]:
    """Those in an `lru_cache`, which only the garbage collector can list."""
    held = gc.get_referents(cached_function)
    own = attributes_of(cached_function)
    cache = next(each for each in reversed(held) if type(each) is dict and each is not own)
    if cached_function.cache_info().maxsize is None:
        results = list(cache.values())
    else:
        not_results = {id(cache), id(own), id(cached_function.__wrapped__), *map(id, list(cache))}
        results = [each for each in held if id(each) not in not_results]
    return [each for each in results if type(each) not in _SCALARS and not _is_immutable(each)]


def _is_immutable(value: Any) -> bool:
    kind = type(value)
    if kind in _SCALARS or issubclass(kind, enum.Enum):
        return True
    if issubclass(kind, tuple | frozenset):
        items = tuple.__iter__(value) if issubclass(kind, tuple) else frozenset.__iter__(value)
        return all(map(_is_immutable, items))
    if getattr(vars(kind).get("__dataclass_params__"), "frozen", False):
        attributes, slots = _fields(value)
        return all(map(_is_immutable, [*attributes.values(), *slots]))
    return kind.__module__.partition(".")[0] in _MODULES_OF_VALUES
