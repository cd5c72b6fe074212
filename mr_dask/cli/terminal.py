"""Everything that the commands print passes through here, so users' text stays text."""

import codecs
import os
import sys
from collections.abc import Iterable
from typing import Any, TextIO

import msgspec

from mr_dask.storage.location import redact
from mr_dask.views.wording import printable

_to_json = msgspec.json.Encoder(enc_hook=str).encode


def tell(message: str) -> None:
    """Print a message for the person at the terminal."""
    try:
        print(printable(redact(message)), file=sys.stderr, flush=True)
    except BrokenPipeError:  # Nobody is listening, but the job must go on.
        silence(sys.stderr)


def silence(stream: TextIO) -> None:
    """For a stream whose reader has left. Python would flush it again as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def show(text: str) -> None:
    """Print a result that is meant to be read, such as a plan."""
    print_bytes([f"{printable(text)}\n".encode()])


def print_pairs(pairs: Iterable[tuple[Any, Any]]) -> None:
    """Print `key<TAB>value` lines. A None is left out, with its tab."""
    print_bytes(
        b"\t".join([_field(item) for item in pair if item is not None]) + b"\n" for pair in pairs
    )


def print_bytes(pieces: Iterable[bytes]) -> None:
    """Print data: exactly into a pipe or a file, and harmlessly onto a terminal."""
    if sys.stdout.isatty():
        texts = codecs.iterdecode(pieces, "utf-8", "backslashreplace")
        pieces = (printable(text.replace("\r\n", "\n")).encode() for text in texts)
    sys.stdout.flush()
    sys.stdout.buffer.writelines(pieces)
    sys.stdout.buffer.flush()


def _field(item: Any) -> bytes:
    if isinstance(item, bytes):
        return item
    if isinstance(item, dict | list):
        try:
            return _to_json(item)
        except (TypeError, ValueError):
            pass  # JSON has no form for it, as with a tuple for a key.
    try:
        return str(item).encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return str(item).encode(errors="backslashreplace")
