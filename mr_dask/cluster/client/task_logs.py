"""Shows what tasks have printed and logged. Many workers together get the rate of one."""

import logging
import sys
import time
from contextlib import suppress

from mr_dask.tasks.logs import LINES_PER_SECOND, LogBatch, LogLine, RateLimit
from mr_dask.views.wording import counted, printable

_SECONDS_BETWEEN_NOTES = 10


class TaskLogs:
    def __init__(self) -> None:
        self._limit = RateLimit()
        self._dropped = 0
        self._next_note = 0.0

    def show(self, batch: LogBatch) -> None:
        self._dropped += batch.dropped
        for line in batch.lines:
            if self._limit.allows_a_line():
                _show(line)
            else:
                self._dropped += 1
        if time.monotonic() >= self._next_note:
            self.note_dropped()

    def note_dropped(self) -> None:
        if self._dropped:
            count, rate = counted(self._dropped, "line"), f"{LINES_PER_SECOND} a second"
            _print(f"[mr_dask] Left out {count} from the tasks, over the limit of {rate}.")
            self._dropped, self._next_note = 0, time.monotonic() + _SECONDS_BETWEEN_NOTES


def _show(line: LogLine) -> None:
    text = printable(f"[{line.task}] {line.text}")
    if line.logger is None:
        _print(text)
    elif (logger := logging.getLogger(line.logger)).isEnabledFor(line.level):
        logger.handle(logger.makeRecord(line.logger, line.level, "(task)", 0, text, (), None))


def _print(text: str) -> None:
    with suppress(OSError, ValueError):  # Nobody is listening, but the job must go on.
        print(text, file=sys.stderr, flush=True)
