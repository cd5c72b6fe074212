"""Keeps importable the modules that users' pickles may name, though their contents have moved."""

import sys
from importlib import import_module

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
        sys.modules[f"mr_dask.{former}"] = import_module(f"mr_dask.{present}")
    # The module itself is still in use.
    for name in ("Sum", "Min", "Max"):
        setattr(folds, name, getattr(built_in, name))
