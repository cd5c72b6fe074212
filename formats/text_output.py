"""Pairs as lines of text."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, BinaryIO, Unpack

from mr_dask.core.context import TaskContext
from mr_dask.core.errors import UsageError
from mr_dask.kernel.text_writer import LineWriter
from mr_dask.protocol.file_output import FileOutputFormat, FileOutputOptions
from mr_dask.protocol.output import RecordWriter
from mr_dask.storage.location import PathLike


class TextOutputFormat(FileOutputFormat[Any, Any]):
    """Writes `key<TAB>value<LF>` in UTF-8: bytes as they are, and anything else by `str`.

    A None is left out, with its separator. It takes FileOutputFormat's arguments, and:

    Args:
        separator: What stands between key and value.
        allow_line_breaks: Write a key or value that holds CR or LF, rather than refuse it.
    """

    def __init__(
        self,
        path: PathLike,
        *,
        separator: str = "\t",
        allow_line_breaks: bool = False,
        **options: Unpack[FileOutputOptions],
    ) -> None:
        super().__init__(path, **options)
        if not isinstance(separator, str) or (
            not allow_line_breaks and {"\r", "\n"} & set(separator)
        ):
            raise UsageError(f"separator cannot be {separator!r}.\nGive text with no line break.")
        self.separator = separator
        self.allow_line_breaks = allow_line_breaks

    def create_writer(self, stream: BinaryIO, context: TaskContext) -> RecordWriter[Any, Any]:
        return _TextWriter(self.separator.encode(), self.allow_line_breaks, stream)


class _TextWriter(RecordWriter[Any, Any]):
    def __init__(self, separator: bytes, allow_line_breaks: bool, stream: BinaryIO) -> None:
        self._options, self._stream = (separator, allow_line_breaks), stream
        self._lines = LineWriter(stream, *self._options)

    def write(self, key: Any, value: Any) -> None:
        self._lines.write(key, value)

    def _write_all(self, pairs: Iterable[tuple[Any, Any]]) -> None:
        self._lines.write_all(pairs)

    def _continuation(self) -> Callable[[BinaryIO], RecordWriter[Any, Any]]:
        return partial(_TextWriter, *self._options)

    def _append(self, data: bytes) -> None:
        self._lines.flush()
        self._stream.write(data)

    def close(self) -> None:
        self._lines.flush()
