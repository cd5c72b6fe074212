"""What only a whole process shows: imports, signals, pipes and terminals."""

import contextlib
import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import dask.config
import psutil
import pytest
from distributed import LocalCluster, Security
from support.command import COMMAND, mr_dask

from mr_dask.core.version import VERSION

ENDLESS = """
import pathlib, time

def mapper(offset, line):
    pathlib.Path(__file__).with_name("started").touch()
    time.sleep(0.05)
    yield line, 1
"""


@contextlib.contextmanager
def started(*arguments, **options):
    Path("tmp").mkdir()
    environment = os.environ | {"TMPDIR": os.path.abspath("tmp"), "TERM": "xterm"}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    with subprocess.Popen(
        [*COMMAND, *arguments], env=environment, start_new_session=True, **options
    ) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def on_a_terminal(*arguments):
    screen, terminal = pty.openpty()
    with started(*arguments, stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):  # How Linux says that the other end has closed.
            while piece := os.read(screen, 4096):
                shown += piece
        os.close(screen)
        assert process.wait() == 0, shown
    return shown.decode()


def test_version():
    assert mr_dask("--version").out == f"mr-dask {VERSION}\n"


@pytest.mark.parametrize("command", ["", "run", "plan", "cat", "sweep", "streaming"])
def test_every_command_has_help(command):
    outcome = mr_dask(*command.split(), "--help")
    assert outcome.code == 0
    assert "Usage" in outcome.out
    assert "<bool>" not in outcome.out


@pytest.mark.parametrize("arguments", [["--help"], ["plan", "in.txt"]])
def test_help_and_plan_import_nothing_heavy(arguments):
    Path("in.txt").write_text("a\n")
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in imported
    assert not imported & {"distributed", "numpy", "pyarrow", "matplotlib", "pandas"}


def test_a_reader_that_leaves_early_is_no_error():
    Path("in.txt").write_text("line\n" * 200_000)
    with started("cat", "in.txt") as process:
        assert process.stdout.readline() == b"line\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_job_outlives_the_reader_of_its_progress():
    Path("in.txt").write_text("a\n")
    options = ["-i", "in.txt", "-o", "out", "--workers=1", "--report", "run.html"]
    with started("run", "wordcount", *options) as process:
        process.stderr.close()
        assert process.wait() == 0
    assert Path("out/part-r-00000").read_text() == "a\t1\n"
    assert Path("run.html").exists()


def test_a_terminal_gets_bars_and_no_control_codes_from_the_data():
    Path("in.txt").write_text("\x1b]0;title\x07 [red]\n")
    shown = on_a_terminal("run", "wordcount", "-i", "in.txt", "--workers", "1")
    assert "\\x1b]0;title\\x07\t1" in shown
    assert "[red]\t1" in shown
    assert "━" in shown


@pytest.fixture
def interruptible():
    """A test run in the background ignores SIGINT, and so would the programs that it starts."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize(
    ("where", "ending"),
    [("--workers=1", signal.SIGINT), ("--scheduler=synchronous", signal.SIGTERM)],
)
def test_a_signal_stops_the_tasks_and_leaves_nothing(where, ending):
    Path("in.txt").write_text("line\n" * 100_000)
    Path("job.py").write_text(ENDLESS)
    with started("run", "job.py", "-i", "in.txt", "-o", "out", where) as process:
        while not Path("started").exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.05)
        children = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, ending)
        out, err = process.communicate(timeout=60)
        _, alive = psutil.wait_procs(children, timeout=5)
        assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []
    assert (process.returncode, out) == (130, b"")
    assert err.endswith(b"Interrupted.\n")
    assert b"Traceback" not in err
    assert not Path("out").exists()
    assert [path for path in Path("tmp").rglob("*") if path.is_file() and path.stat().st_size] == []


def test_a_tls_scheduler_is_reached_through_dasks_configuration():
    Path("in.txt").write_text("a b a\n")
    security = Security.temporary()
    Path("cert.pem").write_text(security.tls_client_cert)
    Path("key.pem").write_text(security.tls_client_key)
    files = {"ca-file": "cert.pem", "client.cert": "cert.pem", "client.key": "key.pem"}
    with (
        LocalCluster(
            n_workers=1,
            processes=False,
            protocol="tls://",
            host="127.0.0.1",
            security=security,
            dashboard_address="127.0.0.1:0",
        ) as cluster,
        dask.config.set({f"distributed.comm.tls.{name}": file for name, file in files.items()}),
    ):
        outcome = mr_dask("run", "wordcount", "-iin.txt", "--scheduler", cluster.scheduler_address)
    assert (outcome.code, outcome.out) == (0, "a\t2\nb\t1\n")
    assert "map 100%" in outcome.err
    assert "\x1b" not in outcome.err


def test_workers_see_what_the_jobs_file_does_to_the_environment():
    Path("in.txt").write_text("a\n")
    Path("job.py").write_text(
        "import os\nos.environ['FLAVOUR'] = 'mint'\n"
        "def mapper(offset, line):\n    yield line, os.environ['FLAVOUR']\n"
    )
    with started("run", "job.py", "-i", "in.txt", "--workers=1") as process:
        assert process.communicate(timeout=60)[0] == b"a\tmint\n"
