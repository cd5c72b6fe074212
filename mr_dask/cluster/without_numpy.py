"""Imports Dask without NumPy, which is a seventh of that import and which most jobs never use.

Dask wants it only for buffers that need no zeroing, and takes bytearrays if it is not there.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _Refusal:
    """For that one module of Dask's. Any other that asks for NumPy may need it."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "numpy":
            spec = getattr(sys.modules.get("distributed.protocol.utils"), "__spec__", None)
            if getattr(spec, "_initializing", False):
                raise ModuleNotFoundError(name=name)


@contextmanager
def without_numpy() -> Iterator[None]:
    if threading.active_count() > 1:  # Another thread's import could be refused too.
        yield
        return
    sys.meta_path.insert(0, refusal := _Refusal())
    try:
        yield
    finally:
        sys.meta_path.remove(refusal)
