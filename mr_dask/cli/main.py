"""The `mr-dask` command's entry. Its subcommands load only once a run's cluster is loading too."""

import gc
import signal
import sys
from collections.abc import Sequence
from typing import Any

from mr_dask.cli.head_start import head_start
from mr_dask.core.loading import collector_paused


def main(arguments: Sequence[str] | None = None) -> None:
    # A job that is told to end, or loses its terminal, cleans up as it does after Ctrl-C.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) != signal.SIG_IGN:  # As under nohup.
            signal.signal(ending, signal.default_int_handler)
    with head_start(sys.argv[1:] if arguments is None else arguments):
        with collector_paused():
            from mr_dask.cli.commands import app

            gc.freeze()  # What is loaded so far stays, so no collection need search it.
        app(arguments, prog_name="mr-dask")


def __getattr__(name: str) -> Any:
    """`app` is also found here, where it was released."""
    if name != "app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from mr_dask.cli.commands import app

    return app
