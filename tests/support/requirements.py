"""Skips for tests that need a program which is not installed."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

# The jars of pyspark, which hold Hadoop's readers too.
JARS = Path(os.environ.get("MR_DASK_HADOOP_JARS") or "~/.cache/mr-dask/hadoop-jars").expanduser()


def require(present, how_to_install):
    """Skip the test, or fail it where everything is meant to be installed."""
    if not present:
        stop = pytest.fail if os.environ.get("MR_DASK_REQUIRE_ALL") else pytest.skip
        stop(how_to_install)


def output_of(program, *arguments, **options):
    require(shutil.which(program), f"needs {program}: .ci/run names its Debian package")
    return subprocess.run([program, *arguments], check=True, capture_output=True, **options).stdout
