"""Pairs as JSON objects, one a line."""

import datetime
import json
import math
from collections import Counter
from collections.abc import Callable
from typing import Any, BinaryIO

from mr_dask.core.context import TaskContext
from mr_dask.core.errors import OutputError
from mr_dask.core.plain import plain
from mr_dask.core.showing import brief
from mr_dask.formats.common.rows import pair_to_row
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
        self._encode = msgspec.json.Encoder(enc_hook=_spellable).encode
        self._encode_sorted = msgspec.json.Encoder(enc_hook=_spellable, order="sorted").encode
        self._to_builtins = msgspec.to_builtins

    def write(self, key: Any, value: Any) -> None:
        row = pair_to_row(key, value)
        try:
            line = self._line_of(row)
        except (TypeError, ValueError, RecursionError) as error:
            raise OutputError(
                f"{brief(row)} cannot be written as JSON: {error}.\n"
                "Yield text, numbers, dates, and lists and dicts of these, with keys of one type."
            ) from None
        self._stream.write(line + b"\n")

    def _continuation(self) -> Callable[[BinaryIO], RecordWriter[Any, Any]]:
        return _JsonLinesWriter

    def _append(self, data: bytes) -> None:
        self._stream.write(data)

    def _has_only_text_keys(self, row: dict[str, Any]) -> bool:
        """msgspec sorts no other keys, and finds them far sooner than a walk in Python would."""
        try:
            self._encode_sorted(row)
        except (TypeError, ValueError):
            return False
        return True

    def _line_of(self, row: dict[str, Any]) -> bytes:
        """msgspec is faster, but refuses a lone surrogate and turns NaN and infinity into null."""
        try:
            line = self._encode(row)
        except UnicodeEncodeError:
            return _escaped_line_of(self._to_builtins(row, enc_hook=_spellable))
        if not self._has_only_text_keys(row):
            _check_names(line.decode())
        if b"null" not in line:
            return line
        builtins = self._to_builtins(row, enc_hook=_spellable)
        return line if _is_finite(builtins) else _escaped_line_of(builtins)


def _escaped_line_of(builtins: dict[str, Any]) -> bytes:
    line = json.dumps(builtins, separators=(",", ":"))
    _check_names(line)
    return line.encode()


def _refuse_repeats(fields: list[tuple[str, Any]]) -> None:
    if len(dict(fields)) < len(fields):
        [(name, _)] = Counter(name for name, _ in fields).most_common(1)
        raise ValueError(f"two keys of one dict would both become {json.dumps(name)}")


# A reader would keep only the last of two fields with one name, as 1 and "1" give.
_check_names = json.JSONDecoder(object_pairs_hook=_refuse_repeats).decode


def _spellable(value: Any) -> Any:
    """For what msgspec does not know."""
    if (converted := plain(value)) is not value:
        return converted
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat().replace("+00:00", "Z")
    if hasattr(value, "isoformat"):  # A duration of pandas', with nanoseconds.
        return value.isoformat()
    if getattr(value, "dtype", None) is not None and value.dtype.kind == "M":
        return str(value)
    raise TypeError(f"JSON has no {type(value).__name__}")


def _is_finite(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_finite, value.values()))
    if isinstance(value, list | tuple):
        return all(map(_is_finite, value))
    return not isinstance(value, float) or math.isfinite(value)
