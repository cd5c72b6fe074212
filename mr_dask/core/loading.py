"""Keeps the garbage collector out of work that it would only slow, such as importing Dask."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Importing leaves no garbage, and searching for some takes a tenth of its time."""
    was_enabled = gc.isenabled()
    before = len(sys.modules)
    if was_enabled:  # If not, another thread's pause may be just ending.
        gc.disable()
    try:
        yield
    finally:
        # This makes all objects old at once, where two collections would. It would also thaw
        # what the program has frozen.
        if len(sys.modules) > before and not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()
