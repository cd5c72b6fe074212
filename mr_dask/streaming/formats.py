"""-input and -output, with the formats and settings that go with them. Text stays bytes."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, BinaryIO

from mr_dask.core.context import TaskContext
from mr_dask.core.errors import UsageError
from mr_dask.core.functions import Pair
from mr_dask.formats.combine_file_input import CombineFileInputFormat
from mr_dask.formats.key_value_text_input import KeyValueTextInputFormat
from mr_dask.formats.nline_input import NLineInputFormat
from mr_dask.formats.null_output import NullOutputFormat
from mr_dask.formats.sequence_file.input import SequenceFileInputFormat
from mr_dask.formats.sequence_file.output import SequenceFileOutputFormat
from mr_dask.formats.text_input import TextInputFormat
from mr_dask.formats.text_output import TextOutputFormat
from mr_dask.protocol.commit.staging import StagedPart
from mr_dask.protocol.file_output import FileOutputFormat
from mr_dask.protocol.file_split import FileSplit
from mr_dask.protocol.input import InputFormat
from mr_dask.protocol.output import OutputFormat, RecordWriter
from mr_dask.streaming.arguments import Arguments, OwnOptions, split_paths
from mr_dask.streaming.configuration import Configuration, choose_class
from mr_dask.streaming.s3a import StorageOptions
from mr_dask.streaming.xml_records import MarkedInputFormat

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
_READER = "stream.recordreader"


def read_input(
    arguments: Arguments, configuration: Configuration, own: OwnOptions, storage: StorageOptions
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
        "StreamInputFormat": partial(_marked_input, configuration),
    }
    name = arguments.one("inputformat") or "TextInputFormat"
    if arguments.one("inputreader"):
        name = _format_with_reader(arguments.one("inputformat"))
    options = {
        "block_size": configuration.size("dfs.blocksize"),
        "min_split_size": configuration.size("mapreduce.input.fileinputformat.split.minsize") or 1,
        "max_split_size": configuration.size("mapreduce.input.fileinputformat.split.maxsize"),
        "recursive": configuration.flag("mapreduce.input.fileinputformat.input.dir.recursive"),
        "storage_options": storage.of(*paths),
        **own.reading,
    }
    largest: Any = options.pop("max_split_size")
    create = partial(choose_class("-inputformat", name, choices), paths, **options)
    maps = configuration.number("mapreduce.job.maps", None, least=0)
    name = name.rpartition(".")[2]
    if name == "CombineTextInputFormat" or own.combine:
        return CombineFileInputFormat(create(), max_split_size=largest), name != "TextInputFormat"
    if maps and "max_split_size" not in own.reading:
        share = max(1, sum(file.length for file in create().list_files()) // maps)
        largest = min(share, largest or share)
    return create(max_split_size=largest), name != "TextInputFormat"


def reader_settings(arguments: Arguments) -> list[tuple[str, str]]:
    """What `-inputreader CLASS,NAME=VALUE,...` is short for."""
    if (given := arguments.one("inputreader")) is None:
        return []
    name, *properties = given.split(",")
    parted = (each.partition("=") for each in [f"class={name}", *filter(None, properties)])
    return [(f"{_READER}.{left}", right) for left, _, right in parted]


def _format_with_reader(given: str | None) -> str:
    name = (given or "StreamInputFormat").rpartition(".")[2]
    if name not in ("StreamInputFormat", "KeyValueTextInputFormat", "SequenceFileInputFormat"):
        raise UsageError(
            f"With -inputformat {given}, Hadoop would ignore -inputreader.\nLeave one of them out."
        )
    return "StreamInputFormat"


def _marked_input(configuration: Configuration, paths: list[str], **options: Any) -> Any:
    reader = configuration.text(f"{_READER}.class", "")
    kind = choose_class("-inputreader", reader, {"StreamXmlRecordReader": MarkedInputFormat})
    # These size Hadoop's buffers. Here the limit is mr-dask.max-record-size.
    for name in ("maxrec", "lookahead"):
        configuration.number(f"{_READER}.{name}", None)
    begin, end = (configuration.text(f"{_READER}.{name}", "") for name in ("begin", "end"))
    return kind(paths, begin, end, configuration.flag(f"{_READER}.slowmatch"), **options)


def read_output(
    arguments: Arguments, configuration: Configuration, own: OwnOptions, storage: StorageOptions
) -> OutputFormat[Any, Any]:
    path = arguments.one("output") or ""
    separator = configuration.text("mapreduce.output.textoutputformat.separator", "\t")
    codec_class = configuration.text(f"{_COMPRESS}.codec", "DefaultCodec")
    unit = configuration.choice(f"{_COMPRESS}.type", ["RECORD", "BLOCK", "NONE"])
    codec = None
    if configuration.flag(_COMPRESS):
        codec = choose_class(f"{_COMPRESS}.codec", codec_class, _CODECS)
    options: dict[str, Any] = {
        "is_lazy": "lazyOutput" in arguments.options,
        "has_hadoop_names": own.hadoop_part_names,
        "overwrite": own.overwrite,
        "storage_options": storage.of(path),
    }
    choices: dict[str, Callable[[], OutputFormat[Any, Any]]] = {
        "TextOutputFormat": lambda: _TextOutput(
            path, separator=separator, compression=codec, allow_line_breaks=True, **options
        ),
        "SequenceFileOutputFormat": lambda: _SequenceOutput(
            path,
            key_class="Text",
            value_class="Text",
            compression=codec.removesuffix("-hadoop") if codec and unit != "NONE" else None,
            compression_type="block" if unit == "BLOCK" else "record",
            **options,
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


class _HadoopParts(FileOutputFormat[Any, Any]):
    """With `is_lazy`, a task that has no pairs writes no part."""

    def __init__(self, path: str, *, is_lazy: bool, has_hadoop_names: bool, **options: Any) -> None:
        super().__init__(path, **options)
        self.is_lazy, self.has_hadoop_names = is_lazy, has_hadoop_names

    def _write_attempt(self, pairs: Iterable[Pair], context: TaskContext) -> list[StagedPart]:
        if self.is_lazy:
            if (first := next(pairs := iter(pairs), None)) is None:
                return []
            pairs = chain([first], pairs)
        parts = super()._write_attempt(pairs, context)
        if self.has_hadoop_names:
            # Asking for the number keeps a checkpoint from reusing the part under another.
            name = f"part-{context.partition:05}"
            return [replace(it, path=re.sub(r"^part-[mr]-\d+", name, it.path)) for it in parts]
        return parts


class _TextOutput(_HadoopParts, TextOutputFormat):
    pass


class _SequenceOutput(_HadoopParts, SequenceFileOutputFormat):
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
