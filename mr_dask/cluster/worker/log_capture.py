"""Gathers what attempts print and log, for the client.

A process has one `sys.stdout` and one tree of loggers. So hooks stand there while any run is open,
and act only in the context of an attempt. What they gather still goes where it would have gone,
unless the client's own output goes there too, where it would show twice.
"""

import logging
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, TextIO

from mr_dask.storage.location import redact
from mr_dask.tasks.logs import MAX_LINE_LENGTH, LogBatch, LogLine, LogPolicy, RateLimit, identify

_STDOUT, _STDERR = 1, 2
# Of a longer line, this much is searched for credentials, so that the cut cannot hide one.
_MAX_HELD = 2 * MAX_LINE_LENGTH


class LogCapture:
    """One run's, in one process. With no policy it gathers nothing."""

    _open: ClassVar[list[LogPolicy]] = []
    _hooks: ClassVar = ExitStack()
    _hooks_lock: ClassVar = threading.Lock()

    def __init__(self, policy: LogPolicy | None) -> None:
        self.policy = policy
        self._lines: list[LogLine] = []
        self._dropped = 0
        self._limit = RateLimit()
        self._lock = threading.RLock()  # A finalizer may print at any moment.
        if policy:
            streams = {number: identify(number) for number in (_STDOUT, _STDERR)}
            clients = policy.stdout, policy.stderr
            self.shared = {number for number, file in streams.items() if file in clients}
            # A script's tasks have always been able to print to its stdout.
            self.leaves_stdout = streams[_STDOUT] == policy.stdout and not policy.stdout_is_taken
            with self._hooks_lock:
                self._open.append(policy)
                self._renew_hooks()

    @contextmanager
    def of_task(self, name: str) -> Iterator[None]:
        task = _TaskOutput(self, name)
        try:
            with _gathering(task if self.policy else None):
                yield
        finally:
            for rest in filter(None, task.unfinished.values()):
                self.add(name, rest)

    def add(self, task: str, text: str, logger: str | None = None, level: int = 0) -> None:
        with self._lock:
            if not self._limit.allows_a_line():
                self._dropped += 1
                return
            if len(text := redact(text[:_MAX_HELD])) > MAX_LINE_LENGTH:
                text = text[: MAX_LINE_LENGTH - 1] + "…"
            self._lines.append(LogLine(task, text, logger, level))

    def add_batch(self, batch: LogBatch) -> None:
        with self._lock:
            self._dropped += batch.dropped
            for line in batch.lines:
                self.add(line.task, line.text, line.logger, line.level)

    def take(self) -> LogBatch:
        with self._lock:
            lines, dropped, self._lines, self._dropped = self._lines, self._dropped, [], 0
        return LogBatch(lines, dropped)

    def close(self) -> None:
        if self.policy:
            with self._hooks_lock:
                self._open.remove(self.policy)
                self._renew_hooks()

    @classmethod
    def _renew_hooks(cls) -> None:
        # Other runs' attempts may be printing, so the hooks stay until the last run has closed.
        if not cls._open:
            cls._hooks.close()
        elif logging.Logger.callHandlers is not _call_handlers:
            _install(cls._hooks)
        for policy in cls._open:
            # All are read first, so that a quiet logger does not follow its parent down.
            loggers = {logging.getLogger(name): level for name, level in policy.levels.items()}
            levels = {each: min(loggers[each], each.getEffectiveLevel()) for each in loggers}
            for logger, level in levels.items():
                cls._hooks.callback(logger.setLevel, logger.level)
                logger.setLevel(level)


@dataclass(frozen=True)
class _TaskOutput:
    """While it `is_logging`, what is printed is a record that has been gathered already."""

    capture: LogCapture
    name: str
    unfinished: dict[int, str] = field(default_factory=dict)
    is_logging: bool = False

    def write(self, number: int, text: str) -> None:
        *lines, rest = (self.unfinished.get(number, "") + text).split("\n")
        self.unfinished[number] = rest[:_MAX_HELD]
        for line in lines:
            self.capture.add(self.name, line)


_current: ContextVar[_TaskOutput | None] = ContextVar("task output", default=None)


@contextmanager
def _gathering(task: _TaskOutput | None) -> Iterator[None]:
    token = _current.set(task)
    try:
        yield
    finally:
        _current.reset(token)


class _Stream:
    def __init__(self, original: TextIO, number: int) -> None:
        self._original, self._number = original, number

    def write(self, text: str) -> int:
        task, number = _current.get(), self._number
        if not task or (number == _STDOUT and task.capture.leaves_stdout and not task.is_logging):
            return self._original.write(text)
        if not task.is_logging:
            task.write(number, text)
        return len(text) if number in task.capture.shared else self._original.write(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)


_call_original_handlers = logging.Logger.callHandlers


def _call_handlers(self: logging.Logger, record: logging.LogRecord) -> None:
    """A handler on the root would turn a task's own `basicConfig` off, and miss some loggers."""
    task = _current.get()
    if not (task and task.capture.policy) or task.is_logging:
        _call_original_handlers(self, record)
        return
    # Without a handler, Python would print a warning that the client has turned off.
    is_dealt_with = not self.hasHandlers()
    if task.capture.policy.wants(record):
        with suppress(Exception):  # A handler will say what is wrong with the message.
            text = logging.Formatter().format(record)
            task.capture.add(task.name, text, record.name, record.levelno)
            is_dealt_with = True
    with _gathering(replace(task, is_logging=True) if is_dealt_with else None):
        _call_original_handlers(self, record)


def _install(undo: ExitStack) -> None:
    global _call_original_handlers
    _call_original_handlers = logging.Logger.callHandlers

    def put(owner: object, name: str, value: object) -> None:
        undo.callback(setattr, owner, name, getattr(owner, name))
        setattr(owner, name, value)

    put(logging.Logger, "callHandlers", _call_handlers)
    for name, number in (("stdout", _STDOUT), ("stderr", _STDERR)):
        if original := getattr(sys, name):
            put(sys, name, stream := _Stream(original, number))
            for handler in logging.root.handlers:
                if vars(handler).get("stream") is original:
                    put(handler, "stream", stream)
