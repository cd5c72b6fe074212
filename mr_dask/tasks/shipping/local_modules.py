"""On the client: finds the user's own modules that a job needs, so that they can travel with it.

A module is the user's own if it is a source file outside Python's library and installed packages.
Imports are read from the code, so those inside functions count too.
"""

import dis
import functools
import linecache
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.machinery import EXTENSION_SUFFIXES, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

# Workers are running these already, even if the client has them as editable checkouts.
_NEVER_SENT = {"__main__", "mr_dask", "dask", "distributed", "fsspec", "cloudpickle"}
# Those of another environment, or of `pip install --user`, are known only by these names.
_INSTALL_FOLDERS = {"site-packages", "dist-packages"}


@dataclass(frozen=True)
class SourceModule:
    path: str
    source: bytes

    @property
    def is_package(self) -> bool:
        return Path(self.path).name == "__init__.py"


@dataclass(frozen=True)
class Bundle:
    """Modules by name; and, for tracebacks, the lines of scripts that were pickled by value."""

    modules: dict[str, SourceModule]
    scripts: dict[str, list[str]]


def find_local_modules(dependencies: Iterable[Any]) -> Bundle:
    """`dependencies` are the modules and code objects that the job's pickle holds."""
    bundle, wanted, seen = Bundle({}, {}), [], set()
    for dependency in dependencies:
        if isinstance(dependency, ModuleType):
            wanted.append(dependency.__name__)
        else:
            file = dependency.co_filename
            main = vars(sys.modules["__main__"])
            package = main.get("__package__") if file == main.get("__file__") else None
            wanted += _imports(dependency, package)
            if not is_installed(file):
                bundle.scripts[file] = linecache.getlines(file)
    while wanted:
        if (name := wanted.pop()) in seen or not may_be_sent(name.partition(".")[0]):
            continue
        seen.add(name)
        parent = name.rpartition(".")[0]
        wanted += [parent] if parent else []
        path, _ = find_module(name)
        if path and path.endswith(".py") and not is_installed(path) and Path(path).is_file():
            module = bundle.modules[name] = SourceModule(path, Path(path).read_bytes())
            wanted += _imports_of_source(module, name if module.is_package else parent)
    compiled = _packages_with_extensions() if bundle.modules else set()
    for name in [name for name in bundle.modules if name.partition(".")[0] in compiled]:
        del bundle.modules[name]
    return bundle


def may_be_sent(top_level: str) -> bool:
    return top_level not in _NEVER_SENT and top_level not in sys.builtin_module_names


def find_module(name: str) -> tuple[str | None, list[str]]:
    """A module's file and, for a package, its folders. Nothing is imported."""
    if module := sys.modules.get(name):
        return vars(module).get("__file__"), list(vars(module).get("__path__", ()))
    parent, _, last = name.rpartition(".")
    if not parent:
        spec = find_spec(name)
    else:
        folders = find_module(parent)[1]
        spec = PathFinder.find_spec(last, folders) if folders else None
        if spec and spec.origin is None:  # A namespace package, which looks itself up by name.
            return None, [str(Path(folder, last)) for folder in folders]
    return (spec.origin, list(spec.submodule_search_locations or ())) if spec else (None, [])


def is_installed(path: str) -> bool:
    return path.startswith(_library_folders()) or not _INSTALL_FOLDERS.isdisjoint(Path(path).parts)


@functools.cache
def _library_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), sysconfig.get_path("platstdlib")]
    return tuple(f"{folder}/" for folder in [*folders, *site.getsitepackages()])


def _packages_with_extensions() -> set[str]:
    """These cannot be sent as source, so the workers must have them installed."""
    return {
        name.partition(".")[0]
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType
        and str(vars(module).get("__file__")).endswith(tuple(EXTENSION_SUFFIXES))
    }


@functools.lru_cache(maxsize=1024)
def _imports_of_source(module: SourceModule, package: str) -> tuple[str, ...]:
    try:
        return tuple(_imports(compile(module.source, module.path, "exec"), package))
    except SyntaxError:  # The worker will say so, if the job does import it.
        return ()


def _imports(code: CodeType, package: str | None) -> Iterator[str]:
    """The names of all that the code might import. Some will be attributes, or nothing."""
    operands: list[Any] = []
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            level, names = operands[-2:]
            try:
                module = resolve_name("." * level + instruction.argval, package)
            except ImportError:
                continue
            yield module
            yield from (f"{module}.{name}" for name in names or () if name != "*")
        if instruction.opname != "EXTENDED_ARG":
            operands.append(instruction.argval)
    imports_by_name = not {"import_module", "__import__"}.isdisjoint(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _imports(constant, package)
        elif imports_by_name and isinstance(constant, str):
            yield from [constant] * all(map(str.isidentifier, constant.split(".")))
