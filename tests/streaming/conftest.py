import shlex
from pathlib import Path

import pytest
from support.command import mr_dask


@pytest.fixture
def streaming(tmp_path, monkeypatch):
    """Runs a command line, as a shell would split it, from the file `in` to the folder `out`."""
    monkeypatch.chdir(tmp_path)

    def run(line, data=b"a\n", *, source="-input in", scheduler="--scheduler synchronous"):
        Path("in").write_bytes(data)
        return mr_dask("streaming", *shlex.split(f"{source} -output out {scheduler} {line}"))

    return run


@pytest.fixture
def parts(streaming):
    """The same, for a job that must succeed. Returns the bytes of its parts."""

    def run(*arguments, **options):
        outcome = streaming(*arguments, **options)
        assert outcome.code == 0, outcome.err
        return [part.read_bytes() for part in sorted(Path("out").glob("part-*"))]

    return run
