"""What a command writes to stderr: `reporter:` lines for us, and a log for people."""

import re
import sys
from collections import Counter

from mr_dask.core.context import TaskContext
from mr_dask.core.sizes import KIB

# Of each end of the log.
_KEPT_BYTES = 4 * KIB
_KEPT_LINES = 20
_LONGEST_LINE = 64 * KIB


class Stderr:
    """Applies counter lines, and keeps the last status and both ends of the log."""

    def __init__(self, context: TaskContext, prefix: bytes, echo: bool) -> None:
        self._context = context
        self._echo = echo
        self._reports = re.compile(
            rb"^%s(?:counter:([^,\n]*),([^,\n]*),([-+]?\d{1,19})[ \t]*|status:(.*))\n"
            % re.escape(prefix),
            re.MULTILINE,
        )
        self._unfinished = b""
        self._head = self._tail = b""
        self._has_gap = False
        self.status = ""

    def take(self, data: bytes) -> None:
        """Empty `data` marks the end."""
        text = self._unfinished + data
        end = max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)) + 1
        if not data or len(text) - end > _LONGEST_LINE:
            end = len(text)
        self._unfinished = text[end:]
        if end:
            self._take_lines(b"\n".join(text[:end].splitlines()) + b"\n")

    def excerpt(self) -> list[str]:
        """The cause of a failure may come first, as from a compiler, or last, as from Python."""
        gap = b"\n" if self._has_gap and not self._head.endswith(b"\n") else b""
        lines = _decode(self._head + gap + self._tail).splitlines()
        if not self._has_gap and len(lines) <= 2 * _KEPT_LINES:
            return lines
        head = _decode(self._head).splitlines()[:_KEPT_LINES]
        return [*head, "[...]", *lines[len(head) :][-_KEPT_LINES:]]

    def _take_lines(self, lines: bytes) -> None:
        reports = self._reports.findall(lines)
        # Scripts often report once per record, with the same few lines.
        for (group, name, amount, _), times in Counter(reports).items():
            if amount:
                self._context.increment(_decode(group.lstrip() + b"." + name), int(amount) * times)
        statuses = (_decode(status) for _, _, amount, status in reversed(reports) if not amount)
        self.status = next(statuses, self.status).strip()
        log = self._reports.sub(b"", lines)
        room = _KEPT_BYTES - len(self._head)
        self._head += log[:room]
        tail = self._tail + log[room:]
        self._tail, self._has_gap = tail[-_KEPT_BYTES:], self._has_gap or len(tail) > _KEPT_BYTES
        if self._echo:
            print(_decode(log), end="", file=sys.stderr, flush=True)


def _decode(text: bytes) -> str:
    return text.decode(errors="backslashreplace")
