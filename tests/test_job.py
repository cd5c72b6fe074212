import dataclasses
import subprocess
import sys
import threading

import dask
import pytest

import mr_dask
from mr_dask import Job, JobCancelledError, JobFailedError, Sum, UsageError, formats, task_context
from mr_dask.formats import (
    IterableInputFormat,
    MultipleInputs,
    TextInputFormat,
    TextOutputFormat,
)

NUMBERS = IterableInputFormat([(number, 1) for number in range(10)], num_splits=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"input": "books/*.txt"}, "input cannot be 'books/.*\n.*TextInputFormat"),
        ({"side_outputs": {"bad": "folder"}}, "side output 'bad' cannot be"),
        ({"resources": {"GPU": 0}}, "resources cannot be"),
        ({"mapper_threads": 0}, "mapper_threads cannot be"),
        ({"output": "counts"}, "output cannot be 'counts'"),
        ({"mapper": lambda line: ()}, r"takes \(key, value\)"),
        ({"mapper": "split"}, "mapper cannot be 'split'"),
        ({"reducer": Sum}, r"not the class: Sum\(\)"),
        ({"num_reducers": -1}, "from 0 to 100,000"),
        ({"num_reducers": 10**9}, "from 0 to 100,000"),
        ({"num_reducers": 0, "reducer": Sum()}, "reducer would never be used"),
        ({"group_prefix": 0}, "group_prefix cannot be 0"),
        ({"max_attempts": 1.5}, "max_attempts cannot be 1.5"),
        ({"files": ["a/model.bin", "b/model.bin"]}, "named 'model.bin'"),
    ],
)
def test_a_mistake_in_a_job_is_caught_when_it_is_made(arguments, message):
    with pytest.raises(UsageError, match=message):
        Job(**{"input": NUMBERS, **arguments})


def test_a_job_cannot_be_changed():
    with pytest.raises(dataclasses.FrozenInstanceError):
        Job(NUMBERS).num_reducers = 3


def test_300_mib_launch_as_128_128_and_44(tmp_path):
    with open(tmp_path / "large", "wb") as file:
        file.truncate(300 << 20)

    class Unread(TextInputFormat):
        def create_record_reader(self, split, context):
            return []

    job = Job(Unread(tmp_path / "large"))
    assert [split.length >> 20 for split in job.plan().launch_order] == [128, 128, 44]
    attempts = job.run("synchronous").attempts
    assert [each.input_bytes >> 20 for each in attempts if each.kind == "map"] == [128, 128, 44]
    assert sum(each.kind == "reduce" for each in attempts) == 5


def test_a_job_that_feeds_two_inputs_maps_once_and_counts_once():
    mapped = []
    shared = Job(NUMBERS, lambda key, value: mapped.append(key) or [(key % 2, value)], Sum())
    both = MultipleInputs([(shared, None), (shared, lambda key, total: [(key, 10 * total)])])
    result = Job(both, reducer=Sum()).run("synchronous")
    assert (result.records, len(mapped)) == ([(0, 55), (1, 55)], 10)
    assert [stage.counters["REDUCE_INPUT_RECORDS"] for stage in result.stages] == [10, 4]


def test_map_only_inputs_write_distinct_parts(tmp_path):
    both = MultipleInputs([(NUMBERS, None), (NUMBERS, None)])
    result = Job(both, output=TextOutputFormat(tmp_path / "o"), num_reducers=0).run("synchronous")
    assert [path[-7:] for path in result.output_files] == [f"m-0000{n}" for n in range(4)]


def test_a_long_chain_runs():
    job = Job(NUMBERS)
    for _ in range(300):
        job = Job(job, lambda key, value: [(key, value + 1)])
    assert job.run("synchronous").records == [(number, 301) for number in range(10)]


@pytest.mark.parametrize("limit", [30, 70])
def test_returned_records_have_a_limit_for_each_task_and_for_all(limit):
    setting = dask.config.set({"mr-dask.max-result-size": limit})
    with setting, pytest.raises(JobFailedError, match="Give the job an output"):
        Job(NUMBERS, num_reducers=0).run("synchronous")


def test_a_submitted_job_shows_progress_and_can_be_cancelled(tmp_path):
    begun = threading.Event()

    def endless(key, value):
        while task_context().partition == 1:
            begun.set()
            yield key, value

    (scratch := tmp_path / "scratch").mkdir()
    with dask.config.set({"temporary-directory": str(scratch)}):
        job = Job(NUMBERS, endless, Sum(), TextOutputFormat(tmp_path / "o"), combiner=Sum())
        running = job.submit("synchronous")
        assert begun.wait(30)
    with pytest.raises(TimeoutError):
        running.wait_for_completion(timeout=0.01)
    assert running.progress.state == "running"
    assert [stage.tasks_total for stage in running.progress.stages] == [2, 1]
    running.cancel()
    with pytest.raises(JobCancelledError):
        running.wait_for_completion()
    assert running.progress.state == "cancelled"
    assert list(tmp_path.rglob("*")) == [scratch]


def test_the_debugger_can_reach_the_mappers_own_exception():
    with pytest.raises(JobFailedError) as failure:
        Job(NUMBERS, lambda key, value: 1 / 0).run("synchronous")
    assert isinstance(failure.value.__cause__, ZeroDivisionError)
    assert [each.status for each in failure.value.result.attempts] == ["failed"] * 4


def test_importing_loads_nothing_heavy_and_starts_no_thread():
    script = "import mr_dask.formats, sys, threading; print(threading.active_count(), *sys.modules)"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    threads, *modules = printed.stdout.split()
    assert threads == "1"
    assert not {"dask", "distributed", "numpy", "pyarrow", "matplotlib", "rich"} & set(modules)
    # Whatever loads here holds up the start of a job's own cluster.
    assert not [name for name in modules if name.startswith(("mr_dask.tasks", "mr_dask.driver"))]
    assert "mr_dask.formats.parquet.input" not in modules


def test_formats_that_are_not_loaded_yet_can_be_listed_and_named():
    script = """
import mr_dask.formats as formats
assert "XmlInputFormat" in dir(formats) and not hasattr(formats, "XlmInputFormat")
from mr_dask.formats.csv_input import CsvInputFormat as former
from mr_dask.formats import *
assert former is CsvInputFormat and XmlInputFormat is formats.XmlInputFormat
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_every_public_name_is_documented(request):
    pages = "".join(page.read_text() for page in request.config.rootpath.glob("docs/*.md"))
    assert [name for name in mr_dask.__all__ + formats.__all__ if name not in pages] == []
