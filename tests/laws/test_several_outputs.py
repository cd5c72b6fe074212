"""Side outputs, and outputs in the middle of a chain: each is written once, and all or nothing."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from support.dividing import divide_at_random

import mr_dask
from mr_dask import Job, JobFailedError, Sum, TotalOrderPartitioner, UsageError, task_context
from mr_dask import formats as f

WORDS = [f"w{number * number % 37}" for number in range(300)]
SHORT = [(number, word) for number, word in enumerate(WORDS) if len(word) == 2]
COUNTS = Counter(word for word in WORDS if len(word) > 2)


def sift(number, word):
    if len(word) == 2:
        task_context().write("short", number, word)
    else:
        yield word, 1


def count(word, ones):
    task_context().write("seen", word, None)
    yield word, sum(ones)


def pipeline(folder, splits=3, side_format=f.PairsOutputFormat, **options):
    """The first job is sampled for a total order, and read twice."""
    counts = Job(
        f.IterableInputFormat(enumerate(WORDS), num_splits=splits),
        sift,
        count,
        f.PairsOutputFormat(folder / "counts"),
        side_outputs={name: side_format(folder / name) for name in ("short", "seen")},
        partitioner=TotalOrderPartitioner(),
        num_reducers=2,
    )
    both = f.MultipleInputs([(counts, None), (counts, None)])
    return Job(both, reducer=Sum(), output=f.PairsOutputFormat(folder / "doubled"), **options)


def pairs_in(folder):
    return Job(f.PairsInputFormat(folder), num_reducers=0).run("synchronous").records


def assert_right(folder):
    assert pairs_in(folder / "short") == SHORT
    assert pairs_in(folder / "seen") == [(word, None) for word in sorted(COUNTS)]
    assert pairs_in(folder / "counts") == sorted(COUNTS.items())
    assert pairs_in(folder / "doubled") == sorted((COUNTS + COUNTS).items())


def parts_in(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.glob("*/part-*")}


@pytest.mark.parametrize("splits", [1, 7])
def test_each_is_written_once_though_its_step_is_repeated(splits, tmp_path):
    first, last = pipeline(tmp_path, splits).run("synchronous").stages
    assert_right(tmp_path)
    assert {Path(path).parent.name for path in first.output_files} == {"counts"}
    written = sum(map(len, parts_in(tmp_path).values()))
    assert last.counters["BYTES_WRITTEN"] == sum(Path(p).stat().st_size for p in last.output_files)
    assert first.counters["BYTES_WRITTEN"] == written - last.counters["BYTES_WRITTEN"]


def test_on_a_cluster(cluster, tmp_path):
    pipeline(tmp_path).submit(cluster.client).wait_for_completion()
    assert_right(tmp_path)


@pytest.mark.parametrize("side_format", [f.TextOutputFormat, f.CsvOutputFormat])
def test_division_changes_no_part(side_format, threads, monkeypatch, tmp_path):
    pipeline(tmp_path / "whole", 2, side_format).run("synchronous")
    divisions = 0
    for seed in range(2):
        divide_at_random(monkeypatch, seed)
        folder = tmp_path / str(seed)
        result = pipeline(folder, 2, side_format).run(threads)
        monkeypatch.undo()
        divisions += result.stages[0].counters["TASK_DIVISIONS"]
        for name in ("counts", "doubled"):
            assert pairs_in(folder / name) == pairs_in(tmp_path / "whole" / name)
        sides = [
            {path: data for path, data in parts_in(each).items() if path.startswith("s")}
            for each in (folder, tmp_path / "whole")
        ]
        assert sides[0] == sides[1]
    assert divisions


def test_a_checkpoint_gives_every_output_again(tmp_path):
    def longer(folder):
        return Job(Job(Job(pipeline(folder), reducer=Sum()), reducer=Sum()), reducer=Sum())

    for name in ("first", "second"):
        result = longer(tmp_path / name).run("synchronous", checkpoint=tmp_path / "kept")
        assert_right(tmp_path / name)
    assert all(stage.counters["REUSED_TASKS"] == len(stage.tasks) for stage in result.stages)


def test_nothing_is_published_unless_every_task_succeeds(tmp_path):
    job = replace(pipeline(tmp_path, max_attempts=1), reducer=lambda key, _: [(key, 1 / 0)])
    with pytest.raises(JobFailedError, match="ZeroDivisionError"):
        job.run("synchronous")
    assert not list(tmp_path.iterdir())


def test_a_sweep_writes_none(threads, tmp_path):
    (tmp_path / "in").write_text("\n".join(WORDS))
    sides = {"short": f.TextOutputFormat(tmp_path / "short")}
    first = Job(f.TextInputFormat(tmp_path / "in"), sift, Sum(), side_outputs=sides)
    job = Job(replace(first, output=f.TextOutputFormat(tmp_path / "counts")))
    mr_dask.sweep(job, block_sizes=["1KiB"], workers=[2], repeats=1, scheduler=threads)
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


@pytest.mark.parametrize("mapper_threads", [1, 4])
def test_a_failed_attempt_and_a_bad_record_write_nothing(mapper_threads, tmp_path):
    def write_first(number, word):
        task_context().write("all", number, row := [word])
        row.clear()
        if word == "w1":
            raise ValueError(word)

    def fail_once(key, _):
        task_context().write("all", "reduced", key)
        if not task_context().attempt:
            raise OSError("once")

    source = f.IterableInputFormat(enumerate(WORDS), num_splits=2)
    Job(
        f.MultipleInputs([(source, write_first), (f.IterableInputFormat([("k", 1)]), None)]),
        reducer=fail_once,
        side_outputs={"all": f.PairsOutputFormat(tmp_path / "all")},
        max_bad_records=100,
        mapper_threads=mapper_threads,
    ).run("synchronous")
    kept = [(number, [word]) for number, word in enumerate(WORDS) if word != "w1"]
    assert pairs_in(tmp_path / "all") == [*kept, ("reduced", "k")]


@pytest.mark.parametrize("name", ["Text", "Csv", "JsonLines", "Parquet", "Avro", "Pairs"])
def test_every_format_serves_even_with_nothing_to_write(name, tmp_path):
    def write(number, word):
        task_context().write("rows", None, {"word": word})

    sides = {each: getattr(f, f"{name}OutputFormat")(tmp_path / each) for each in ("rows", "none")}
    source = f.IterableInputFormat(enumerate(WORDS), num_splits=2)
    Job(source, write, side_outputs=sides).run("synchronous")
    for each, expected in ("rows", len(WORDS)), ("none", 0):
        reader = getattr(f, f"{name}InputFormat")(tmp_path / each)
        assert len(Job(reader, num_reducers=0).run("synchronous").records) == expected


def test_an_unknown_name_and_a_combiner_are_refused(tmp_path):
    source = f.IterableInputFormat(enumerate(WORDS))
    sides = {"seen": f.TextOutputFormat(tmp_path / "seen")}
    with pytest.raises(JobFailedError, match=r"no side output named 'short' \(it has: seen\)"):
        Job(source, sift, side_outputs=sides).run("synchronous")
    with pytest.raises(JobFailedError, match="A combiner or a partitioner cannot write"):
        Job(source, lambda _, w: [(w, 1)], combiner=count, side_outputs=sides).run("synchronous")


@pytest.mark.parametrize("second", ["s3://b/out/", "s3://key:secret@b/out/in", "s3://b"])
def test_two_outputs_in_one_folder_are_refused_as_the_job_is_made(second):
    first = "s3://b/out"
    earlier = Job(f.IterableInputFormat([]), output=f.TextOutputFormat(first))
    with pytest.raises(UsageError, match="in one folder") as refusal:
        Job(Job(earlier), side_outputs={"more": f.CsvOutputFormat(second)})
    assert "secret" not in str(refusal.value)
    Job(earlier, output=f.TextOutputFormat(f"{first}-2"))


@pytest.mark.parametrize("given", ["logs", "logs/", "logs/*", "./l[o]gs"])
def test_a_side_output_inside_an_input_is_refused_as_the_job_is_made(given):
    sides = {"bad": f.TextOutputFormat("logs/bad")}
    with pytest.raises(UsageError, match="inside its input"):
        Job(Job(f.TextInputFormat(given)), side_outputs=sides)
    Job(f.TextInputFormat("logs/*.txt"), side_outputs=sides)
