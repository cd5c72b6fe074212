"""The versions of installed packages, and of all that they require."""

import functools
import os
import re
import sys
from collections.abc import Iterable
from importlib import metadata

from mr_dask.core.version import VERSION
from mr_dask.tasks.reach.contents import DoubtError
from mr_dask.tasks.reach.ownership import attributes_of
from mr_dask.tasks.shipping.local_modules import find_module, is_installed

_FIELD = re.compile(r"^(Version|Requires-Dist): *(.*)", re.MULTILINE)
_NAME = re.compile(r"[\w.-]+")


def versions_of(top_levels: Iterable[str]) -> list[tuple[str, str]]:
    """For modules with these top-level names, which need not be imported, or even installed."""
    folders = [path for path in sys.path if is_installed(f"{path}/") and os.path.isdir(path)]
    installed = _installed(tuple((path, os.stat(path).st_mtime_ns) for path in folders))
    versions = {"Python": ".".join(map(str, sys.version_info)), "mr_dask": VERSION}
    waiting = []
    for module in set(top_levels) - sys.stdlib_module_names:
        names = ["mr-dask"] if module == "mr_dask" else installed.providers_of(module)
        if not names and find_module(module)[0]:
            raise DoubtError(f"leads to {module}, which is installed without a version")
        waiting += names
        # An upgrade does not reach a module that is imported already.
        live = attributes_of(sys.modules.get(module)).get("__version__")
        if type(live) is str and all(installed.describe(name)[0] != live for name in names):
            versions[f"imported {module}"] = live
    while waiting:
        if (name := re.sub(r"[-_.]+", "-", waiting.pop()).lower()) not in versions:
            version, build, required = installed.describe(name)
            versions[name] = version + build
            waiting += required
    return sorted(versions.items())


class _Installed:
    def __init__(self) -> None:
        self.describe = functools.cache(_describe)
        self.providers_of = functools.cache(self._providers_of)

    def _providers_of(self, module: str) -> list[str]:
        return [package.name for package, modules in self._top_levels if module in modules]

    @functools.cached_property
    def _top_levels(self) -> list[tuple[metadata.Distribution, set[str]]]:
        # `packages_distributions` takes far longer, and misses a module that is one compiled file.
        found = []
        for package in metadata.distributions():
            files = package.read_text("top_level.txt") or package.read_text("RECORD") or ""
            found.append((package, set(re.findall(r"^\w+", files, re.MULTILINE))))
        return found


@functools.lru_cache(maxsize=1)
def _installed(folders_as_last_changed: object) -> _Installed:
    return _Installed()


def _describe(name: str) -> tuple[str, str, list[str]]:
    """A package's version, what else tells its builds apart, and the names that it requires."""
    try:
        package = metadata.distribution(name)
    except metadata.PackageNotFoundError:
        return "", "", []
    # `package.metadata` would parse the whole README, which takes ten times as long.
    text = package.read_text("METADATA") or package.read_text("PKG-INFO") or ""
    fields, build = _FIELD.findall(text.partition("\n\n")[0]), ""
    # One from a folder or a repository changes with no new version. Its record has its hashes.
    if name != "mr-dask" and package.read_text("direct_url.json"):
        lines = (package.read_text("RECORD") or "").splitlines()
        build = " ".join(sorted(line for line in lines if re.search(r"\.(py|so|pyd),", line)))
    required = [held for field, held in fields if field != "Version" and "extra ==" not in held]
    version = dict(fields).get("Version") or package.version
    return version, build, [found[0] for found in map(_NAME.match, required) if found]
