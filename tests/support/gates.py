"""Marker files, with which a test holds a task in another process at a chosen point."""

import time
import uuid
from dataclasses import dataclass
from pathlib import Path

from distributed import get_worker


def eventually(condition, seconds=60):
    """Wait until `condition()` is true, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still false after {seconds} s: {condition}")
        time.sleep(0.02)
    return value


@dataclass(frozen=True)
class Gate:
    folder: Path

    def wait(self):
        """In a task: sign in, and wait for the gate to open."""
        if not self._is_open():
            self.folder.mkdir(exist_ok=True)
            (draft := self.folder / uuid.uuid4().hex).write_text(get_worker().address)
            draft.rename(draft.with_suffix(".arrived"))
            eventually(self._is_open)

    def arrivals(self, at_least=1):
        """The addresses of the workers whose tasks have come to the gate."""
        eventually(lambda: len(list(self.folder.glob("*.arrived"))) >= at_least)
        return [path.read_text() for path in self.folder.glob("*.arrived")]

    def open(self):
        self.folder.mkdir(exist_ok=True)
        (self.folder / "open").touch()

    def _is_open(self):
        return (self.folder / "open").exists()
