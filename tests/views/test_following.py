import io
import os
import pdb
import pty
import subprocess
import sys
import time
from contextlib import suppress
from types import SimpleNamespace

import pytest

from mr_dask import Job, UsageError
from mr_dask.formats import IterableInputFormat
from mr_dask.views import following

ONE_PAIR = IterableInputFormat([(1, 2)])


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(following, "_QUIET_SECONDS", 0.01)
    monkeypatch.setattr(following, "_REFRESH_SECONDS", 0.01)


def run_until(condition, seconds=30, **options):
    def wait(key, value):
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            time.sleep(0.01)

    Job(ONE_PAIR, wait).run("synchronous", **options)


def test_bars_show_by_themselves_on_a_terminal_and_leave_its_cursor(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    run_until(lambda: "0 of 1 task" in terminal.getvalue())
    assert "0 of 1 task" in terminal.getvalue()
    assert "\x1b[?25h" in terminal.getvalue()


@pytest.mark.parametrize(
    ("stream", "progress", "quiet_seconds"),
    [(Terminal, False, 0), (io.StringIO, None, 0), (Terminal, None, 60)],
    ids=["refused", "no terminal", "a quick job"],
)
def test_otherwise_nothing_shows(monkeypatch, stream, progress, quiet_seconds):
    monkeypatch.setattr(following, "_QUIET_SECONDS", quiet_seconds)
    monkeypatch.setattr(sys, "stderr", stream())
    run_until(sys.stderr.getvalue, 0.3, progress=progress)
    assert not sys.stderr.getvalue()


def test_progress_that_is_asked_for_comes_as_plain_lines_in_a_log(threads, capsys):
    Job(ONE_PAIR).run(threads, progress=True)
    printed = capsys.readouterr()
    assert printed.err.splitlines()[-1].startswith("map 100% (1")
    assert not printed.out


def test_a_notebook_gets_one_display_which_is_emptied_at_the_end(monkeypatch):
    shown = []

    def display(bundle, raw, display_id):
        return SimpleNamespace(update=lambda bundle, raw: shown.append(bundle))

    monkeypatch.setattr("rich.console._is_jupyter", lambda: True)
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    run_until(lambda: "0 of 1 task" in str(shown))
    assert any("0 of 1 task" in bundle["text/html"] for bundle in shown[:-1])
    assert shown[-1] == {"text/plain": ""}


def test_the_bars_give_way_to_a_debugger(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    at_the_prompt = []

    class Keyboard(io.StringIO):
        def readline(self):
            run = time.monotonic() + 30
            while "\x1b[?25h" not in terminal.getvalue() and time.monotonic() < run:
                time.sleep(0.01)
            at_the_prompt.append(terminal.getvalue())
            return "continue\n"

    def stop(key, value):
        while not terminal.getvalue():
            time.sleep(0.01)
        pdb.Pdb(stdin=Keyboard(), stdout=io.StringIO(), nosigint=True, readrc=False).set_trace()
        yield key, value

    Job(ONE_PAIR, stop).run("synchronous")
    assert "\x1b[?25h" in at_the_prompt[0]


def test_what_a_task_prints_is_not_drawn_over(tmp_path):
    (tmp_path / "script.py").write_text(
        """import os, time, mr_dask, mr_dask.formats
def mapper(key, value):
    while not os.path.exists(__file__ + ".gate"):
        time.sleep(0.01)
    print("from the task")
if __name__ == "__main__":
    job = mr_dask.Job(mr_dask.formats.IterableInputFormat({1: 2}), mapper)
    job.run("synchronous", progress=True)
    job.run(workers=1, progress=True)"""
    )
    screen, terminal = pty.openpty()
    shown = b""
    with subprocess.Popen(
        [sys.executable, tmp_path / "script.py"], stdout=terminal, stderr=terminal
    ):
        os.close(terminal)
        with open(screen, "rb", buffering=0) as stream, suppress(OSError):
            while more := stream.read(4096):
                shown += more
                if b"0 of 1 task" in shown:
                    (tmp_path / "script.py.gate").touch()
    *befores, _ = shown.split(b"from the task")
    assert len(befores) == 2
    # The cursor is hidden for as long as there are bars.
    assert all(0 <= each.rfind(b"\x1b[?25l") < each.rfind(b"\x1b[?25h") for each in befores)


def test_workers_sizes_a_cluster_of_our_own():
    result = Job(ONE_PAIR, lambda *_: [(os.getpid(), 1)]).run(workers=1)
    assert result._slots == 1
    assert result.records != [(os.getpid(), 1)]


@pytest.mark.parametrize(
    "options",
    [{"workers": 0}, {"workers": 2, "scheduler": "synchronous"}, {"progress": "yes"}],
    ids=str,
)
def test_a_wrong_option_is_refused(options):
    with pytest.raises(UsageError, match=next(iter(options))):
        Job(ONE_PAIR).run(**options)
