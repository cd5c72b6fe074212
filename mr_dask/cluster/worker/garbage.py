"""Frees what an ended run has left in a worker.

A job's functions and their globals refer to each other, so only the collector can free them. It
goes by the number of objects and not their size, and may let a hundred large jobs pile up.
"""

import gc

import psutil

from mr_dask.core.sizes import MIB

# A collection stops the worker for some tens of milliseconds, so small jobs share one.
_GROWTH_WORTH_COLLECTING = 16 * MIB

_least_since_collection = 0


def collect_if_grown() -> None:
    global _least_since_collection
    resident = psutil.Process().memory_info().rss
    _least_since_collection = min(_least_since_collection, resident)
    if resident - _least_since_collection > _GROWTH_WORTH_COLLECTING:
        gc.collect()
        _least_since_collection = psutil.Process().memory_info().rss
