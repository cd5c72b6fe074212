"""Pairs as JSON objects, one a line."""

import json
import math
import reprlib
from typing import Any, BinaryIO

from mr_dask.core.context import TaskContext
from mr_dask.core.errors import OutputError
from mr_dask.formats._rows import pair_to_row
from mr_dask.protocol.file_output import FileOutputFormat
from mr_dask.protocol.output import RecordWriter


class JsonLinesOutputFormat(FileOutputFormat[Any, Any]):
    """Writes each pair as one JSON object: the key's columns, then the value's.

    Dates become ISO 8601 text, and bytes base64. It takes FileOutputFormat's arguments.
    """

    suffix = ".jsonl"

    def create_writer(self, stream: BinaryIO, context: TaskContext) -> RecordWriter[Any, Any]:
        return _JsonLinesWriter(stream)


class _JsonLinesWriter(RecordWriter[Any, Any]):
    def __init__(self, stream: BinaryIO) -> None:
        import msgspec

        self._stream = stream
        self._encode = msgspec.json.Encoder(enc_hook=_from_numpy).encode
        self._to_builtins = msgspec.to_builtins

    def write(self, key: Any, value: Any) -> None:
        row = pair_to_row(key, value)
        try:
            line = self._line_of(row)
        except (TypeError, ValueError, RecursionError) as error:
            raise OutputError(
                f"{reprlib.repr(row)} cannot be written as JSON: {error}.\n"
                "Yield text, numbers, dates, and lists and dicts of these."
            ) from None
        self._stream.write(line + b"\n")

    def _line_of(self, row: dict[str, Any]) -> bytes:
        """msgspec is faster, but refuses a lone surrogate and turns NaN and infinity into null."""
        try:
            line = self._encode(row)
        except UnicodeEncodeError:
            line = None
        if line is not None and b"null" not in line:
            return line
        plain = self._to_builtins(row, enc_hook=_from_numpy)
        if line is not None and _is_finite(plain):
            return line
        return json.dumps(plain, separators=(",", ":")).encode()


def _from_numpy(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"JSON has no {type(value).__name__}")
    return value.tolist()


def _is_finite(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_finite, value.values()))
    if isinstance(value, list | tuple):
        return all(map(_is_finite, value))
    return not isinstance(value, float) or math.isfinite(value)
