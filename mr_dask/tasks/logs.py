"""What tasks print and log, on its way to the client: the terms that both ends go by."""

import logging
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

MAX_LINE_LENGTH = 4000
LINES_AT_ONCE = 1000
LINES_PER_SECOND = 100
# Their debugging lines quote requests, with the tokens and signatures in them.
_STORE_LIBRARIES = {"adlfs", "aiobotocore", "azure", "botocore", "fsspec", "gcsfs", "google"}
_STORE_LIBRARIES |= {"oauthlib", "requests_oauthlib", "s3fs", "urllib3", "webhdfs"}

# Tells an open file from any other on any machine: host, device and inode.
FileIdentity: TypeAlias = tuple[str, int, int]


@dataclass(frozen=True)
class LogLine:
    """A line that was printed has no `logger`."""

    task: str
    text: str
    logger: str | None = None
    level: int = logging.NOTSET


@dataclass(frozen=True)
class LogBatch:
    lines: Sequence[LogLine] = ()
    dropped: int = 0


@dataclass(frozen=True)
class LogPolicy:
    """What the client wants to hear, and where its own output goes.

    Attributes:
        levels: Those that are set in the client, by logger.
        stdout_is_taken: No worker may print there, even one that has inherited it.
    """

    levels: Mapping[str, int]
    stdout: FileIdentity | None
    stderr: FileIdentity | None
    stdout_is_taken: bool

    def wants(self, record: logging.LogRecord) -> bool:
        name = record.name
        while name not in self.levels:
            name = name.rpartition(".")[0]
        return record.levelno >= self.levels[name] and not _is_dasks(record.name)


class RateLimit:
    def __init__(self) -> None:
        self._room, self._time = float(LINES_AT_ONCE), time.monotonic()

    def allows_a_line(self) -> bool:
        last, self._time = self._time, time.monotonic()
        self._room = min(self._room + (self._time - last) * LINES_PER_SECOND, LINES_AT_ONCE)
        is_allowed = self._room >= 1
        self._room -= is_allowed
        return is_allowed


def policy_of_this_process(stdout_is_taken: bool) -> LogPolicy:
    return LogPolicy(logging_levels(), identify(1), identify(2), stdout_is_taken)


def logging_levels() -> dict[str, int]:
    """The levels that are set in this process, by logger. The root's name is empty."""
    loggers = {"": logging.root, **logging.root.manager.loggerDict}
    levels = {
        name: logger.level
        for name, logger in loggers.items()
        if isinstance(logger, logging.Logger) and (logger.level or not name) and not _is_dasks(name)
    }
    for name in {*levels, *_STORE_LIBRARIES}:
        if name.partition(".")[0] in _STORE_LIBRARIES:
            levels[name] = max(logging.getLogger(name).getEffectiveLevel(), logging.INFO)
    return levels


def identify(descriptor: int) -> FileIdentity | None:
    try:
        status = os.fstat(descriptor)
    except OSError:  # It is closed.
        return None
    return os.uname().nodename, status.st_dev, status.st_ino


def _is_dasks(logger_name: str) -> bool:
    """These stay each process's own affair."""
    return logger_name.partition(".")[0] in ("distributed", "tornado", "bokeh", "asyncio")
