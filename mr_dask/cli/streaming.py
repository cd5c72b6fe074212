"""`mr-dask streaming`."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer

from mr_dask.cli.options import Detach, InputOptions, RunOptions, SplitOptions, given, panel
from mr_dask.cli.usage import Subcommand
from mr_dask.streaming.arguments import OwnOptions, parse_arguments

_HADOOPS = "mr_dask.streaming.arguments"
_SETTINGS = {
    "reducers": "mapreduce.job.reduces",
    "lines_per_split": "mapreduce.input.lineinputformat.linespermap",
}
_option = panel("Job")


@dataclass(frozen=True)
class StreamingOptions:
    """Most are `mr-dask run`'s, so that the advice in an error or a summary works here too."""

    hadoop_part_names: Annotated[
        bool, _option("--hadoop-part-names", "", "Write part-00000, not part-r-00000.")
    ] = False
    allow_any_setting: Annotated[
        bool, _option("--allow-any-setting", "", "Pass unknown -D settings on.")
    ] = False
    storage_options: Annotated[
        list[str] | None,
        _option("--storage-option", "NAME=VALUE", "For the filesystem. Repeat for more."),
    ] = None
    overwrite: Annotated[
        bool, _option("--overwrite", "", "Replace an earlier job's output, on success.")
    ] = False
    recursive: Annotated[bool, _option("--recursive", "", "Read subfolders too.")] = False
    compression: Annotated[
        str | None, _option("--compression", "CODEC", "The input's, or 'none'. Default: by suffix.")
    ] = None
    lines_per_split: Annotated[
        int | None, _option("--lines-per-split", "N", "For NLineInputFormat.")
    ] = None
    reducers: Annotated[int | None, _option("--reducers", "N", "As -numReduceTasks.")] = None
    max_bad_records: Annotated[
        int | None, _option("--max-bad-records", "N", "Unreadable records to skip.", min=0)
    ] = None
    speculative: Annotated[
        bool, _option("--speculative", "", "Race a second attempt against a slow task.")
    ] = False
    divide: Annotated[
        bool | None,
        _option("--divide/--no-divide", "", "Give idle cores part of a running command's input."),
    ] = None


class StreamingCommand(Subcommand):
    """Takes out Hadoop's options first, since Typer would read -input as -i -n -p -u -t."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta[_HADOOPS] = arguments = parse_arguments(args or ["--help"])
        return super().parse_args(ctx, arguments.others)


def streaming(
    context: typer.Context,
    *,
    splitting: SplitOptions,
    details: StreamingOptions,
    running: RunOptions,
    is_detached: Detach = False,
) -> None:
    """Run a Hadoop Streaming command line.

    Give what followed `hadoop jar hadoop-streaming.jar`:

    \b
    -input PATH           A file, folder, glob or URL. Repeat for more.
    -output PATH          A new folder.
    -mapper COMMAND       Reads lines, and writes key<TAB>value lines.
    -combiner COMMAND     Reduces each map's output before the shuffle.
    -reducer COMMAND      Reads those lines sorted by key. NONE skips the shuffle,
                          and `aggregate` is Hadoop's.
    -numReduceTasks N     Default: 1.
    -file PATH            Put a file in the commands' working folder.
    -files A,B#NAME       The same for several, which may be renamed.
    -archives A,B#NAME    The same, unpacked.
    -cmdenv NAME=VALUE    Set a variable for the commands.
    -inputformat CLASS    Such as KeyValueTextInputFormat.
    -inputreader READER   StreamXmlRecordReader,begin=<page>,end=</page>
    -lazyOutput           Write no empty parts.
    -outputformat CLASS   Such as SequenceFileOutputFormat.
    -partitioner CLASS    KeyFieldBasedPartitioner.
    -D NAME=VALUE         A setting, such as mapreduce.job.reduces=4.
    -conf FILE.xml        Settings from a file.
    -verbose              Pass on what the commands write to stderr.
    """
    from mr_dask.cli.watch import detach, watch
    from mr_dask.streaming.job import read_configuration, streaming_job
    from mr_dask.streaming.s3a import StorageOptions

    arguments, own = context.meta[_HADOOPS], _own_options(splitting, details)
    with streaming_job(arguments, own) as job:
        storage = StorageOptions(own.storage_options, read_configuration(arguments, own))
        (detach if is_detached else watch)(job, running, storage.of(running.checkpoint or ""))


def _own_options(splitting: SplitOptions, details: StreamingOptions) -> OwnOptions:
    from mr_dask.cli.formats import input_arguments
    from mr_dask.protocol.file_input import FileInputFormat

    chosen = given(details)
    reading = InputOptions(
        recursive=details.recursive,
        compression=details.compression,
        storage_options=details.storage_options,
    )
    arguments = input_arguments(FileInputFormat, reading, splitting)
    running = {name: chosen[name] for name in ("max_bad_records", "speculative") if name in chosen}
    return OwnOptions(
        settings={name: str(chosen[it]) for it, name in _SETTINGS.items() if it in chosen},
        storage_options=arguments.pop("storage_options", {}),
        reading=arguments,
        running=running | {"divide": details.divide},
        combine=splitting.combine,
        overwrite=details.overwrite,
        hadoop_part_names=details.hadoop_part_names,
        allow_any_setting=details.allow_any_setting,
    )
