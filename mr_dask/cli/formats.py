"""From the command's options to an InputFormat and an OutputFormat."""

import codecs
import inspect
import json
import os.path
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from mr_dask import formats
from mr_dask.cli.options import InputOptions, OutputOptions, SplitOptions, flag_of, given
from mr_dask.core.errors import UsageError
from mr_dask.protocol.input import InputFormat
from mr_dask.protocol.output import OutputFormat
from mr_dask.storage.codecs.compression import CODEC_NAMES, suffix_of
from mr_dask.storage.location import locate
from mr_dask.storage.manifest import published_sizes

# The others' keys are only places in a file.
KEYED_FORMATS = ("keyvalue", "sequence", "pairs")

_CLASS_PREFIXES = {
    "keyvalue": "KeyValueText",
    "nline": "NLine",
    "fixed": "FixedLength",
    "whole": "WholeFile",
    "jsonl": "JsonLines",
    "jsonarray": "JsonArray",
    "sequence": "SequenceFile",
}
_CODEC_SUFFIXES = set(map(suffix_of, CODEC_NAMES))
_BINARY_SUFFIXES = {".seq": "sequence", ".parquet": "parquet", ".avro": "avro", ".pairs": "pairs"}
_SUFFIXES = _BINARY_SUFFIXES | {".csv": "csv", ".jsonl": "jsonl"}
_INPUT_ONLY_SUFFIXES = {".orc": "orc", ".arrow": "arrow", ".feather": "arrow"}
_TEST = re.compile(r"\s*(.+?)\s*(==|!=|<=|>=|=|<|>|\snot in\s|\sin\s)\s*(.*?)\s*")


def build_input(
    paths: Sequence[str] | None, reading: InputOptions, splitting: SplitOptions
) -> InputFormat[Any, Any]:
    if not paths:
        raise UsageError("The job has no input.\nGive a file, folder or glob with --input.")
    kind = _input_class(reading.input_format or "text", reading)
    built: InputFormat[Any, Any] = kind(list(paths), **input_arguments(kind, reading, splitting))
    return formats.CombineFileInputFormat(built) if splitting.combine else built


def build_output(
    writing: OutputOptions, storage_options: Sequence[str] | None = None
) -> OutputFormat[Any, Any] | None:
    """None if the results are to be printed."""
    if writing.is_null or writing.output is None:
        if unused := given(writing).keys() - ({"output_format"} if writing.is_null else set()):
            remedy = "Leave it out." if writing.is_null else "Name a folder with --output."
            raise UsageError(f"{flag_of(min(unused))} has no files to apply to.\n{remedy}")
        return formats.NullOutputFormat() if writing.is_null else None
    kind = _format_class(
        writing.output_format or format_of(writing.output) or "text", "OutputFormat"
    )
    built: OutputFormat[Any, Any] = kind(
        writing.output, **output_arguments(kind, writing, storage_options)
    )
    return built


def input_arguments(kind: type, reading: InputOptions, splitting: SplitOptions) -> dict[str, Any]:
    options, ignored = given(reading) | given(splitting), ("input_format", "combine")
    if not (reading.inner and issubclass(kind, formats.ArchiveInputFormat)):
        return _arguments(kind, options, "--input-format", ignored)
    # Whatever the archive has no use for is meant for its members.
    inner, own = _input_class(reading.inner, reading), parameter_names(kind)
    maker = partial(inner, **_arguments(inner, options, "--inner", (*ignored, *own)))
    return _arguments(kind, options, "", [*options.keys() - own]) | {"inner": maker}


def _input_class(name: str, reading: InputOptions) -> Any:
    if name == "fixed" and reading.record_length is None:
        raise UsageError("The fixed format needs its records' size.\nGive --record-length.")
    if name == "xml" and reading.tag is None:
        raise UsageError("The xml format needs its records' element.\nGive its name with --tag.")
    return _format_class(name, "InputFormat")


def output_arguments(
    kind: type, writing: OutputOptions, storage_options: Sequence[str] | None
) -> dict[str, Any]:
    options = given(writing) | ({"storage_options": storage_options} if storage_options else {})
    return _arguments(kind, options, "--output-format", ignored=("output", "output_format"))


def _suffix_within_codec(path: str) -> str:
    """Such as ".csv" for both "a.csv" and "a.csv.gz"."""
    name = PurePosixPath(path.lower())
    return (PurePosixPath(name.stem) if name.suffix in _CODEC_SUFFIXES else name).suffix


def format_of(path: str) -> Any:
    """The name of the format that a path's suffix stands for, if any."""
    return _SUFFIXES.get(_suffix_within_codec(path))


def binary_format_of(path: str) -> Any:
    """The name of the format that a path's suffix stands for, unless that is a kind of text."""
    return (_BINARY_SUFFIXES | _INPUT_ONLY_SUFFIXES).get(_suffix_within_codec(path))


def with_evident_format(paths: Sequence[str] | None, reading: InputOptions) -> InputOptions:
    """Text is the default, but not for files that all name a format which is never text."""
    if reading.input_format:
        return reading
    names = {binary_format_of(file) for path in paths or () for file in _parts_of(path)} - {"pairs"}
    return replace(reading, input_format=names.pop()) if len(names) == 1 else reading


def _parts_of(path: str) -> Iterable[str]:
    """The parts of an earlier job's local output, or else the path itself."""
    return (published_sizes(locate(path)) if os.path.isdir(path) else None) or [path]


def _format_class(name: str, role: str) -> Any:
    return getattr(formats, _CLASS_PREFIXES.get(name, name.capitalize()) + role)


def _arguments(
    kind: type, options: Mapping[str, Any], chooser: str, ignored: Sequence[str]
) -> dict[str, Any]:
    accepted = parameter_names(kind)
    arguments = {}
    for option, value in options.items():
        if option in ignored:
            continue
        name = option.removeprefix("output_").removeprefix("no_")
        if name not in accepted:
            raise UsageError(
                f"{flag_of(option)} does not apply to {kind.__name__}.\n"
                f"Leave it out, or choose another format with {chooser}."
            )
        arguments[name] = _CONVERSIONS[name](value) if name in _CONVERSIONS else value
    return arguments


def parameter_names(kind: type) -> set[str]:
    """A constructor's own, and those that its `**options` pass on to a base class."""
    names: set[str] = set()
    for base in kind.__mro__[:-1]:
        if "__init__" in vars(base):
            constructor = inspect.getfullargspec(vars(base)["__init__"])
            names.update(constructor.args[1:], constructor.kwonlyargs)
            if not constructor.varkw:
                break
    return names


def _unescape(text: str) -> str:
    r"""Shells make it hard to type a tab or a line feed, so \t and \n stand for them."""
    try:
        return codecs.decode(text.encode("latin-1", "backslashreplace"), "unicode_escape")
    except UnicodeDecodeError:
        raise UsageError(
            f"'{text}' has an unfinished escape.\nWrite a backslash as \\\\, and a tab as \\t."
        ) from None


def parse_storage_options(settings: Sequence[str]) -> dict[str, Any]:
    options = {}
    for setting in settings:
        name, has_value, value = setting.partition("=")
        if not has_value:  # It may be a secret, so the message does not repeat it.
            raise UsageError("A --storage-option has no name.\nWrite it as NAME=VALUE.")
        try:
            options[name] = json.loads(value)
        except ValueError:
            options[name] = value
    return options


def _or_none(text: str) -> str | None:
    return None if text == "none" else text


def _mark(text: str) -> str | None:
    """One character stands for itself, so a backslash may be written once or twice."""
    return text if len(text) == 1 else _or_none(_unescape(text))


def _names(text: str) -> list[str]:
    return text.split(",")


def _test(text: str) -> tuple[str, str, Any]:
    """Values stay text, which the format reads as each column's own type."""
    if not (found := _TEST.fullmatch(text)):
        raise UsageError(
            f"--filter cannot be {text!r}.\nWrite it as 'year>=2026' or 'city in Oslo,Lima'."
        )
    name, how, value = found[1], found[2].strip(), found[3]
    if not how.endswith("in"):
        return name, how, _unquoted(value)
    return name, how, [_unquoted(each.strip()) for each in _names(_unquoted(value, "()", "[]"))]


def _unquoted(text: str, *pairs: str) -> str:
    return text[1:-1] if text[1:] and text[0] + text[-1] in (pairs or ("''", '""')) else text


_CONVERSIONS: Mapping[str, Callable[[Any], Any]] = {
    "columns": _names,
    "compression": _or_none,
    "delimiter": _unescape,
    "encoding": _or_none,
    "escape": _mark,
    "filters": lambda texts: list(map(_test, texts)),
    "header": lambda no_header: not no_header,
    "partition_by": lambda text: _names(text) if "," in text else text,
    "quote": _mark,
    "separator": _unescape,
    "storage_options": parse_storage_options,
}
