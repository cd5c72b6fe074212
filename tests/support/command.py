"""The mr-dask command, run in this process or in one of its own."""

import sys
from typing import NamedTuple

from typer.testing import CliRunner

from mr_dask.cli.main import app

COMMAND = [sys.executable, "-m", "mr_dask"]


class Outcome(NamedTuple):
    code: int
    out: str
    err: str
    out_bytes: bytes


def mr_dask(*arguments):
    words = [str(argument) for argument in arguments]
    result = CliRunner().invoke(app, words, prog_name="mr-dask", catch_exceptions=False)
    return Outcome(result.exit_code, result.stdout, result.stderr, result.stdout_bytes)
