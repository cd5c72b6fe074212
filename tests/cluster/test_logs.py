"""What tasks print and log reaches the client, and their failures reach their worker's log."""

import logging
import re
import subprocess
import sys

from support.command import COMMAND
from support.numbers_job import assert_right, numbers_job

from mr_dask import Job
from mr_dask.formats import IterableInputFormat
from mr_dask.tasks.logs import LINES_AT_ONCE, MAX_LINE_LENGTH


def run_once(function, cluster):
    def mapper(key, value):
        function()
        yield key, value

    Job(IterableInputFormat([(1, 2)]), mapper, name="talk", num_reducers=0).run(cluster.client)


def test_prints_reach_the_client_marked_with_their_task_and_harmless(cluster, capsys):
    def talk():
        print("to", "stdout")
        print("s3://me:hunter2@bucket/key \x1b[2J", file=sys.stderr)
        print("x" * 100_000)
        print("no newline", end="")

    run_once(talk, cluster)
    assert capsys.readouterr().err.splitlines() == [
        "[talk map 0] to stdout",
        r"[talk map 0] s3://bucket/key \x1b[2J",
        f"[talk map 0] {'x' * (MAX_LINE_LENGTH - 1)}…",
        "[talk map 0] no newline",
    ]


def test_logging_goes_by_the_clients_levels_but_spares_a_stores_requests(cluster, caplog):
    def talk():
        for name in ("chatty", "quiet.part", "botocore.auth"):
            logging.getLogger(name).debug("%s of %s", "debug", name)
            logging.getLogger(name).warning("warning")

    def hooks_and_level():
        return type(sys.stdout), logging.Logger.callHandlers.__module__, logging.root.level

    before = repr(cluster.client.run(hooks_and_level))
    caplog.set_level(logging.ERROR, "quiet")
    caplog.set_level(logging.DEBUG)
    run_once(talk, cluster)
    assert [each for each in caplog.record_tuples if each[2].startswith("[talk")] == [
        ("chatty", logging.DEBUG, "[talk map 0] debug of chatty"),
        ("chatty", logging.WARNING, "[talk map 0] warning"),
        ("botocore.auth", logging.WARNING, "[talk map 0] warning"),
    ]
    assert repr(cluster.client.run(hooks_and_level)) == before


def test_a_flood_is_cut_and_what_was_left_out_is_counted(cluster, capsys):
    run_once(lambda: print("line\n" * 50_000, end=""), cluster)
    err = capsys.readouterr().err
    shown = err.count("[talk map 0] line\n")
    left_out = sum(int(n.replace(",", "")) for n in re.findall(r"Left out ([\d,]+) line", err))
    assert LINES_AT_ONCE <= shown < 5 * LINES_AT_ONCE
    assert shown + left_out == 50_000


def test_each_failed_attempt_leaves_one_line_in_its_workers_log(cluster):
    def fail_twice(context):
        if context.partition == 1 and context.attempt < 2:
            raise ValueError("no luck at https://me:hunter2@host/\nsecond line")

    running = numbers_job(fail_twice, name="luck").submit(cluster.client)
    assert_right(running.wait_for_completion())
    logs = "".join(worker.log for worker in cluster.workers.values())
    lines = [line.partition(f"Job {running.id}: ")[2] for line in logs.splitlines()]
    first, second = sorted(filter(None, lines))
    assert first.startswith("luck map 1 failed: At key 40: ValueError: no luck at https://host/")
    assert second.startswith("luck map 1, attempt 1 failed: At key 40: ValueError: no luck")
    assert "hunter2" not in first + second


def test_the_command_keeps_prints_out_of_its_results_and_shows_each_once(tmp_path):
    (tmp_path / "in.txt").write_text("a\n")
    (tmp_path / "talk.py").write_text(
        "import logging\n"
        "def mapper(_, line):\n"
        "    print('printed')\n"
        "    logging.warning('logged')\n"
        "    yield line, 1\n"
    )
    command = [*COMMAND, "run", "talk.py", "-i", "in.txt", "--workers", "1", "-q"]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert ended.stdout == "a\t1\n"
    assert ended.stderr == "[talk map 0] printed\n[talk map 0] logged\n"
