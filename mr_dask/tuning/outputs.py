"""What a sweep puts in place of a job's output, so that nothing is written that lasts."""

import os
from collections.abc import Mapping, Set
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

import xxhash

from mr_dask.core.context import TaskContext
from mr_dask.formats.null_output import NullOutputFormat
from mr_dask.protocol.file_output import FileOutputFormat
from mr_dask.protocol.output import OutputFormat, RecordWriter
from mr_dask.result import JobResult

_COUNTER = "SWEEP_FINGERPRINT"
_MODULUS = 1 << 40


def discarding(output: OutputFormat[Any, Any] | None) -> OutputFormat[Any, Any]:
    """Files are still formatted and compressed, as that takes time. Other outputs never run."""
    if isinstance(output, FileOutputFormat):
        return _Discarding(output)
    return _in_place_of(output, NullOutputFormat())


def fingerprinting(output: OutputFormat[Any, Any] | None) -> OutputFormat[Any, Any]:
    return _in_place_of(output, _Fingerprinting())


def _in_place_of(
    output: OutputFormat[Any, Any] | None, stand_in: OutputFormat[Any, Any]
) -> OutputFormat[Any, Any]:
    """The job's last tasks must be divided only if they would be with its own output."""
    is_divisible = output is None or isinstance(output, FileOutputFormat) or output._keeps_nothing
    stand_in._keeps_nothing = is_divisible
    return stand_in


@dataclass(frozen=True)
class _Discarding(OutputFormat[Any, Any]):
    files: FileOutputFormat[Any, Any]
    _keeps_nothing = True

    def create_record_writer(self, context: TaskContext) -> RecordWriter[Any, Any]:
        return _DiscardingWriter(self.files, context)


class _DiscardingWriter(RecordWriter[Any, Any]):
    def __init__(self, files: FileOutputFormat[Any, Any], context: TaskContext) -> None:
        with ExitStack() as stack:
            nowhere = stack.enter_context(open(os.devnull, "wb"))
            stream = stack.enter_context(files._compressing(nowhere))
            self._writer = stack.enter_context(closing(files.create_writer(stream, context)))
            self._open = stack.pop_all()

    def write(self, key: Any, value: Any) -> None:
        self._writer.write(key, value)

    def _write_all(self, pairs: Any) -> None:
        self._writer._write_all(pairs)

    def close(self) -> None:
        self._open.close()


class _Fingerprinting(OutputFormat[Any, Any]):
    """Sums a hash of each pair into a counter, so order and parts make no difference."""

    def create_record_writer(self, context: TaskContext) -> RecordWriter[Any, Any]:
        return _FingerprintWriter(context)


class _FingerprintWriter(RecordWriter[Any, Any]):
    def __init__(self, context: TaskContext) -> None:
        self._context = context
        self._sum = 0

    def write(self, key: Any, value: Any) -> None:
        text = f"{spelled(key)}\t{spelled(value)}"
        self._sum += xxhash.xxh3_64_intdigest(text.encode(errors="surrogatepass"))

    def close(self) -> None:
        self._context.increment(_COUNTER, self._sum % _MODULUS)


def fingerprint(result: JobResult) -> int:
    return result.counters[_COUNTER] % _MODULUS


def spelled(value: Any) -> str:
    """Like `repr`, but the same in every process, and blind to the rounding of float sums."""
    match value:
        case str() | int() | bytes() | None:
            return repr(value)
        case float():
            return f"{value:.6g}"
        case tuple() | list():
            return f"[{','.join(map(spelled, value))}]"
        case Mapping():
            return f"{{{','.join(sorted(map(spelled, value.items())))}}}"
        case Set():
            return f"{{{','.join(sorted(map(spelled, value)))}}}"
    if hasattr(value, "tolist"):  # An array's repr leaves out its middle.
        return spelled(value.tolist())
    if repr(value) == object.__repr__(value):  # That one shows an address.
        return type(value).__name__ + spelled(value.__getstate__())
    return repr(value)
