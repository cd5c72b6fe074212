import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace

import pytest
from support.pages import MARKUP, Page

from mr_dask import BlockLocation, Job, OutputFormat, Sum, task_context
from mr_dask.cluster.client.local import local_cluster
from mr_dask.compile import compile_job
from mr_dask.core.errors import ClusterError, JobFailedError, OutputError, UsageError
from mr_dask.core.sizes import GIB, KIB, MIB
from mr_dask.description import in_order
from mr_dask.examples.wordcount import count_words
from mr_dask.formats import (
    CombineFileInputFormat,
    IterableInputFormat,
    MultipleInputs,
    ParquetOutputFormat,
    TextInputFormat,
    TextOutputFormat,
)
from mr_dask.tasks.division.rules import why_whole
from mr_dask.tuning.outputs import discarding, fingerprinting
from mr_dask.tuning.sizes import fitting_sizes, with_block_size
from mr_dask.tuning.sweep import sweep


@pytest.fixture(scope="module")
def client():
    with local_cluster(2) as client:
        yield client


@pytest.fixture(autouse=True)
def few_empty_tasks(monkeypatch):
    monkeypatch.setattr("mr_dask.tuning.measuring._EMPTY_TASKS", 2)


@pytest.fixture
def job(tmp_path):
    text = tmp_path / "text.txt"
    text.write_text("".join(f"word{number % 50:02} {number:08}\n" for number in range(1024)))
    return Job(TextInputFormat(text), count_words, Sum(), TextOutputFormat(tmp_path / "output"))


def quick(job, client, **options):
    return sweep(job, ["4KiB", "16KiB"], [1], scheduler=client, repeats=1, **options)


def differing(result):
    return [warning for warning in result.warnings if "Results differ" in warning]


def test_a_sweep_reports_every_point_and_leaves_only_its_report(job, client, tmp_path, capsys):
    report = tmp_path / "new" / "report"
    result = sweep(job, ["16KiB", 4096], [2, 1], scheduler=client, repeats=2, report=report)

    stored = json.loads((report / "sweep.json").read_text())
    runs = stored["runs"]
    assert stored["version"] == 1
    assert [(run["block_size"], run["workers"], run["splits"]) for run in runs] == [
        (4096, 1, 4),
        (16384, 1, 1),
        (4096, 2, 4),
        (16384, 2, 1),
    ]
    assert all(len(run["times"]) == 2 and run["remote_bytes"] is None for run in runs)
    assert runs[2]["speedup"] == result.runs[2].speedup == runs[0]["seconds"] / runs[2]["seconds"]
    assert stored["recommendation"]["block_size"] == result.recommendation.block_size
    largest = stored["predictions"][-1]
    assert (largest["workers"], largest["input_bytes"]) == (
        4 * result.recommendation.workers,
        160 * KIB,
    )
    assert "Predictions, not measurements" in str(result)
    assert not differing(result)
    for plot in ("times.png", "timelines.png"):
        assert (report / plot).read_bytes().startswith(b"\x89PNG")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["new", "text.txt"]

    lines = [line for line in capsys.readouterr().err.splitlines() if line.startswith("[")]
    rounds = [line.partition("] ")[2].partition(":")[0] for line in lines]
    assert rounds == ["Warm-up"] * 6 + ["Round 1"] * 6 + ["Round 2"] * 6


def slowly(offset, line):
    time.sleep(0.0005)
    yield line[:6], 1


def test_runs_are_undivided_and_the_page_shows_division_beside_them(job, client, tmp_path):
    slow = replace(job, mapper=slowly, name=MARKUP)
    result = sweep(slow, "1MiB", 2, scheduler=client, repeats=1, report=tmp_path)
    (whole,), (divided,) = result.runs, result.divided_runs
    assert whole.divisions == whole.typical.counters["TASK_DIVISIONS"] == 0
    assert divided.divisions == divided.typical.counters["TASK_DIVISIONS"] > 0
    assert divided.splits == whole.splits == 1
    assert not differing(result)
    stored = json.loads((tmp_path / "sweep.json").read_text())
    assert [run["divisions"] for run in stored["divided_runs"]] == [divided.divisions]
    page = Page(html := (tmp_path / "sweep.html").read_text(encoding="utf-8"))
    assert "svg" in page.tags
    assert not page.tags & {"script", "img", "link"}
    assert MARKUP in page.text
    assert "1 MiB on 2 workers with division" in page.text
    for drawn in ("Time against block size", "Speed-up against workers", "map 0, piece 2 of"):
        assert drawn in html


def test_a_job_that_may_not_divide_is_measured_only_whole(job, client):
    result = sweep(replace(job, divide=False), "1MiB", 2, scheduler=client, repeats=1)
    assert not result.divided_runs
    assert "division" not in str(result)


def test_sizes_with_the_same_splits_are_measured_once_and_auto_is_a_size(job, client, capsys):
    sizes = ["auto", "8KiB", "1MiB", "2MiB"]
    result = sweep(replace(job, divide=False), sizes, [1, 2], scheduler=client, repeats=1)
    assert [(run.size, run.splits, run.same_as) for run in result.runs] == [
        *[(8 * KIB, 2, None), (MIB, 1, None), (2 * MIB, 1, MIB), ("auto", 1, MIB)],
        *[(8 * KIB, 2, None), (MIB, 1, None), (2 * MIB, 1, MIB), ("auto", 2, 8 * KIB)],
    ]
    assert [run.block_size for run in result.runs if run.auto] == [16 * KIB, 8 * KIB]
    assert result.runs[2].times == result.runs[1].times
    assert capsys.readouterr().err.count("Round 1") == 4
    assert str(result).startswith("Warning: ")


@pytest.mark.parametrize(
    ("lengths", "sizes"),
    [
        ([40 * MIB], [512 * KIB, 2 * MIB, 16 * MIB, 64 * MIB]),
        ([100 * GIB], [16 * MIB, 64 * MIB, 256 * MIB, GIB]),
        ([3000] * 500, [4 * KIB]),
        ([0], [KIB]),
    ],
)
def test_the_default_sizes_fit_the_input(tmp_path, lengths, sizes):
    for number, length in enumerate(lengths):
        with (tmp_path / str(number)).open("wb") as file:
            file.truncate(length)
    assert fitting_sizes(Job(TextInputFormat(tmp_path)), 2) == [*sizes, "auto"]


def test_a_sweep_given_no_sizes_tries_those_that_fit(job, client):
    result = sweep(job, workers=1, scheduler=client, repeats=1)
    assert [run.size for run in result.runs] == [KIB, 2 * KIB, 8 * KIB, 16 * KIB, "auto"]


def test_a_sweep_uses_some_workers_and_leaves_the_cluster_as_it_was(job, client):
    before = client.nthreads()
    result = quick(job, client)
    assert len({task.worker for point in result.runs for task in point.tasks}) == 1
    assert client.nthreads() == before


def test_a_result_that_depends_on_the_splits_is_warned_of(job, client):
    def number_of_split(offset, line):
        yield "sum", task_context().partition

    assert differing(quick(replace(job, mapper=number_of_split), client))


def test_parts_that_are_only_cut_differently_are_the_same_result(job, client):
    assert not differing(quick(replace(job, reducer=None, num_reducers=0), client))


def test_an_output_that_is_not_files_is_never_opened(job, client):
    class Database(OutputFormat):
        def create_record_writer(self, context):
            raise AssertionError("The sweep wrote to the database.")

    point = quick(replace(job, output=Database()), client).runs[0]
    assert point.typical.counters["REDUCE_OUTPUT_RECORDS"] == 1074


@pytest.mark.parametrize("stand_in", [discarding, fingerprinting])
def test_a_stand_in_lets_tasks_divide_only_where_the_real_output_would(job, stand_in):
    class Database(OutputFormat):
        create_record_writer = None

    def reason(output):
        program = compile_job(replace(job, output=stand_in(output)))
        return why_whole(program, program.stages[-1])

    assert [reason(job.output), reason(None)] == [None, None]
    assert reason(Database()) == "its output is not files"


@pytest.mark.parametrize("kind", [TextOutputFormat, ParquetOutputFormat])
def test_an_existing_output_is_left_alone_even_with_overwrite(job, client, tmp_path, kind):
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "part").write_text("kept")
    quick(replace(job, output=kind(tmp_path / "old", overwrite=True, compression="gzip")), client)
    assert [path.read_text() for path in (tmp_path / "old").iterdir()] == ["kept"]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda job: Job(replace(job, output=None), reducer=Sum()),
        lambda job: replace(job, input=CombineFileInputFormat(job.input)),
        lambda job: Job(MultipleInputs([(job.input, count_words)]), reducer=Sum()),
        lambda job: Job(MultipleInputs([(replace(job, output=None), None)]), reducer=Sum()),
    ],
    ids=["chain", "combined", "multiple", "joined job"],
)
def test_the_block_size_reaches_files_behind_other_inputs(job, client, wrap):
    assert [point.splits for point in quick(wrap(job), client).runs] == [4, 1]


def test_an_empty_input_is_timed_but_nothing_is_predicted(job, client, tmp_path):
    (tmp_path / "text.txt").write_text("")
    result = quick(job, client, report=tmp_path / "report")
    assert len(result.runs) == 2
    assert result.predictions == []


def test_a_failing_mapper_ends_the_sweep_with_its_error_and_no_report(job, client, tmp_path):
    failing = replace(job, mapper=lambda offset, line: 1 / 0, max_attempts=1)
    with pytest.raises(JobFailedError, match="ZeroDivisionError") as caught:
        quick(failing, client, report=tmp_path / "report")
    assert caught.value.__notes__ == ["The sweep stopped at 4 KiB on 1 worker."]
    assert not (tmp_path / "report").exists()


@pytest.mark.parametrize("workers", [1, 2])
def test_a_worker_that_dies_stops_the_sweep(job, tmp_path, workers):
    def die_once(offset, line):
        with suppress(FileExistsError):
            (tmp_path / "died").touch(exist_ok=False)
            os._exit(1)

    with local_cluster(workers) as client, pytest.raises(ClusterError, match="during the sweep"):
        sweep(replace(job, mapper=die_once), "4KiB", workers, scheduler=client)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"block_sizes": []}, "no size"),
        ({"block_sizes": ["1MiB", "big"]}, "cannot be 'big'"),
        ({"workers": [0]}, "cannot be 0"),
        ({"workers": [1.5]}, "cannot be 1.5"),
        ({"workers": 1.5}, "cannot be 1.5"),
        ({"job": "wordcount"}, "Give it a Job"),
        ({"workers": [1, 3]}, "needs 3 workers, and the cluster has 2"),
        ({"repeats": 0}, "repeats cannot be 0"),
        ({"scheduler": "synchronous"}, "needs workers"),
    ],
)
def test_impossible_arguments_are_refused(job, client, options, message):
    with pytest.raises(UsageError, match=message):
        sweep(**{"job": job, "scheduler": client, **options})


def test_an_input_without_blocks_is_refused():
    with pytest.raises(UsageError, match="IterableInputFormat has no block size"):
        sweep(Job(IterableInputFormat([(1, 2)])))


def test_a_report_that_cannot_be_written_is_refused_before_any_run(job, client, tmp_path, capsys):
    with pytest.raises(OutputError, match=r"text\.txt: the report cannot be written"):
        quick(job, client, report=tmp_path / "text.txt")
    assert "Warm-up" not in capsys.readouterr().err


def test_a_report_that_fails_at_the_end_does_not_lose_the_result(job, client, tmp_path):
    (tmp_path / "sweep.json").mkdir()
    with pytest.warns(UserWarning, match=r"sweep\.json: the report cannot be written"):
        result = quick(job, client, report=tmp_path)
    assert [point.splits for point in result.runs] == [4, 1]


def test_importing_the_package_loads_little_of_the_sweep():
    code = "import sys, mr_dask; print(*sorted(sys.modules))"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    sweeps = [name for name in loaded if name.startswith(("mr_dask.tuning.", "mr_dask.views."))]
    names = [name.rpartition(".")[2] for name in sweeps]
    assert names == ["findings", "result", "sweep", "following"]


def test_bytes_that_lie_on_another_host_are_reported(job, client, tmp_path):
    class HalfFarAway(TextInputFormat):
        def block_locations(self, file):
            return [
                BlockLocation(0, 8192, ("127.0.0.1",)),
                BlockLocation(8192, 8192, ("127.0.0.9",)),
            ]

    result = quick(replace(job, input=HalfFarAway(tmp_path / "text.txt")), client)
    assert [run.remote_bytes for run in result.runs] == [8192, 8192]


def test_a_job_that_feeds_two_is_still_one_job_at_another_block_size():
    shared = Job(TextInputFormat("in"))
    swept = with_block_size(Job(MultipleInputs([(shared, None), (Job(shared), None)])), 5)
    assert len(jobs := in_order(swept)) == 3
    assert jobs[0].input.block_size == 5
