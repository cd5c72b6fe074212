"""Law 10: whatever a checkpoint holds, a job gives what a fresh run would."""

import gzip
import json
import os
import random
import subprocess
import sys
import tarfile
import threading
from collections import namedtuple
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import dask.config
import pytest
from fsspec.implementations.local import LocalFileSystem
from support import edits
from support.dividing import divide_at_random
from support.outputs import on

from mr_dask import (
    Aggregate,
    Checkpoint,
    Count,
    InputError,
    InputFormat,
    InputSplit,
    Job,
    JobFailedError,
    Max,
    Mean,
    Sum,
    TotalOrderPartitioner,
    formats,
    task_context,
)
from mr_dask.formats import CombineFileInputFormat, TextInputFormat, TextOutputFormat
from mr_dask.tasks.checkpoint.storing import store
from mr_dask.views.summary import summary_text

MAY_VARY = ("BYTES", "SPILL", "COMBINE", "MERGE", "REDUCE_INPUT_RECORDS", "TASK")


def words(offset, line):
    task_context().increment("lines")
    for word in line.split():
        yield word, (os.path.basename(task_context().path), offset)


def noting_words(offset, line):
    if len(line) < 8:
        task_context().write("short", offset, line)
    return words(offset, line)


def listed(word, places):
    yield word, list(places)


def counted(word, places):
    yield word, len(list(places))


def by_length(word, places):
    yield len(word), len(places)


def text(seed, lines=5):
    draw = random.Random(seed)
    return "".join(f"w{draw.randrange(30)} w{draw.randrange(300)}\n" for _ in range(lines))


def ran(result, kind="map"):
    """What the tasks read that were not reused."""
    tasks = (task for stage in result.stages for task in stage.tasks if task.kind == kind)
    return [Path(task.source).name for task in tasks if not task.counters["REUSED_TASKS"]]


def contents_of(part):
    """Some formats draw a new marker for each file."""
    marked = {".avro": formats.AvroInputFormat, ".seq": formats.SequenceFileInputFormat}
    if reader := marked.get(part.suffix):
        return Job(reader(part), num_reducers=0).run("synchronous").records
    return part.read_bytes()


def evidence(result):
    counters = [
        {name: n for name, n in stage.counters.items() if not any(m in name for m in MAY_VARY)}
        for stage in result.stages
    ]
    files = [path for stage in result.stages for path in stage.output_files]
    parts = {"/".join(Path(p).parts[-2:]): contents_of(Path(p)) for p in files}
    return repr(result.records), parts, counters, [stage.bad_records for stage in result.stages]


@dataclass
class Project:
    folder: Path

    def write(self, name, contents):
        (self.folder / "in").mkdir(exist_ok=True)
        (self.folder / "in" / name).write_text(contents)

    def lines(self, **options):
        return TextInputFormat(self.folder / "in", **options)

    def output(self, kind=TextOutputFormat, **options):
        return kind(self.folder / "out", overwrite=True, **options)

    def run(self, job, scheduler="synchronous", **options):
        """With the checkpoint, having seen what a run without it gives."""
        fresh = evidence(job.run("synchronous")), self._side_output()
        result = job.run(scheduler, checkpoint=Checkpoint(self.folder / "kept", **options))
        assert (evidence(result), self._side_output()) == fresh
        return result

    def _side_output(self):
        return {path.name: path.read_bytes() for path in self.folder.glob("short/part-*")}


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    for number in range(4):
        project.write(f"{number}.txt", text(number))
    return project


JOBS = {
    "records": lambda p: Job(p.lines(), words, listed, num_reducers=3),
    "files": lambda p: Job(p.lines(), words, listed, p.output(compression="gzip"), num_reducers=3),
    "map only": lambda p: Job(p.lines(), words, output=p.output(), num_reducers=0),
    "routed": lambda p: Job(
        Job(p.lines(), words, listed),
        by_length,
        Sum(),
        p.output(formats.ParquetOutputFormat, partition_by="length"),
    ),
    "chain": lambda p: Job(
        Job(p.lines(), words, listed, num_reducers=2), by_length, Sum(), combiner=Sum()
    ),
    "aggregated": lambda p: Job(p.lines(), words, Aggregate(n=Count(), at=Mean(1)), num_reducers=2),
    "two consumers": lambda p: Job(
        formats.MultipleInputs(
            [(head := Job(p.lines(), words, listed), by_length), (head, by_length)]
        ),
        reducer=listed,
    ),
    "side outputs": lambda p: Job(
        Job(
            p.lines(),
            noting_words,
            listed,
            TextOutputFormat(p.folder / "middle", overwrite=True),
            side_outputs={"short": TextOutputFormat(p.folder / "short", overwrite=True)},
        ),
        by_length,
        Sum(),
    ),
    "join": lambda p: Job(formats.Join((p.lines(), words), Job(p.lines(), words, counted))),
    "total order": lambda p: Job(
        p.lines(), words, listed, p.output(), partitioner=TotalOrderPartitioner(), num_reducers=3
    ),
}


@pytest.mark.parametrize("kind", JOBS)
def test_only_a_file_that_is_changed_or_added_is_mapped(project, kind):
    def mapped():
        names = ran(project.run(JOBS[kind](project)))
        return sorted({name for name in names if name.endswith(".txt")})

    assert len(mapped()) == 4
    again = project.run(JOBS[kind](project))
    assert ran(again) == ran(again, "reduce") == []
    assert again.counters["REUSED_TASKS"] == len(again.tasks)
    project.write("2.txt", text(20))
    assert mapped() == ["2.txt"]
    project.write("0-first.txt", text(21))
    assert mapped() == ["0-first.txt"]
    (project.folder / "in" / "1.txt").unlink()
    assert mapped() == []


ROUND_TRIPS = {
    "csv": (formats.CsvOutputFormat, formats.CsvInputFormat),
    "jsonl": (formats.JsonLinesOutputFormat, formats.JsonLinesInputFormat),
    "parquet": (formats.ParquetOutputFormat, formats.ParquetInputFormat),
    "avro": (formats.AvroOutputFormat, formats.AvroInputFormat),
    "sequence": (formats.SequenceFileOutputFormat, formats.SequenceFileInputFormat),
    "pairs": (formats.PairsOutputFormat, formats.PairsInputFormat),
    "text": (TextOutputFormat, partial(formats.NLineInputFormat, lines_per_split=2)),
}


@pytest.mark.parametrize("kind", ROUND_TRIPS)
def test_every_formats_parts_are_kept_as_they_move_and_its_splits_are_found(project, kind):
    writer, reader = ROUND_TRIPS[kind]
    project.write("1-empty.txt", "")
    project.run(job := Job(project.lines(), output=project.output(writer), num_reducers=0))
    project.write("2-more.txt", text(9))
    assert ran(project.run(job)) == ["2-more.txt"]
    # The first part's first row decides the columns of all the others.
    (project.folder / "in" / "0.txt").unlink()
    assert ran(project.run(job)) == ["1-empty.txt"] * (kind == "csv")
    project.run(job := Job(reader(project.folder / "out", block_size=40), num_reducers=0))
    assert ran(project.run(job)) == []


@pytest.mark.parametrize("through", ["nothing", "a link", "an archive"])
def test_a_file_that_keeps_its_size_and_time_is_still_seen_to_change(project, through):
    file, link, archive = (project.folder / name for name in ("in/0.txt", "links/a", "a.tar"))
    link.parent.mkdir()
    link.symlink_to(file)
    paths = {"nothing": file, "a link": link.parent, "an archive": f"tar://a::{archive}"}
    for contents in "old", "new":
        file.write_text(contents)
        os.utime(file, (1, 1))
        with tarfile.open(archive, "w") as tar:
            tar.add(file, "a")
        source = TextInputFormat(paths[through], storage_options={"skip_instance_cache": True})
        assert project.run(Job(source)).records == [(0, contents)]


def test_a_change_is_seen_where_listings_give_a_time_of_birth(project, monkeypatch):
    info, file = LocalFileSystem.info, project.folder / "in" / "0.txt"
    monkeypatch.setattr(LocalFileSystem, "info", lambda *a, **k: info(*a, **k) | {"created": 1})
    monkeypatch.setattr("mr_dask.storage.status._LISTINGS_LACK_CTIME", True)
    for contents in "old", "new":
        file.write_text(contents)
        os.utime(file, (1, 1))
        assert project.run(Job(TextInputFormat(file))).records == [(0, contents)]


@pytest.mark.parametrize("put_in_place", [os.symlink, os.rename])
def test_files_that_were_written_in_one_tick_are_told_apart(project, put_in_place):
    files, latest = (
        [project.folder / name / "part" for name in ("v1", "v2")],
        project.folder / "now",
    )
    for file in files:
        file.parent.mkdir()
    for _ in range(100):
        for file in files:
            file.unlink(missing_ok=True)
        for file in files:
            # Python's `open` asks for the file's times, after which Linux keeps finer ones.
            os.write(
                descriptor := os.open(file, os.O_CREAT | os.O_WRONLY), file.parent.name.encode()
            )
            os.close(descriptor)
        if len({(file.stat().st_mtime, file.stat().st_ctime) for file in files}) == 1:
            break
    else:
        pytest.skip("this filesystem gives each file a time of its own")
    for file in files:
        put_in_place(file.parent, latest)
        assert project.run(Job(TextInputFormat(latest))).records == [(0, file.parent.name)]
        latest.rename(project.folder / f"former-{file.parent.name}")


def test_one_of_a_hundred_files_on_a_cluster(project, cluster):
    def mapped():
        return ran(project.run(JOBS["files"](project), cluster.client))

    for number in range(4, 100):
        project.write(f"{number}.txt", text(number))
    assert len(mapped()) == 100
    project.write("50.txt", text(-1))
    assert mapped() == ["50.txt"]
    project.write("100.txt", text(100))
    assert mapped() == ["100.txt"]
    (project.folder / "in" / "7.txt").unlink()
    assert mapped() == []


@on("local", "s3", "hdfs")
def test_every_store_keeps_a_checkpoint_and_no_credential(place):
    def run():
        checkpoint = Checkpoint(f"{place.url}/kept", storage_options=place.storage_options)
        job = Job(place.input("in"), words, counted, place.output(overwrite=True), num_reducers=2)
        return ran(job.run("synchronous", checkpoint=checkpoint)), sorted(place.lines())

    place.put("in/a", b"x y\n")
    place.put("in/b", b"y\n")
    assert run() == (["a", "b"], ["x\t1", "y\t2"])
    assert run() == ([], ["x\t1", "y\t2"])
    place.put("in/b", b"z\n")
    assert run() == (["b"], ["x\t1", "y\t1", "z\t1"])
    pieces = [name for name in place.tree() if name.startswith("kept/pieces/")]
    assert len(pieces) == 4
    for name in pieces:
        place.put(name, place.get(name)[:3])
    assert run() == (["a", "b"], ["x\t1", "y\t1", "z\t1"])
    kept = [name for name in place.tree() if name.startswith("kept/")]
    assert len(kept) == 6
    assert not any(b"dummy-" in place.get(name) for name in kept)


@pytest.mark.parametrize("kind", ["records", "total order"])
def test_another_reducer_or_number_of_reducers_maps_nothing(project, kind):
    project.run(job := JOBS[kind](project))
    edited = project.run(replace(job, reducer=counted))
    assert (ran(edited), len(ran(edited, "reduce"))) == ([], 3)
    assert "4 maps and 0 reducers; the rest ran, as the reducer changed" in summary_text(edited)
    for reducers in 1, 5:
        assert ran(project.run(replace(job, num_reducers=reducers))) == []


def test_a_shuffle_whose_readers_are_all_found_is_not_fetched(project):
    project.run(job := JOBS["chain"](project))
    attempts = project.run(job).stages[0].attempts
    assert {attempt.worker for attempt in attempts} == {"checkpoint"}


def test_the_summary_says_why_tasks_ran(project):
    def reasons(job, **options):
        return summary_text(project.run(job, **options)).split("ran, as ")[1].splitlines()[0]

    job = Job(project.lines(), words, num_reducers=0)
    assert reasons(job) == "the checkpoint had nothing for them"
    for name in "1.txt", "8.txt", "9.txt":
        project.write(name, text(name, 50))
    assert set(reasons(job).split("; ")) == {"1 file changed", "2 files are new"}
    (project.folder / "in" / "9.txt").unlink()
    project.run(job := replace(job, num_reducers=1))
    job = replace(job, num_reducers=2)
    assert reasons(job) == "the number of reducers changed"
    (project.folder / "in" / "8.txt").unlink()
    assert reasons(job) == "1 file is gone"
    project.run(job := replace(job, num_reducers=0))
    job = replace(job, mapper=None)
    assert reasons(job) == "the mapper changed"
    assert reasons(job, version=2) == "the checkpoint's version changed"
    job = replace(job, input=project.lines(encoding=None))
    assert reasons(job, version=2) == "the input format changed"


def test_a_side_file_and_the_output_format_count(project):
    def tagged(offset, line):
        yield offset, Path(task_context().file("tag")).read_text()

    (tag := project.folder / "tag").write_text("a")
    project.run(job := Job(project.lines(), tagged, output=project.output(), files=[tag]))
    tag.write_text("b")
    assert len(ran(project.run(job))) == 4
    result = project.run(replace(job, output=project.output(separator=";")))
    assert (ran(result), len(ran(result, "reduce"))) == ([], 1)


def test_a_mapper_that_asks_for_its_partition_runs_again_when_that_moves(project):
    def numbered(offset, line):
        yield task_context().partition, line

    project.run(job := Job(project.lines(), numbered))
    project.write("2-more.txt", "new")
    assert ran(project.run(job)) == ["2-more.txt", "2.txt", "3.txt"]


def test_a_routed_writer_that_asks_for_its_partition_runs_again_too(project):
    class Stamped(TextOutputFormat):
        def create_writer(self, stream, context):
            stream.write(b"%d\n" % context.partition)
            return super().create_writer(stream, context)

    output = project.output(Stamped, partition_by="offset")
    project.run(job := Job(project.lines(), output=output, num_reducers=0))
    project.write("2-more.txt", "new")
    assert ran(project.run(job)) == ["2-more.txt", "2.txt", "3.txt"]


def test_less_memory_keeps_the_tasks_and_a_word_taken_back_on_dividing_does_not(project):
    project.run(job := replace(JOBS["records"](project), divide=True))
    with dask.config.set({"mr-dask.task-memory": "1MiB"}):
        assert ran(project.run(replace(job, max_attempts=9, speculative=True))) == []
    assert len(ran(project.run(replace(job, divide=None)))) == 4


def test_a_failed_job_goes_on_where_it_stopped_and_keeps_its_bad_records(project):
    def wary(offset, line):
        if task_context().path.endswith("3.txt") and os.path.exists(stop):
            raise SystemExit
        yield 1 / offset, line

    project.write("3.txt", "a\nb\n")
    Path(stop := str(project.folder / "stop")).touch()
    job = Job(project.lines(), wary, max_bad_records=4, max_attempts=1)
    with pytest.raises(JobFailedError):
        job.run("synchronous", checkpoint=project.folder / "kept")
    os.remove(stop)
    result = project.run(job)
    assert ran(result) == ["3.txt"]
    assert len(result.bad_records) == 4


def test_allowing_more_bad_records_keeps_the_tasks_that_did_not_run_into_the_limit(project):
    def wary(offset, line):
        if line == "bad":
            raise ValueError(line)
        if line == "odd":
            with suppress(InputError):
                task_context().bad_record(line)
        yield offset, line

    project.write("4.txt", "odd")
    project.write("5.txt", "bad")
    job = Job(project.lines(), wary, max_attempts=1)
    with pytest.raises(JobFailedError):
        job.run("synchronous", checkpoint=project.folder / "kept")
    assert ran(project.run(replace(job, max_bad_records=5))) == ["4.txt", "5.txt"]
    with pytest.raises(JobFailedError, match="more than 1 bad"):
        replace(job, max_bad_records=1).run("synchronous", checkpoint=project.folder / "kept")


def test_map_output_that_was_damaged_before_it_was_stored_is_made_again(project, monkeypatch):
    def damage_and_store(folder, stage, work):
        for output in work.outcome.outputs.values():
            with open(output.file, "r+b") as file:
                file.seek(output.offset + 40)
                file.write(b"damage")
        monkeypatch.undo()
        return store(folder, stage, work)

    monkeypatch.setattr("mr_dask.tasks.execution.store", damage_and_store)
    assert len(project.run(JOBS["records"](project)).attempts) > 7
    assert ran(project.run(replace(JOBS["records"](project), reducer=counted))) == []


def test_reducers_are_not_reused_over_a_map_that_has_given_other_output(project):
    def drawn(offset, line):
        yield offset % 2, os.urandom(8)

    def run(reducer):
        job = Job(project.lines(), drawn, reducer, num_reducers=2)
        return job.run("synchronous", checkpoint=project.folder / "kept")

    first = run(listed)
    # One map's piece, and one reducer's, so that the other reducer's entry is still whole.
    pieces = sorted((project.folder / "kept/pieces").iterdir(), key=lambda path: path.name)
    pieces[0].unlink()
    pieces[-1].unlink()
    second = run(listed)
    assert len(ran(second)) == 1
    assert second.records != first.records
    assert (
        second.records
        == [(k, [v for j, v in run(None).records if j == k]) for k in (0, 1)][
            :: 1 if second.records[0][0] == 0 else -1
        ]
    )


def test_values_of_a_scripts_classes_are_never_taken_for_other_classes(project):
    def job(padding):
        kinds = [namedtuple("Same", "a"), namedtuple("Same", "b")]
        own = namedtuple("Own", "line")

        class Padded(TextOutputFormat):
            before = tuple(namedtuple(f"Pad{number}", "x") for number in range(padding))

        def unique(offset, line):
            yield offset, own(line)

        def ambiguous(offset, line):
            yield offset, kinds[offset % 2](line)

        def shown(key, values):
            yield key, repr(list(values))

        return [Job(project.lines(), m, shown, project.output(Padded)) for m in (unique, ambiguous)]

    project.run(job(0)[0])
    assert ran(project.run(replace(job(0)[0], num_reducers=2))) == []
    assert len(ran(project.run(job(1)[0]))) == 4
    project.run(job(0)[1])
    assert len(ran(project.run(replace(job(0)[1], num_reducers=2)))) == 4


class Table(InputFormat):
    def get_splits(self, context):
        return [InputSplit()]

    def create_record_reader(self, split, context):
        return [(1, 2)]


@dataclass
class Point:
    x: int = 0


def test_in_doubt_a_task_runs_again(project):
    def runs_again(job):
        project.run(job)
        result = project.run(job)
        assert not result.counters["REUSED_TASKS"]
        return summary_text(result)

    lock = threading.Lock()
    assert "the input does not say when it changes" in runs_again(Job(Table()))
    locking = Job(project.lines(), lambda offset, line: [(offset, lock.locked())])
    assert "the mapper cannot be compared" in runs_again(locking)
    discarding = Job(project.lines(), output=formats.NullOutputFormat(), num_reducers=0)
    assert "the output is not files" in runs_again(discarding)
    pairs = formats.PairsOutputFormat(project.folder / "pairs")
    Job(formats.IterableInputFormat({1: Point()}), output=pairs).run("synchronous")
    named = Job(formats.PairsInputFormat(pairs.path), lambda key, _: [(key, 0)], num_reducers=0)
    assert "objects of your own classes" in runs_again(named)
    assert "objects of your own classes" in runs_again(replace(named, mapper=None, num_reducers=1))


def test_a_new_folder_that_changes_a_columns_type_maps_the_old_files_again(project):
    def add(year):
        output = formats.ParquetOutputFormat(project.folder / "table" / f"year={year}")
        Job(formats.IterableInputFormat({None: {"a": 1}}), output=output).run("synchronous")
        job = Job(formats.ParquetInputFormat(project.folder / "table"), num_reducers=0)
        return ran(project.run(job))

    assert [len(add(year)) for year in (2020, 2021, "later")] == [1, 1, 3]


@pytest.mark.parametrize("kind", ["auto", "gzip", "combined"])
def test_cuts_that_depend_on_the_cores_are_kept(project, threads, kind):
    for number in range(4):
        project.write(f"{number}.txt", text(number, 40 if number else 4000))
    if kind == "gzip":
        (project.folder / "in" / "0.txt").unlink()
        (project.folder / "in" / "0.gz").write_bytes(gzip.compress(text(0, 4000).encode()))
    lines = project.lines(max_split_size="auto")
    job = Job(CombineFileInputFormat(lines) if kind == "combined" else lines, words, listed)
    first = project.run(job, threads)
    assert len(first.tasks) > len(job.run("synchronous").tasks)
    assert ran(project.run(job)) == []
    project.write("9.txt", text(9))
    assert ran(project.run(job)) == ["9.txt"]


@pytest.mark.parametrize("kind", ["records", "files", "map only", "chain", "side outputs"])
def test_divided_tasks_are_reused_by_a_run_that_does_not_divide(project, threads, kind):
    for number in range(4):
        project.write(f"{number}.txt", text(number, 60))
    job = JOBS[kind](project)
    with pytest.MonkeyPatch.context() as patch:
        divide_at_random(patch, seed=1)
        assert project.run(job, threads).stages[0].counters["TASK_DIVISIONS"]
    again = project.run(job)
    assert ran(again) == ran(again, "reduce") == []
    if kind not in ("map only", "side outputs"):
        reducer = Max() if kind == "chain" else counted
        edited = replace(job, reducer=reducer, combiner=None, num_reducers=1)
        assert not any(name.endswith(".txt") for name in ran(project.run(edited)))


_JOB = f"""
import json, sys
from mr_dask import Job
from mr_dask.formats import IterableInputFormat
_job = Job(IterableInputFormat({edits.RECORDS}), mapper, reducer)
_result = _job.run("synchronous", checkpoint=sys.argv[1] or None)
print(json.dumps([repr(_result.records), _result.tasks[0].counters["REUSED_TASKS"]]), flush=True)
"""
# Each run has a process of its own, which starts with the imports done.
_RUNNER = """
import json, os, runpy, sys
from mr_dask import Job
from mr_dask.formats import IterableInputFormat
Job(IterableInputFormat({1: 2})).run("synchronous", checkpoint="warm")
for folder, files, checkpoint in json.load(sys.stdin):
    for name, text in files.items():
        os.makedirs(os.path.dirname(path := os.path.join(folder, name)), exist_ok=True)
        with open(path, "w") as file:
            file.write(text)
    if not os.fork():
        os.chdir(folder)
        sys.path.insert(0, os.getcwd())
        sys.argv[1:] = [checkpoint]
        runpy.run_path("job.py", run_name="__main__")
        os._exit(0)
    assert os.wait()[1] == 0, folder
"""


def test_each_edit_gives_the_fresh_answer_and_a_harmless_one_maps_nothing(tmp_path):
    changing = edits.CHANGING
    table, runs = changing | edits.HARMLESS, []
    for number, edit in enumerate(table.values()):
        for edited, checkpoint in (False, "kept"), (True, "kept"), (True, ""):
            files = edit.files(edited=edited)
            runs.append((str(number), files | {"job.py": files["job.py"] + _JOB}, checkpoint))
    command = [sys.executable, "-B", "-W", "ignore", "-c", _RUNNER]
    done = subprocess.run(
        command, input=json.dumps(runs), cwd=tmp_path, text=True, capture_output=True, check=False
    )
    assert not done.returncode, done.stderr
    answers = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("[")]
    assert len(changing) >= 30
    for name, before, after, fresh in zip(table, *[iter(answers)] * 3, strict=True):
        assert after == [fresh[0], int(name not in changing)], name
        assert name not in changing or before[0] != fresh[0], name
