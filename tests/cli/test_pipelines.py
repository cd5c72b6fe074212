import pytest
from support.command import mr_dask

SIFT = """
import threading
from mr_dask import task_context

def mapper(offset, line):
    task_context().write("threads", None, {"name": threading.current_thread().name[:14]})
    yield line, 1
"""
JOIN = """
from mr_dask import Job
from mr_dask.formats import Join, TextInputFormat, TextOutputFormat

lines = Job(TextInputFormat("in"), output=TextOutputFormat("middle"))
job = Job(Join(lines, TextInputFormat("in")), lambda _, both: [both])
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"in": "a\nb\n", "sift.py": SIFT, "both.py": JOIN}.items():
        (tmp_path / name).write_text(text)
    return lambda words: mr_dask("run", *words.split(), "--scheduler", "synchronous")


def test_side_outputs_threads_and_resources_have_flags(run):
    flags = "--side-output threads=seen.jsonl --mapper-threads 2 --resource GPU=0.5"
    assert run(f"sift.py -i in {flags}").out == "a\t1\nb\t1\n"
    assert mr_dask("cat", "seen.jsonl").out.count("mr-dask mapper") == 2
    assert run(f"sift.py -i in {flags} --overwrite").code == 0
    assert "Write it as GPU=1" in run("sift.py -i in --resource GPU").err
    assert "NAME=PATH" in run("sift.py -i in --side-output seen").err


def test_options_reach_every_input_and_output_of_a_join(run, tmp_path):
    assert run("both.py --block-size 2B").out == "a\ta\nb\tb\n"
    assert "already exists" in run("both.py").err
    assert run("both.py --overwrite").out == "a\ta\nb\tb\n"
    assert "several inputs" in run("both.py -i in").err
