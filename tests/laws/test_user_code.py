"""Classes, side files, cached values, counters and bad records."""

import asyncio
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.model import listed, reduced, run_spilling

from mr_dask import Job, JobFailedError, Mapper, Reducer, Sum, task_context
from mr_dask.formats import IterableInputFormat, JsonLinesInputFormat, TextInputFormat


def numbers(count, num_splits=1):
    return IterableInputFormat([(number, number) for number in range(count)], num_splits)


class Gather(Mapper):
    def __init__(self):
        self.seen = []

    def setup(self):
        self.seen.append("setup")

    def map(self, key, value):
        self.seen.append(value)

    def cleanup(self):
        yield task_context().partition, self.seen


class CountKeys(Reducer):
    def setup(self):
        self.keys = 0

    def reduce(self, key, values):
        self.keys += 1

    def cleanup(self):
        yield task_context().partition, self.keys


def test_each_attempt_of_a_mapper_has_a_fresh_copy():
    class FailOnce(Gather):
        def cleanup(self):
            if task_context().attempt == 0:
                raise OSError("first try")
            return super().cleanup()

    mapper = FailOnce()
    result = Job(numbers(4, 2), mapper).run("synchronous")
    assert result.records == [(0, ["setup", 0, 1]), (1, ["setup", 2, 3])]
    assert mapper.seen == []


def test_a_reducer_is_set_up_and_cleaned_up_even_with_no_keys():
    job = Job(numbers(5), None, CountKeys(), num_reducers=3, partitioner=lambda key, _: key % 2)
    assert job.run("synchronous").records == [(0, 3), (1, 2), (2, 0)]


def test_a_reducer_class_can_combine():
    class Total(Reducer):
        def setup(self):
            self.start = 0

        def reduce(self, key, values):
            yield key, sum(values, self.start)

    job = Job(numbers(600, 2), lambda key, value: [(key % 150, 1)], Total(), combiner=Total())
    assert run_spilling(job).records == [(key, 4) for key in range(150)]


def test_a_side_file_is_loaded_once_per_run_and_afresh_in_the_next(tmp_path):
    table, loads = tmp_path / "table.json", tmp_path / "loads"

    def load():
        with loads.open("a") as log:
            log.write("x")
        return json.loads(Path(task_context().file("table.json")).read_text())

    def look_up(key, value):
        yield key, task_context().cached("table", load)[key]

    job = Job(numbers(3, 3), look_up, files=[table])
    for letters in ("abc", "xyz"):
        table.write_text(json.dumps(letters))
        assert job.run("synchronous").records == list(enumerate(letters))
    assert loads.read_text() == "xx"


def test_asking_for_a_file_that_was_not_shipped_is_explained():
    job = Job(numbers(1), lambda key, value: [(key, task_context().file("absent"))])
    with pytest.raises(JobFailedError, match="no file named 'absent'"):
        job.run("synchronous")


def halfway(offset, record):
    """A bad record yields one pair before it raises."""
    yield "records", 1
    yield offset, 100 // record["divisor"]


LINES = {"good": '{"divisor": 5}\n', "raises": '{"divisor": 0}\n', "malformed": '{"divisor\n'}


def write_lines(path, kinds):
    path.write_text("".join(LINES[kind] for kind in kinds))
    return [len("".join(LINES[kind] for kind in kinds[:at])) for at in range(len(kinds))]


@settings(max_examples=25)
@given(st.lists(st.sampled_from(sorted(LINES)), max_size=30), st.integers(20, 500), st.booleans())
def test_bad_records_are_skipped_whole_counted_and_kept(tmp_path, kinds, block_size, combining):
    path, kinds = tmp_path / "in", [*kinds, "raises"]
    placed = list(zip(write_lines(path, kinds), kinds, strict=True))
    good = [offset for offset, kind in placed if kind == "good"]
    bad = [(offset, kind) for offset, kind in placed if kind != "good"]

    source, combiner = (
        JsonLinesInputFormat(path, block_size=block_size),
        Sum() if combining else None,
    )
    job = Job(source, halfway, Sum(), combiner=combiner, max_bad_records=len(bad))
    result = job.run("synchronous")

    assert result.records == [(offset, 20) for offset in good] + [("records", len(good))] * any(
        kind == "good" for kind in kinds
    )
    assert result.counters["BAD_RECORDS"] == len(bad)
    assert result.counters["MAP_OUTPUT_RECORDS"] == 2 * len(good)
    assert [
        (record.path, record.offset, "ZeroDivisionError" in record.error)
        for record in result.bad_records
    ] == [(str(path), offset, kind == "raises") for offset, kind in bad]


@pytest.mark.parametrize("kind", ["raises", "malformed"])
def test_by_default_a_bad_record_fails_the_job_with_its_place(tmp_path, kind):
    write_lines(tmp_path / "in", ["good", kind])
    with pytest.raises(JobFailedError, match="in, byte 15"):
        Job(JsonLinesInputFormat(tmp_path / "in"), halfway).run("synchronous")


@pytest.mark.parametrize("block_size", [15, 1000], ids=["one in each task", "all in one task"])
def test_the_allowance_is_for_the_whole_job(tmp_path, block_size):
    write_lines(tmp_path / "in", ["good", "raises", "raises", "raises"])
    source = JsonLinesInputFormat(tmp_path / "in", block_size=block_size)
    with pytest.raises(JobFailedError, match="more than 2 bad records"):
        Job(source, halfway, max_bad_records=2).run("synchronous")


def test_a_retried_tasks_bad_records_count_once(tmp_path):
    class Picky(Mapper):
        def map(self, offset, line):
            if line == "bad":
                task_context().bad_record("I do not like it.")
            else:
                yield line, offset

        def cleanup(self):
            if task_context().attempt == 0:
                raise OSError("first try")

    (tmp_path / "in").write_bytes(b"a\nbad\n\xff\na\n")
    result = Job(TextInputFormat(tmp_path / "in"), Picky(), listed, max_bad_records=2).run(
        "synchronous"
    )
    assert result.records == reduced([("a", 0), ("a", 8)], listed)
    assert [record.offset for record in result.bad_records] == [2, 6]
    assert result.counters["BAD_RECORDS"] == 2


def test_a_reducers_failure_is_never_a_bad_record():
    job = Job(numbers(2), None, lambda key, values: [(key, 1 / key)], max_bad_records=5)
    with pytest.raises(JobFailedError, match="ZeroDivisionError"):
        job.run("synchronous")


def test_a_bad_record_keeps_only_the_start_of_a_long_error():
    def complain(key, value):
        raise ValueError("long" * 100_000)

    [bad] = Job(numbers(1), complain, max_bad_records=1).run("synchronous").bad_records
    assert bad.error.startswith("ValueError: long")
    assert len(bad.error) <= 1_000


@pytest.mark.parametrize("error", [SystemExit(0), asyncio.CancelledError()], ids=repr)
def test_what_is_not_an_exception_fails_the_job_too(error):
    def leave(key, value):
        raise error

    with pytest.raises(JobFailedError, match=rf"(?s)At key 0.*{type(error).__name__}") as failure:
        Job(numbers(1), leave).run("synchronous")
    assert "max_bad_records" not in str(failure.value)


def test_a_reader_is_closed_within_its_context_when_the_mapper_fails():
    closed = []

    class Tidy(IterableInputFormat):
        def create_record_reader(self, split, context):
            try:
                yield 0, 0
            finally:
                closed.append(task_context() is context)

    with pytest.raises(JobFailedError, match="ZeroDivisionError"):
        Job(Tidy([(0, 0)]), lambda key, value: 1 / value, max_attempts=1).run("synchronous")
    assert closed == [True]


def test_a_reader_that_was_never_returned_is_explained():
    class Forgetful(IterableInputFormat):
        def create_record_reader(self, split, context):
            super().create_record_reader(split, context)

    with pytest.raises(JobFailedError, match=r"Forgetful\.create_record_reader returned None"):
        Job(Forgetful([(0, 0)])).run("synchronous")


def test_the_allowance_is_named_once_when_a_mapper_notes_too_many():
    def refuse(key, value):
        task_context().bad_record(ValueError("no"))

    with pytest.raises(JobFailedError) as failure:
        Job(numbers(2), refuse, max_bad_records=1).run("synchronous")
    assert str(failure.value).count("more than 1 bad") == 1
