"""Numbers and other people's text, as they appear to a reader."""

import re
import sys
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass

TEXT_WIDTH = 80
_NAMES_SHOWN = 3
# Control characters but tab and line feed, the marks that reorder text, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


@dataclass(frozen=True)
class Finding:
    """Something that slows a job, and about how many seconds its remedy could save."""

    title: str
    evidence: str
    remedy: str
    seconds: float = 0


def printable(text: str) -> str:
    """`text` with whatever would steer a terminal, or could not be encoded, spelled out."""
    return _UNSAFE.sub(lambda unsafe: ascii(unsafe[0])[1:-1], text)


def one_line(text: str, width: int) -> str:
    """`text` as one printable line of at most `width` characters. Both its ends are kept."""
    line = printable(text).replace("\n", r"\n").replace("\t", r"\t")
    if len(line) <= width:
        return line
    head = width // 3
    return f"{line[:head]}…{line[head + 1 - width :]}"


def line_start(text: str, width: int) -> str:
    """As `one_line`, but only its start is kept."""
    line = one_line(text[: width + 1], sys.maxsize)
    return line if len(line) <= width else f"{line[: width - 1]}…"


def file_name(path: str) -> str:
    return one_line(path.rpartition("/")[2], 40)


def counted(count: int, noun: str) -> str:
    """Such as "1 split" or "2,000 splits"."""
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def some_of(names: Sequence[str]) -> str:
    """Such as "a, b, c and 7 more"."""
    rest = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + rest


def aligned(
    rows: Sequence[Sequence[str]], pad: Callable[[str, int], str] = str.rjust, margin: str = ""
) -> str:
    """The lines of a plain table."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(margin + "  ".join(map(pad, row, widths)).rstrip() for row in rows)


def wrapped(text: str) -> str:
    """A paragraph for a terminal. A size or a time is never parted from its unit."""
    glued = re.sub(r"(?<=\d) (?=(?:[KMGTP]iB|B|ms|s|min|h)\b)", "\0", text)
    filled = textwrap.fill(glued, TEXT_WIDTH, break_on_hyphens=False, break_long_words=False)
    return filled.replace("\0", " ")


def format_seconds(seconds: float) -> str:
    """Such as "40 ms", "2.5 s", "3 min 20 s" or "1 h 5 min"."""
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min {seconds} s"


def common_folder(paths: Sequence[str]) -> str:
    """The folder that holds all these paths or URLs, with its last slash; empty if none does."""
    # os.path.commonpath would mangle a URL.
    first, last = min(paths, default=""), max(paths, default="")
    end = first.rfind("/")
    while not last.startswith(first[: end + 1]):
        end = first.rfind("/", 0, end)
    return first[: end + 1]
