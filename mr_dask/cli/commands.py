"""The subcommands of `mr-dask`, and the exit code of each way to end."""

import sys
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperGroup

from mr_dask.cli.cat import cat
from mr_dask.cli.cluster_jobs import cancel, jobs, logs, wait
from mr_dask.cli.options import with_option_groups
from mr_dask.cli.plan import plan
from mr_dask.cli.run import run
from mr_dask.cli.streaming import StreamingCommand, streaming
from mr_dask.cli.sweep import sweep
from mr_dask.cli.terminal import silence, tell
from mr_dask.cli.usage import JobCommand, PlainHelpOption, Subcommand
from mr_dask.core.errors import JobCancelledError, MapReduceError, UsageError
from mr_dask.core.version import VERSION

FAILED = 1
WRONG_USAGE = 2
INTERRUPTED = 130


class Commands(PlainHelpOption, TyperGroup):
    def invoke(self, ctx: Any) -> None:
        try:
            super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:
            silence(sys.stdout)  # Its reader, such as head, has all it wants.
        except (KeyboardInterrupt, JobCancelledError):
            _stop("Interrupted.", INTERRUPTED)
        except (MapReduceError, OSError) as error:
            message = "\n".join([str(error), *getattr(error, "__notes__", ())])
            _stop(f"Error: {message}", WRONG_USAGE if isinstance(error, UsageError) else FAILED)


def _stop(message: str, code: int) -> NoReturn:
    tell(message)
    raise typer.Exit(code)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"mr-dask {VERSION}")
        raise typer.Exit


app = typer.Typer(
    cls=Commands,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)


@app.callback()
def _describe(
    version: Annotated[
        bool,
        typer.Option(
            "--version", metavar="", callback=_show_version, help="Show the version and exit."
        ),
    ] = False,
) -> None:
    """MapReduce over files, on Dask."""


for command in (run, plan, cat, sweep, jobs, wait, logs, cancel):
    kind = JobCommand if command in (run, plan, sweep) else Subcommand
    app.command(cls=kind)(with_option_groups(command))
app.command(cls=StreamingCommand)(with_option_groups(streaming))
