"""Starting, feeding and stopping commands, and shipping their files."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import dask
import fsspec
import psutil
import pytest
from support.command import COMMAND

from mr_dask import JobCancelledError
from mr_dask.streaming.arguments import parse_arguments
from mr_dask.streaming.command import split_command
from mr_dask.streaming.job import streaming_job

MANY_LINES = b"".join(b"%07d\t%s\n" % (number, b"x" * 91) for number in range(50_000))
ONCE = "-D mapreduce.map.maxattempts=1 "


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def sleeper(tmp_path, monkeypatch):
    """The words of a job whose mapper waits for a child, and a call that gives that child."""
    monkeypatch.chdir(tmp_path)
    Path("in").write_text("a\n")
    script = f"sleep 100 & echo $! > {tmp_path}/new; mv {tmp_path}/new {tmp_path}/pid; wait"

    def child():
        eventually(Path("pid").exists)
        return psutil.Process(int(Path("pid").read_text()))

    return ["-input", "in", "-output", "out", "-mapper", f"sh -c '{script}'"], child


def test_commands_are_split_as_hadoop_splits_them():
    line = r"""awk  -F'\t' '{ print "a b" }' "it's" $HOME a\ b ''"""
    assert split_command(line) == [
        *("awk", "-F", r"\t", '{ print "a b" }', "it's", "$HOME", "a\\", "b")
    ]


@pytest.mark.parametrize(
    "script",
    [
        "cat",
        "sort",
        "head -c 5000000 /dev/zero >&2; cat",
        "seq 200000 | sed s/^/reporter:status:/ >&2; cat",
    ],
)
def test_no_pipe_fills_up_whichever_the_command_attends_to(parts, script):
    command = f"\"sh -c '{script}'\""
    assert parts(f"-mapper {command} -reducer {command}", MANY_LINES) == [MANY_LINES]


def test_a_command_may_write_everything_before_it_reads(parts):
    [part] = parts("-reducer NONE -mapper \"sh -c 'seq 500000; grep -c x'\"", MANY_LINES)
    assert part.split()[-2:] == [b"500000", b"50000"]


def test_a_command_may_stop_reading_early(parts):
    assert parts("-mapper cat -reducer 'head -n 1'", MANY_LINES) == [MANY_LINES[:100]]
    counters = json.loads(Path("out/_SUCCESS").read_text())["counters"]
    assert counters["REDUCE_INPUT_RECORDS"] == 50_000


@pytest.mark.parametrize("count", [3, 100])
def test_a_cause_on_the_first_line_of_stderr_is_shown_once(streaming, count):
    Path("fail.sh").write_text(f"exec >&2; echo the cause; seq {count}; exit 3")
    shown = streaming(ONCE + "-file fail.sh -mapper fail.sh").err
    assert (shown.count("the cause"), shown.count(f"  {count}\n")) == (1, 1)


@pytest.mark.parametrize("role", ["mapper", "combiner", "reducer"])
def test_a_failure_shows_the_exit_status_and_both_ends_of_stderr(streaming, role):
    Path("fail.sh").write_text("echo reporter:status:halfway >&2; seq 9000 >&2; exit 3")
    outcome = streaming(f"-file fail.sh -{role} fail.sh", MANY_LINES)
    assert outcome.code == 1
    assert f"The {role} `fail.sh` exited with status 3." in outcome.err
    assert "halfway" in outcome.err
    assert "  1\n  2\n" in outcome.err
    assert "  20\n  [...]\n  8981\n" in outcome.err
    assert "  8999\n  9000" in outcome.err
    assert "8000" not in outcome.err
    assert "streaming/command.py" not in outcome.err
    assert not Path("out").exists()


def test_a_failed_command_is_tried_again_and_only_the_winner_counts(parts):
    Path("flaky.sh").write_text(
        "cat; echo reporter:counter:Runs,won,1 >&2\n"
        "case $mapreduce_task_attempt_id in *_0) exit 1; esac"
    )
    assert parts("-file flaky.sh -mapper flaky.sh") == [b"a\t\n"]
    assert json.loads(Path("out/_SUCCESS").read_text())["counters"]["Runs.won"] == 1


def test_a_failing_exit_status_can_be_allowed(parts):
    assert parts("-mapper 'grep z' -D stream.non.zero.exit.is.failure=false") == [b""]


@pytest.mark.parametrize(
    ("script", "mapper", "message"),
    [
        ("", "absent.py", "absent.py is not among the job's files"),
        ("", "./absent.py", "Ship it with -file"),
        ("#!/bin/sh\r\ncat\r\n", "script", "Windows line ends"),
        ("#!/no/python2\n", "script", "lacks the interpreter that it names, '#!/no/python2'"),
        ("kill -9 $$", "script", "killed by signal 9"),
        ("", "cat | sort", "no shell reads the command"),
        ("", "grep z", "stream.non.zero.exit.is.failure=false"),
        ("cat /dev/zero", "script", "wrote a line of over 2 MiB"),
    ],
)
def test_a_command_that_cannot_work_is_explained(streaming, script, mapper, message):
    Path("script").write_bytes(script.encode())
    with dask.config.set({"mr-dask.max-record-size": "2MiB"}):
        outcome = streaming(f"{ONCE} -file script -mapper '{mapper}'")
    assert outcome.code in (1, 2)
    assert message in outcome.err


def test_a_shipped_script_runs_from_a_folder_of_its_own(parts, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", tempfile.mkdtemp(dir=tmp_path))
    script, helper = Path("code/main.py"), Path("helper.py")
    script.parent.mkdir()
    script.write_text(f"#!{sys.executable}\nimport helper\nopen('litter', 'w')")
    helper.write_text("print('helped')")
    mode = script.stat().st_mode

    assert parts(f"-file {script} {helper} -mapper {script}") == [b"helped\t\n"]
    assert script.stat().st_mode == mode
    assert not list(tmp_path.rglob("litter"))
    assert not list(Path(tempfile.gettempdir()).iterdir())


def test_files_may_be_renamed_remote_large_folders_or_archives(parts, tmp_path):
    Path("folder").mkdir()
    Path("folder/inner").write_text("inner\n")
    Path("large").write_text("large\n" * 200_000)
    remote = f"memory://{tmp_path.name}/remote"
    fsspec.filesystem("memory").pipe_file(remote, b"remote\n")
    for kind in ("zip", "gztar"):
        shutil.make_archive("packed", kind, "folder")
    [part] = parts(
        f"-files in#renamed,{remote},large,folder -archives packed.zip,packed.tar.gz#tar "
        "-mapper 'awk FNR==1 renamed remote large folder/inner packed.zip/inner tar/inner'"
    )
    assert part.split() == [b"a", b"inner", b"inner", b"inner", b"large", b"remote"]


def test_cancelling_a_job_kills_its_commands_and_their_children(sleeper):
    words, child = sleeper
    with streaming_job(parse_arguments(words)) as job:
        running = job.submit("synchronous")
        sleeping = child()
        running.cancel()
        with pytest.raises(JobCancelledError):
            running.wait_for_completion()
    assert eventually(lambda: has_ended(sleeping))


def test_commands_die_with_a_worker_that_is_killed_outright(sleeper, monkeypatch, tmp_path):
    words, child = sleeper
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with subprocess.Popen([*COMMAND, "streaming", *words, "--scheduler", "synchronous"]) as worker:
        try:
            sleeping = child()
        finally:
            worker.kill()
    assert eventually(lambda: has_ended(sleeping))
