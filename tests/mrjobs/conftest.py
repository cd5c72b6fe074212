import sys
from pathlib import Path
from textwrap import dedent

import pytest
from support.command import mr_dask

HEADER = """\
import os, sys
from mrjob.compat import jobconf_from_env
from mrjob.job import MRJob
from mrjob.protocol import *
from mrjob.step import MRStep
"""


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    if sys.version_info < (3, 12):
        # Each task imports distutils, and setuptools' copy takes much longer.
        monkeypatch.setenv("SETUPTOOLS_USE_DISTUTILS", "stdlib")


@pytest.fixture
def run():
    """Runs a script's text on the file `in`, as one split unless the options say otherwise."""

    def run(text, *options, data=b"a b\nb c\n", scheduler="synchronous"):
        Path("job.py").write_text(HEADER + dedent(text))
        if data is not None:
            Path("in").write_bytes(data)
        usual = ("--scheduler", scheduler, "--block-size", "1MiB", "--max-attempts", 1)
        return mr_dask("run", "job.py", "--input", "in", *usual, *options)

    return run


@pytest.fixture
def lines(run):
    """The same, for a job that must succeed. Returns what it printed."""

    def lines(*arguments, **options):
        outcome = run(*arguments, **options)
        assert outcome.code == 0, outcome.err
        return outcome.out_bytes.split(b"\n")[:-1]

    return lines
