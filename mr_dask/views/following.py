"""Shows the progress of a job whose caller is waiting for it."""

import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from mr_dask.core.history import Progress

_QUIET_SECONDS = 2
_REFRESH_SECONDS = 0.25


@contextmanager
def following(progress: Callable[[], Progress], wanted: bool | None) -> Iterator[None]:
    """`wanted` is Job.run's `progress`. A thread draws, since the caller's may run the tasks."""
    caller, began, ended = threading.current_thread(), time.monotonic(), threading.Event()
    # Jobs that several threads run at once would draw over one another.
    if not (wanted or (wanted is None and caller is threading.main_thread())):
        yield
        return

    def follow() -> None:
        if not wanted and ended.wait(_QUIET_SECONDS):
            return
        from mr_dask.views.displays import live_display, progress_display

        tell = partial(print, file=sys.stderr, flush=True)
        display = progress_display(tell, began) if wanted else live_display(began)
        if display is None or _is_in_debugger(caller):
            return
        with suppress(BrokenPipeError), display as show:
            while not (ended.is_set() or _is_in_debugger(caller)):
                show(progress())
                ended.wait(_REFRESH_SECONDS)
            if ended.is_set():
                show(progress())

    (thread := threading.Thread(target=follow, name="mr-dask progress", daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def _is_in_debugger(thread: threading.Thread) -> bool:
    """pdb needs the terminal to itself."""
    frame = sys._current_frames().get(thread.ident or 0)
    return any(each.f_globals.get("__name__") == "bdb" for each, _ in traceback.walk_stack(frame))


def shares_terminal_with_stdout() -> bool:
    """If so, bars would be drawn over what other processes print."""
    return all(stream and stream.isatty() for stream in (sys.stdout, sys.stderr))
