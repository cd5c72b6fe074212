"""`mr-dask streaming`."""

from typing import Any

import typer

from mr_dask.cli.options import RunOptions
from mr_dask.cli.usage import Subcommand
from mr_dask.streaming.arguments import parse_arguments

_HADOOPS = "mr_dask.streaming.arguments"


class StreamingCommand(Subcommand):
    """Takes out Hadoop's options first, since Typer would read -input as -i -n -p -u -t."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta[_HADOOPS] = arguments = parse_arguments(args or ["--help"])
        return super().parse_args(ctx, arguments.others)


def streaming(context: typer.Context, *, running: RunOptions) -> None:
    """Run a Hadoop Streaming command line.

    Give what followed `hadoop jar hadoop-streaming.jar`:

    \b
    -input PATH           A file, folder, glob or URL. Repeat for more.
    -output PATH          A new folder.
    -mapper COMMAND       Reads lines, and writes key<TAB>value lines.
    -combiner COMMAND     Reduces each map's output before the shuffle.
    -reducer COMMAND      Reads those lines sorted by key. NONE skips the shuffle.
    -numReduceTasks N     Default: 1.
    -file PATH            Put a file in the commands' working folder.
    -files A,B#NAME       The same for several, which may be renamed.
    -archives A,B#NAME    The same, unpacked.
    -cmdenv NAME=VALUE    Set a variable for the commands.
    -inputformat CLASS    Such as KeyValueTextInputFormat.
    -outputformat CLASS   Such as SequenceFileOutputFormat.
    -partitioner CLASS    KeyFieldBasedPartitioner.
    -D NAME=VALUE         A setting, such as mapreduce.job.reduces=4.
    -verbose              Pass on what the commands write to stderr.
    """
    from mr_dask.cli.watch import watch
    from mr_dask.streaming.job import streaming_job

    with streaming_job(context.meta[_HADOOPS]) as job:
        watch(job, running)
