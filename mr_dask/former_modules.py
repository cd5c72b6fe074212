"""Keeps importable the modules that users' pickles may name, though their contents have moved."""

import sys
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

from mr_dask.aggregators import built_in
from mr_dask.kernel import folds

_MOVED = {
    "protocol.plan": "result",
    "protocol.splitting": "protocol.planning.splitting",
    "storage.seek_index": "storage.seek.index",
    **{
        f"formats.{name}_{side}": f"formats.{name}.{side}"
        for name in ("avro", "csv", "json_lines", "pairs", "parquet", "sequence_file")
        for side in ("input", "output")
    },
}


def alias_former_modules() -> None:
    for former, present in _MOVED.items():
        alias = sys.modules[f"mr_dask.{former}"] = ModuleType(f"mr_dask.{former}")
        vars(alias)["__getattr__"] = partial(_look_up, f"mr_dask.{present}")
    # The module itself is still in use.
    for name in ("Sum", "Min", "Max"):
        setattr(folds, name, getattr(built_in, name))


def _look_up(module: str, name: str) -> Any:
    if name.startswith("__"):  # Tools ask every loaded module for these, which must load nothing.
        raise AttributeError(name)
    return getattr(import_module(module), name)
