"""-input and -output, with the formats and settings that go with them. Text stays bytes."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, BinaryIO

from mr_dask.core.context import TaskContext
from mr_dask.formats.combine_file_input import CombineFileInputFormat
from mr_dask.formats.key_value_text_input import KeyValueTextInputFormat
from mr_dask.formats.nline_input import NLineInputFormat
from mr_dask.formats.null_output import NullOutputFormat
from mr_dask.formats.sequence_file.input import SequenceFileInputFormat
from mr_dask.formats.sequence_file.output import SequenceFileOutputFormat
from mr_dask.formats.text_input import TextInputFormat
from mr_dask.formats.text_output import TextOutputFormat
from mr_dask.protocol.file_split import FileSplit
from mr_dask.protocol.input import InputFormat
from mr_dask.protocol.output import OutputFormat, RecordWriter
from mr_dask.streaming.arguments import Arguments, split_paths
from mr_dask.streaming.configuration import Configuration, choose_class

_CODECS = {
    "DefaultCodec": "deflate",
    "DeflateCodec": "deflate",
    "GzipCodec": "gzip",
    "BZip2Codec": "bz2",
    "ZStandardCodec": "zstd",
    "SnappyCodec": "snappy",
    "Lz4Codec": "lz4-hadoop",
}
_COMPRESS = "mapreduce.output.fileoutputformat.compress"


def read_input(
    arguments: Arguments, configuration: Configuration
) -> tuple[InputFormat[Any, Any], bool]:
    """The format, and whether a mapper is given its keys: Hadoop drops only TextInputFormat's."""
    paths = [
        path
        for given in arguments.every("input")
        for path in ([given] if os.path.exists(given) else split_paths(given) or [given])
    ]
    delimiter = os.fsencode(configuration.text("textinputformat.record.delimiter", "")) or None
    text = partial(TextInputFormat, encoding=None, delimiter=delimiter)
    choices: dict[str, Callable[..., Any]] = {
        "TextInputFormat": text,
        "CombineTextInputFormat": text,
        "KeyValueTextInputFormat": partial(
            KeyValueTextInputFormat,
            encoding=None,
            separator=configuration.separator(
                "mapreduce.input.keyvaluelinerecordreader.key.value.separator"
            ),
        ),
        "NLineInputFormat": partial(
            NLineInputFormat,
            encoding=None,
            lines_per_split=configuration.number("mapreduce.input.lineinputformat.linespermap", 1),
        ),
        "SequenceFileInputFormat": _SequenceInput,
        "SequenceFileAsTextInputFormat": _SequenceAsTextInput,
    }
    name = arguments.one("inputformat") or "TextInputFormat"
    create = partial(
        choose_class("-inputformat", name, choices),
        paths,
        block_size=configuration.size("dfs.blocksize"),
        min_split_size=configuration.size("mapreduce.input.fileinputformat.split.minsize") or 1,
        recursive=configuration.flag("mapreduce.input.fileinputformat.input.dir.recursive"),
    )
    largest = configuration.size("mapreduce.input.fileinputformat.split.maxsize")
    maps = configuration.number("mapreduce.job.maps", None, least=0)
    name = name.rpartition(".")[2]
    if name == "CombineTextInputFormat":
        return CombineFileInputFormat(create(), max_split_size=largest), True
    if maps:
        share = max(1, sum(file.length for file in create().list_files()) // maps)
        largest = min(share, largest or share)
    return create(max_split_size=largest), name != "TextInputFormat"


def read_output(arguments: Arguments, configuration: Configuration) -> OutputFormat[Any, Any]:
    path = arguments.one("output") or ""
    separator = configuration.text("mapreduce.output.textoutputformat.separator", "\t")
    codec_class = configuration.text(f"{_COMPRESS}.codec", "DefaultCodec")
    unit = configuration.choice(f"{_COMPRESS}.type", ["RECORD", "BLOCK", "NONE"])
    codec = None
    if configuration.flag(_COMPRESS):
        codec = choose_class(f"{_COMPRESS}.codec", codec_class, _CODECS)
    choices: dict[str, Callable[[], OutputFormat[Any, Any]]] = {
        "TextOutputFormat": lambda: TextOutputFormat(
            path, separator=separator, compression=codec, allow_line_breaks=True
        ),
        "SequenceFileOutputFormat": lambda: _SequenceOutput(
            path,
            key_class="Text",
            value_class="Text",
            compression=codec.removesuffix("-hadoop") if codec and unit != "NONE" else None,
            compression_type="block" if unit == "BLOCK" else "record",
        ),
        "NullOutputFormat": NullOutputFormat,
    }
    name = arguments.one("outputformat") or "TextOutputFormat"
    return choose_class("-outputformat", name, choices)()


class _SequenceInput(SequenceFileInputFormat):
    """Writables as Java prints them, but for BytesWritable, which is passed on raw."""

    def create_record_reader(
        self, split: FileSplit, context: TaskContext
    ) -> Iterator[tuple[bytes, bytes]]:
        for key, value in super().create_record_reader(split, context):
            yield self.printed(key), self.printed(value)

    def printed(self, field: Any) -> bytes:
        if isinstance(field, bytes):
            return field
        if field is None or isinstance(field, bool):
            return {None: b"(null)", True: b"true", False: b"false"}[field]
        return str(field).encode(errors="surrogateescape")


class _SequenceAsTextInput(_SequenceInput):
    def printed(self, field: Any) -> bytes:
        return super().printed(field.hex(" ") if isinstance(field, bytes) else field)


class _SequenceOutput(SequenceFileOutputFormat):
    def create_writer(self, stream: BinaryIO, context: TaskContext) -> RecordWriter[Any, Any]:
        return _AsText(super().create_writer(stream, context))

    def _summarize(self, writer: Any) -> None:
        """Every part holds Text and Text, so there is nothing to reconcile."""


class _AsText(RecordWriter[Any, Any]):
    def __init__(self, writer: RecordWriter[str, str]) -> None:
        self._writer = writer

    def write(self, key: Any, value: Any) -> None:
        self._writer.write(_as_text(key), _as_text(value))

    def close(self) -> None:
        self._writer.close()


def _as_text(field: Any) -> str:
    return field.decode(errors="surrogateescape") if isinstance(field, bytes) else str(field)
