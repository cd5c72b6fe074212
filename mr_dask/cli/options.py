"""The options that commands share, in groups. None or False always means "not given"."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

import typer

from mr_dask.cli.terminal import tell
from mr_dask.core.errors import UsageError

InputFormatName: TypeAlias = Literal[
    "text", "keyvalue", "nline", "fixed", "whole", "csv", "jsonl", "sequence", "parquet", "avro",
    "pairs", "jsonarray", "xml", "warc", "archive", "orc", "arrow",
]  # fmt: skip
OutputFormatName: TypeAlias = Literal[
    "text", "csv", "jsonl", "sequence", "parquet", "avro", "pairs", "null"
]
_PLAUSIBLE_BYTES = 1024


def panel(title: str) -> Callable[..., Any]:
    def option(name: str, metavar: str, help: str, **more: Any) -> Any:
        return typer.Option(
            *name.split(), metavar=metavar, help=help, rich_help_panel=title, **more
        )

    return option


def warn_of_missing_unit(size: str | None) -> str | None:
    if size and size.isdecimal() and 1 < int(size) <= _PLAUSIBLE_BYTES:
        tell(f"Warning: a size of {size} is {size} bytes. For more, add a unit, as in {size}MiB.")
    return size


def _size(name: str, help: str) -> Any:
    return _splits(name, "SIZE", help, callback=warn_of_missing_unit)


_input, _splits, _output, _job, _cluster = map(
    panel, ("Input", "Splits", "Output", "Job", "Running")
)

JobName = Annotated[
    str, typer.Argument(metavar="JOB", help="wordcount, grep, sort, FILE.py or FILE.py:NAME.")
]
Paths = Annotated[
    list[str], typer.Argument(metavar="PATH...", help="Files, folders, globs or URLs.")
]
InputPaths = Annotated[
    list[str] | None, _input("--input -i", "PATH", "A file, folder, glob or URL. Repeat for more.")
]
Detach = Annotated[
    bool, _cluster("--detach", "", "Leave the job with the scheduler, and print its id.")
]
# What a shell makes of an unquoted glob after --input.
MorePaths = Annotated[list[str] | None, typer.Argument(hidden=True)]


def all_paths(paths: list[str] | None, more_paths: list[str] | None) -> list[str]:
    if more_paths and not paths and more_paths[0] != "--":
        raise UsageError(f"{more_paths[0]!r} follows no option.\nName an input with --input.")
    return [*(paths or ()), *(more_paths or ())]


@dataclass(frozen=True)
class InputOptions:
    """How to read records. Fields are named as the formats' arguments are."""

    input_format: Annotated[
        InputFormatName | None,
        _input(
            "--input-format",
            "NAME",
            "text, keyvalue, nline, fixed, whole, csv, jsonl, jsonarray, xml, warc, archive, "
            "sequence, parquet, orc, arrow, avro or pairs.",
        ),
    ] = None
    recursive: Annotated[bool, _input("--recursive -r", "", "Read subfolders too.")] = False
    compression: Annotated[
        str | None, _input("--compression", "CODEC", "A codec, or 'none'. Default: by suffix.")
    ] = None
    encoding: Annotated[
        str | None, _input("--encoding", "NAME", "Default: utf-8. 'none' reads lines as bytes.")
    ] = None
    errors: Annotated[
        str | None, _input("--errors", "HANDLER", "For bytes that do not decode, such as replace.")
    ] = None
    delimiter: Annotated[
        str | None,
        _input("--delimiter", "TEXT", r"Between records of text, or cells of CSV. \t is a tab."),
    ] = None
    record_start: Annotated[
        str | None, _input("--record-start", "REGEX", "text: how a record's first line begins.")
    ] = None
    separator: Annotated[
        str | None, _input("--separator", "TEXT", "keyvalue: between the key and the value.")
    ] = None
    lines_per_split: Annotated[
        int | None, _input("--lines-per-split", "N", "nline: the lines of each map task.")
    ] = None
    record_length: Annotated[
        int | None, _input("--record-length", "N", "fixed: the bytes of each record.")
    ] = None
    no_header: Annotated[bool, _input("--no-header", "", "csv: the first row is data.")] = False
    skip_rows: Annotated[
        int | None, _input("--skip-rows", "N", "csv: rows to skip above the header.")
    ] = None
    quote: Annotated[
        str | None, _input("--quote", "CHAR", "csv: around cells, or 'none'. Default: \".")
    ] = None
    escape: Annotated[
        str | None, _input("--escape", "CHAR", "csv: before a quote or delimiter that is text.")
    ] = None
    strip_spaces: Annotated[
        bool, _input("--strip-spaces", "", "csv: drop the spaces around cells.")
    ] = False
    columns: Annotated[
        str | None, _input("--columns", "A,B", "parquet, orc, arrow: the only columns to read.")
    ] = None
    filters: Annotated[
        list[str] | None,
        _input("--filter", "TEST", "parquet: rows to keep, as in 'year>=2026'. Repeat for 'and'."),
    ] = None
    tag: Annotated[str | None, _input("--tag", "NAME", "xml: the element that is a record.")] = None
    members: Annotated[
        str | None, _input("--members", "GLOB", "archive: the only members to read.")
    ] = None
    inner: Annotated[
        InputFormatName | None, _input("--inner", "NAME", "archive: the format of its members.")
    ] = None
    storage_options: Annotated[
        list[str] | None,
        _input("--storage-option", "NAME=VALUE", "For the filesystem. Repeat for more."),
    ] = None


@dataclass(frozen=True)
class SplitOptions:
    """How to cut the input."""

    block_size: Annotated[
        str | None, _size("--block-size", "Default: the file's own, else 128MiB.")
    ] = None
    min_split_size: Annotated[
        str | None, _size("--min-split-size", "Makes splits larger than a block.")
    ] = None
    max_split_size: Annotated[
        str | None, _size("--max-split-size", "Makes splits smaller. 'auto' gives every core work.")
    ] = None
    combine: Annotated[bool, _splits("--combine", "", "Let small files share a split.")] = False


@dataclass(frozen=True)
class OutputOptions:
    """Where and how to write. Without the "output_", fields are named as formats' arguments."""

    output: Annotated[
        str | None, _output("--output -o", "PATH", "A new folder. Default: print the results.")
    ] = None
    output_format: Annotated[
        OutputFormatName | None,
        _output(
            "--output-format", "NAME", "text, csv, jsonl, sequence, parquet, avro, pairs or null."
        ),
    ] = None
    overwrite: Annotated[
        bool, _output("--overwrite", "", "Replace an earlier job's output, on success.")
    ] = False
    output_compression: Annotated[
        str | None, _output("--output-compression", "CODEC", "Such as gzip, bz2 or zstd.")
    ] = None
    output_delimiter: Annotated[
        str | None, _output("--output-delimiter", "TEXT", "csv: between cells.")
    ] = None
    output_separator: Annotated[
        str | None, _output("--output-separator", "TEXT", "text: between the key and the value.")
    ] = None
    escape_formulas: Annotated[
        bool, _output("--escape-formulas", "", "csv: keep cells from running in a spreadsheet.")
    ] = False
    allow_line_breaks: Annotated[
        bool, _output("--allow-line-breaks", "", "text: allow them inside keys and values.")
    ] = False
    partition_by: Annotated[
        str | None, _output("--partition-by", "A,B", "Route pairs by key into A=.../B=... folders.")
    ] = None

    @property
    def is_null(self) -> bool:
        return self.output_format == "null"


@dataclass(frozen=True)
class JobOptions:
    """Fields are named as Job's are, but for `pattern`."""

    pattern: Annotated[
        str | None, _job("--pattern -e", "REGEX", "grep: what a line must contain.")
    ] = None
    num_reducers: Annotated[
        int | None,
        _job("--reducers", "N", "0 skips the shuffle. Default: by the input's size.", min=0),
    ] = None
    files: Annotated[
        list[str] | None, _job("--file", "PATH", "A file for task_context().file(). Repeatable.")
    ] = None
    max_bad_records: Annotated[
        int | None, _job("--max-bad-records", "N", "How many bad records to skip.", min=0)
    ] = None
    max_attempts: Annotated[
        int | None, _job("--max-attempts", "N", "Tries per task. Default: 4.", min=1)
    ] = None
    speculative: Annotated[
        bool, _job("--speculative", "", "Race a second attempt against a slow task.")
    ] = False
    divide: Annotated[
        bool | None,
        _job(
            "--divide/--no-divide",
            "",
            "Give idle cores part of a running task. Default: if it keeps no state.",
        ),
    ] = None
    mapper_threads: Annotated[
        int | None, _job("--mapper-threads", "N", "Calls at once, for a mapper that waits.", min=1)
    ] = None
    resources: Annotated[
        list[str] | None, _job("--resource", "NAME=N", "What each task needs of its worker.")
    ] = None
    side_outputs: Annotated[
        list[str] | None, _job("--side-output", "NAME=PATH", "A folder for task_context().write().")
    ] = None


@dataclass(frozen=True)
class RunOptions:
    """Where to run, and what to show."""

    scheduler: Annotated[
        str | None,
        _cluster(
            "--scheduler",
            "ADDRESS",
            "A scheduler's address or file, or 'synchronous'. Default: a cluster on this machine.",
        ),
    ] = None
    workers: Annotated[
        int | None,
        _cluster("--workers", "N", "Processes on this machine. Default: one per core.", min=1),
    ] = None
    checkpoint: Annotated[
        str | None,
        _cluster("--checkpoint", "PATH", "A folder that keeps finished tasks for the next run."),
    ] = None
    report: Annotated[
        Path | None,
        _cluster("--report", "FILE.html", "Write a page about the run, even if it fails."),
    ] = None
    preview: Annotated[
        int | None,
        _cluster("--preview", "N", "Only show each step's pairs for the first N records.", min=1),
    ] = None
    quiet: Annotated[bool, _cluster("--quiet -q", "", "Show no progress or summary.")] = False


def given(group: Any) -> dict[str, Any]:
    """The options of a group that the user gave, by field name."""
    fields = vars(group).items()
    return {name: value for name, value in fields if value is not None and value is not False}


def flag_of(field: str) -> str:
    """How the command line spells a field of one of these groups."""
    field = {"filters": "filter", "storage_options": "storage_option"}.get(field, field)
    return "--" + field.replace("_", "-")


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each dataclass parameter of `command` as the options that are its fields."""
    groups: dict[str, Any] = {}
    flat: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command, eval_str=True).parameters.items():
        if dataclasses.is_dataclass(parameter.annotation):
            groups[name] = group = parameter.annotation
            flat += inspect.signature(group).parameters.values()  # type: ignore[arg-type]
        else:
            flat.append(parameter)

    @functools.wraps(command)
    def regroup(**values: Any) -> None:
        built = {
            name: group(*(values.pop(field.name) for field in dataclasses.fields(group)))
            for name, group in groups.items()
        }
        command(**values, **built)

    regroup.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    regroup.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in flat]
    )
    return regroup
