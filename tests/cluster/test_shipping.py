"""A job's code and files reach workers that have never seen them, and leave again."""

import os
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import pytest
from distributed import Client
from support.gates import eventually

from mr_dask import Job, UsageError, task_context
from mr_dask.formats import (
    IterableInputFormat,
    PairsInputFormat,
    PairsOutputFormat,
    TextInputFormat,
)

TWELVE = IterableInputFormat(enumerate(range(12)), 12)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))


def start_script(folder, *arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen([sys.executable, "-B", "job.py", *arguments], cwd=folder, **pipes)


def output_of(process):
    return process.communicate(timeout=90)[0].strip()


PROJECT = {
    "job.py": """
        import sys
        from dataclasses import dataclass
        from helpers.clean import clean
        from mr_dask import Job
        from mr_dask.formats import TextInputFormat

        @dataclass
        class Word:
            text: str

        def mapper(offset, line):
            import lazy
            yield offset, Word(lazy.decorate(clean(line)))

        records = Job(TextInputFormat("in.txt", block_size=2), mapper).run(sys.argv[1]).records
        print(*(word.text for _, word in records if isinstance(word, Word)))
    """,
    "helpers/clean.py": """
        def clean(text):
            from .deep import CASE
            return CASE(text)
    """,
    "helpers/deep/__init__.py": "from .case import CASE",
    "helpers/deep/case.py": "CASE = str.upper",
    "lazy.py": "def decorate(text): return f'<{text}>'",
    "in.txt": "a\nb\nc\n",
}


def test_a_script_brings_its_modules_and_an_edit_counts_in_the_next_run(cluster, tmp_path):
    write(tmp_path, PROJECT)
    assert output_of(start_script(tmp_path, cluster.address)) == "<A> <B> <C>"
    write(tmp_path, {"lazy.py": "def decorate(text): return f'[{text}]'"})
    assert output_of(start_script(tmp_path, cluster.address)) == "[A] [B] [C]"
    kept = cluster.client.run(lambda: {"helpers", "lazy"} & sys.modules.keys())
    assert not any(kept.values())


@pytest.mark.compatibility
def test_a_traceback_shows_the_lines_of_a_module_that_travelled(cluster, tmp_path):
    write(tmp_path, PROJECT | {"lazy.py": "def decorate(text):\n    return text + 1"})
    output = output_of(start_script(tmp_path, cluster.address))
    assert "return text + 1" in output
    assert "yield offset, Word(lazy.decorate(clean(line)))" in output


@pytest.mark.compatibility
def test_modules_and_files_reach_the_child_process_that_retries_a_lost_task(cluster, tmp_path):
    script = """
        import os, pathlib, sys
        from mr_dask import Job, task_context
        from mr_dask.formats import IterableInputFormat

        def mapper(key, value):
            from colour import NAME
            if not task_context().attempt:
                os._exit(1)
            yield NAME, pathlib.Path(task_context().file("side")).read_text()

        print(Job(IterableInputFormat([(0, 0)]), mapper, files=["side"]).run(sys.argv[1]).records)
    """
    write(tmp_path, {"job.py": script, "colour.py": "NAME = 'red'", "side": "dish"})
    assert output_of(start_script(tmp_path, cluster.address)) == "[('red', 'dish')]"


def test_two_jobs_at_once_each_see_their_own_module_of_one_name(empty_cluster, tmp_path):
    script = """
        import pathlib, sys, time
        from mr_dask import Job, Sum
        from mr_dask.formats import IterableInputFormat

        def mapper(key, value):
            import colour
            (STARTED / colour.NAME).touch()
            time.sleep(0.01 if len(list(STARTED.iterdir())) == 2 else 0.5)
            from colour import NAME
            yield NAME, 1

        STARTED = pathlib.Path(sys.argv[2])
        source = IterableInputFormat(enumerate(range(60)), 60)
        result = Job(source, mapper, Sum()).run(sys.argv[1])
        print(result.records)
    """
    empty_cluster.on_hosts(["127.0.0.2"], threads=3)
    (started := tmp_path / "started").mkdir()
    processes = {}
    for name in ("red", "blue"):
        write(tmp_path / name, {"job.py": script, "colour.py": f"NAME = {name!r}"})
        processes[name] = start_script(tmp_path / name, empty_cluster.address, started)
    eventually(lambda: len(list(started.iterdir())) == 2)
    assert all(process.poll() is None for process in processes.values())
    for name, process in processes.items():
        assert output_of(process) == str([(name, 60)])
    empty_cluster.assert_clean()


def test_the_same_job_sees_its_input_as_edited(cluster, tmp_path):
    job = Job(TextInputFormat(tmp_path / "in"))
    for text in ("old", "new"):
        (tmp_path / "in").write_text(text)
        assert job.run(cluster.client).records == [(0, text)]


def test_files_travel_and_are_loaded_once_on_each_worker(cluster, tmp_path):
    write(tmp_path, {"tables/deep/names.txt": "shipped"})

    def load():
        task_context().increment("loads")
        return Path(task_context().file("tables"), "deep/names.txt")

    def mapper(key, value):
        path = task_context().cached("names", load)
        yield path.read_text(), path.is_relative_to(os.getcwd())

    result = Job(TWELVE, mapper, files=[tmp_path / "tables"]).run(cluster.client)
    assert result.records == [("shipped", True)] * 12
    assert result.counters["loads"] == 2


def test_a_large_value_that_the_mapper_uses_is_sent_once_to_each_worker(cluster, tmp_path):
    def arrive(contents):
        with (tmp_path / "arrivals").open("a") as log:
            print(os.getpid(), file=log)
        return contents

    class Table:
        def __reduce__(self):
            return arrive, (bytes(20_000_000),)

    table = Table()
    result = Job(TWELVE, lambda key, _: [(key, len(table))]).run(cluster.client)
    assert result.records == [(key, 20_000_000) for key in range(12)]
    workers = [str(worker.process.pid) for worker in cluster.connected().values()]
    assert sorted((tmp_path / "arrivals").read_text().split()) == sorted(workers)


def test_a_job_that_cannot_be_pickled_is_refused(cluster):
    lock = threading.Lock()
    with pytest.raises(UsageError, match=r"cannot be sent to the workers.*lock"):
        Job(TWELVE, lambda key, _: [(key, lock.locked())]).run(cluster.client)


def test_two_jobs_at_once_each_have_their_own_class_of_one_script(gate, tmp_path):
    class Scale:
        factor = 1

    def mapper(key, scale):
        gate.wait()
        yield key, (isinstance(scale, Scale), Scale.factor, scale)

    one_process = {"processes": False, "n_workers": 1, "threads_per_worker": 2}
    with Client(
        **one_process, protocol="tcp://", host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as client:
        running = []
        for Scale.factor in (1, 2):
            output = PairsOutputFormat(tmp_path / str(Scale.factor))
            job = Job(IterableInputFormat([(0, Scale())]), mapper, output=output)
            running.append(job.submit(client))
            gate.arrivals(Scale.factor)
        Scale.factor = 3
        gate.open()
        for each in running:
            each.wait_for_completion()
    for factor in (1, 2):
        stored = Job(PairsInputFormat(tmp_path / str(factor))).run("synchronous").records
        [(_, (is_named, seen, scale))] = stored
        assert (is_named, seen, type(scale), Scale.factor) == (True, factor, Scale, 3)
