"""Writes Hadoop's SequenceFiles."""

import os
import struct
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO, Literal, TypeAlias, Unpack

from mr_dask.core.context import TaskContext, attempt_of
from mr_dask.core.errors import OutputError, UsageError
from mr_dask.core.showing import brief
from mr_dask.core.sizes import KIB, MIB
from mr_dask.formats.common.container import MARKER_SIZE
from mr_dask.formats.sequence_file.writables import (
    CODEC_CLASSES,
    MAGIC,
    MISFITS,
    PACKAGE,
    SYNC_ESCAPE,
    WRITABLE_NAMES,
    class_for,
    encode_text,
    encode_vlong,
    writable,
)
from mr_dask.protocol.commit.committer import Rewrite
from mr_dask.protocol.file_output import FileOutputFormat, FileOutputOptions
from mr_dask.protocol.output import RecordWriter
from mr_dask.storage.codecs.compression import compress
from mr_dask.storage.location import PathLike

# Both are about what Hadoop uses.
_SYNC_INTERVAL = 100 * KIB
_BLOCK_SIZE = MIB

_Classes: TypeAlias = tuple[str, str]


class SequenceFileOutputFormat(FileOutputFormat[Any, Any]):
    """Writes pairs as Writables. It takes FileOutputFormat's arguments, and:

    Args:
        key_class: A Writable, such as "IntWritable". None: chosen by the first key's type. Any
            other class, given by its full Java name, takes serialized bytes.
        value_class: The same for values.
        compression_type: Whether `compression` applies to each "block" or each "record".
    """

    suffix = ".seq"
    _inner_codecs = tuple(CODEC_CLASSES)

    def __init__(
        self,
        path: PathLike,
        *,
        key_class: str | None = None,
        value_class: str | None = None,
        compression_type: Literal["block", "record"] = "block",
        **options: Unpack[FileOutputOptions],
    ) -> None:
        super().__init__(path, **options)
        if compression_type not in ("block", "record"):
            raise UsageError(
                f'compression_type cannot be {compression_type!r}.\nGive "block" or "record".'
            )
        self.key_class = _java_name(key_class)
        self.value_class = _java_name(value_class)
        self.compression_type = compression_type

    def create_writer(self, stream: BinaryIO, context: TaskContext) -> RecordWriter[Any, Any]:
        return _Writer(self, stream, attempt_of(context).memory_budget)

    def _summarize(self, writer: "_Writer") -> _Classes | None:
        return writer.classes

    def _reconcile(self, summaries: Sequence[_Classes | None]) -> Mapping[int, Rewrite]:
        """An empty part had no pair to learn its classes from, so it takes the others'."""
        found = sorted(set(filter(None, summaries)))
        if len(found) > 1:
            raise OutputError(
                f"{self.path}: one part holds {found[0]}, and another {found[1]}.\n"
                "Yield one type of key and one of value, or pass key_class and value_class."
            )
        if not found or (self.key_class and self.value_class):
            return {}

        def rewrite(old: BinaryIO, new: BinaryIO) -> None:
            _Writer(self, new, memory_budget=0).write_header(found[0])

        return {index: rewrite for index, classes in enumerate(summaries) if classes is None}


class _Writer(RecordWriter[Any, Any]):
    def __init__(
        self, output: SequenceFileOutputFormat, stream: BinaryIO, memory_budget: int
    ) -> None:
        self.classes: _Classes | None = None
        self._output = output
        self._stream = stream
        self._codec = "lz4-hadoop" if output.compression == "lz4" else output.compression
        self._has_blocks = bool(self._codec) and output.compression_type == "block"
        # Random, since a value may be a whole SequenceFile, markers and all.
        self._marker = os.urandom(MARKER_SIZE)
        self._section_size = min(
            _BLOCK_SIZE if self._has_blocks else _SYNC_INTERVAL, memory_budget // 4
        )
        self._size = self._count = 0
        self._key_lengths, self._keys, self._value_lengths, self._values = self._block = [
            bytearray() for _ in range(4)
        ]

    def write(self, key: Any, value: Any) -> None:
        if self.classes is None:
            self.classes = self._classes_for(key, value)
            self.write_header(self.classes)
            self._encoders = [writable(java_class).encode for java_class in self.classes]
        try:
            key_data, value_data = self._encoders[0](key), self._encoders[1](value)
        except MISFITS:
            raise _misfit(key, value, "is not ({}, {})".format(*self.classes)) from None
        if self._size >= self._section_size:
            self._end_section()
        if self._has_blocks:
            self._key_lengths += encode_vlong(len(key_data))
            self._keys += key_data
            self._value_lengths += encode_vlong(len(value_data))
            self._values += value_data
        else:
            if self._codec:
                value_data = compress(value_data, self._codec)
            lengths = struct.pack(">ii", len(key_data) + len(value_data), len(key_data))
            self._stream.write(lengths + key_data + value_data)
        self._count += 1
        self._size += 8 + len(key_data) + len(value_data)

    def close(self) -> None:
        if self.classes is None:
            self.write_header(self._classes_for(None, None))
        elif self._has_blocks:
            self._end_section()

    def write_header(self, classes: _Classes) -> None:
        header = MAGIC + b"".join(map(encode_text, classes))
        header += bytes([bool(self._codec), self._has_blocks])
        if self._output.compression:
            header += encode_text(CODEC_CLASSES[self._output.compression])
        no_metadata = bytes(4)
        self._stream.write(header + no_metadata + self._marker)

    def _classes_for(self, key: Any, value: Any) -> _Classes:
        key_class = self._output.key_class or class_for(key)
        value_class = self._output.value_class or class_for(value)
        if key_class is None or value_class is None:
            raise _misfit(key, value, "holds a type that has no Writable")
        return key_class, value_class

    def _end_section(self) -> None:
        """A block follows its marker, while single records are written already."""
        self._stream.write(SYNC_ESCAPE + self._marker)
        if self._has_blocks:
            self._stream.write(encode_vlong(self._count))
            for buffer in self._block:
                data = compress(bytes(buffer), str(self._codec))
                self._stream.write(encode_vlong(len(data)) + data)
                buffer.clear()
        self._size = self._count = 0


def _java_name(name: str | None) -> str | None:
    if name in WRITABLE_NAMES:
        return f"{PACKAGE}{name}"
    if name is None or (isinstance(name, str) and "." in name):
        return name
    raise UsageError(
        f"A Writable cannot be {name!r}.\n"
        f"Give a full Java name, or one of {', '.join(WRITABLE_NAMES)}."
    )


def _misfit(key: Any, value: Any, problem: str) -> OutputError:
    return OutputError(
        f"The pair {brief((key, value))} {problem}.\n"
        "Yield one kind of str, bytes, number, bool or None, or pass key_class and value_class."
    )
