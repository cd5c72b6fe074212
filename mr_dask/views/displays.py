"""Live progress: bars on a terminal or in a notebook, and an occasional plain line elsewhere."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TextIO

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from mr_dask.core.history import Progress
from mr_dask.views.progress import progress_html, progress_line, stage_rows
from mr_dask.views.wording import counted, format_seconds

Display = Callable[[Progress], None]

_SECONDS_BETWEEN_LINES = 5


def live_display(began: float) -> AbstractContextManager[Display] | None:
    """One that redraws itself and then vanishes. None if there is no notebook or terminal."""
    console = Console(file=sys.stderr)
    if console.is_jupyter:
        return _cell(began)
    if sys.stderr and sys.stderr.isatty() and not console.is_dumb_terminal:
        return _bars(console, began)
    return None


def progress_display(tell: Callable[[str], None], began: float) -> AbstractContextManager[Display]:
    return live_display(began) or nullcontext(PlainLines(tell))


class PlainLines:
    """A line whenever a stage ends, and every few seconds while something moves."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell
        self._line = ""
        self._stages_done: int | None = None
        self._next_time = 0.0

    def __call__(self, progress: Progress) -> None:
        rows, line = stage_rows(progress), progress_line(progress)
        stages_done = sum(done == 1 for _, done, _ in rows)
        is_due = stages_done != self._stages_done or time.monotonic() >= self._next_time
        if line and line != self._line and is_due:
            self._tell(line)
            self._line, self._stages_done = line, stages_done
            self._next_time = time.monotonic() + _SECONDS_BETWEEN_LINES


@contextmanager
def _cell(began: float) -> Iterator[Display]:
    from IPython.display import display

    handle = display({"text/plain": ""}, raw=True, display_id=True)

    def show(progress: Progress) -> None:
        html = progress_html(progress, time.monotonic() - began)
        handle.update({"text/html": html, "text/plain": progress_line(progress)}, raw=True)

    try:
        yield show
    finally:
        handle.update({"text/plain": ""}, raw=True)


@contextmanager
def _bars(console: Console, began: float) -> Iterator[Display]:
    bars, guards = _Bars(console), {}
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) and stream.isatty():
            guards[name] = _GuardedStream(stream, bars)
            setattr(sys, name, guards[name])
    try:
        yield lambda progress: bars.draw(_draw(progress, time.monotonic() - began))
    finally:
        bars.erase()
        for name, guard in guards.items():
            if getattr(sys, name) is guard:
                setattr(sys, name, guard.stream)


class _Bars:
    """They make way for whatever is printed. rich's own way would rewrap it, and upset pdb."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._live: Live | None = None
        self._is_mid_line = False
        self._lock = threading.RLock()

    def draw(self, picture: RenderableType) -> None:
        with self._lock:
            if self._is_mid_line:
                return
            if self._live is None:
                self._live = Live(
                    console=self._console,
                    auto_refresh=False,
                    transient=True,
                    redirect_stdout=False,
                    redirect_stderr=False,
                )
                self._live.start()
            self._live.update(picture, refresh=True)

    def erase(self) -> None:
        with self._lock:
            live, self._live = self._live, None
            if live:
                live.stop()

    def write_above(self, stream: TextIO, text: str) -> int:
        with self._lock:
            self.erase()
            self._is_mid_line = not text.endswith("\n") if text else self._is_mid_line
            return stream.write(text)


class _GuardedStream:
    def __init__(self, stream: TextIO, bars: _Bars) -> None:
        self.stream, self._bars = stream, bars

    def write(self, text: str) -> int:
        return self._bars.write_above(self.stream, text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


def _draw(progress: Progress, seconds: float) -> RenderableType:
    workers = f" on {counted(progress.workers, 'worker')}" if progress.workers else ""
    table = Table.grid(padding=(0, 2))
    for label, done, detail in stage_rows(progress):
        bar = ProgressBar(total=1, completed=done, width=24, complete_style="blue")
        table.add_row(Text(label), bar, Text(f"{int(100 * done):3}%"), Text(detail, style="dim"))
    return Group(Text(f"{progress.state.capitalize()}{workers}, {format_seconds(seconds)}"), table)
