"""Whole jobs, into each store."""

import json
from dataclasses import replace

import pytest
from support.outputs import on

from mr_dask import FileOutputFormat, Job, RecordWriter, Sum, task_context
from mr_dask.cluster.client.local import local_cluster
from mr_dask.core.errors import JobFailedError, MapReduceError
from mr_dask.formats import IterableInputFormat, NullOutputFormat

LINES = IterableInputFormat([(0, "b a"), (1, "c b"), (2, "b")], num_splits=2)
COUNTS = ["a\t1", "b\t3", "c\t1"]


@pytest.fixture(scope="module")
def client():
    with local_cluster(workers=1) as client:
        yield client


def word_count(output, **changes):
    def count_words(offset, line):
        return [(word, 1) for word in line.split()]

    return replace(Job(LINES, count_words, Sum(), output, num_reducers=3), **changes)


@on("local", "s3", "hdfs")
def test_a_job_commits_its_parts_and_counters(place):
    result = word_count(place.output()).run("synchronous")

    assert result.output_files == [f"{place.url}/out/part-r-0000{n}" for n in range(3)]
    assert sorted(place.lines()) == COUNTS
    assert json.loads(place.get("out/_SUCCESS"))["counters"] == result.counters
    assert len(place.tree()) == 4


@on("s3", "hdfs")
def test_workers_in_other_processes_write_to_the_store(place, client):
    word_count(place.output(compression="gzip")).run(client)
    assert sorted(place.lines()) == COUNTS
    assert len(place.tree()) == 4


@on("memory")
def test_an_output_that_workers_cannot_see_is_refused(place, client):
    with pytest.raises(MapReduceError, match="cannot see this output"):
        word_count(place.output()).run(client)
    assert place.tree() == []


def test_overwriting_with_a_job_that_fails_keeps_the_old_output(place):
    def failing(key, values):
        yield key, 1 / (key != "c")

    word_count(place.output()).run("synchronous")
    with pytest.raises(JobFailedError, match="ZeroDivisionError"):
        word_count(place.output(overwrite=True), reducer=failing).run("synchronous")
    assert sorted(place.lines()) == COUNTS
    assert len(place.tree()) == 4


@on("local")
def test_a_map_that_fails_part_way_writes_each_pair_once(place):
    def fails_at_first(offset, line):
        yield None, line
        if task_context().attempt == 0:
            raise ConnectionError

    Job(LINES, fails_at_first, output=place.output(), num_reducers=0).run("synchronous")
    assert place.tree() == ["out/_SUCCESS", "out/part-m-00000", "out/part-m-00001"]
    assert place.lines() == ["b a", "c b", "b"]


def test_a_job_cannot_replace_its_own_input(place):
    word_count(place.output()).run("synchronous")
    with pytest.raises(MapReduceError, match="holds the input"):
        Job(place.input(), output=place.output(overwrite=True)).run("synchronous")
    assert sorted(place.lines()) == COUNTS


@on("local")
def test_a_users_format_gets_a_codec_and_may_close_its_stream(place):
    class Writer(RecordWriter):
        def __init__(self, stream):
            self.stream = stream

        def write(self, key, value):
            self.stream.write(f"{key}={value}\n".encode())

        def close(self):
            self.stream.close()

    class Settings(FileOutputFormat):
        suffix = ".ini"

        def create_writer(self, stream, context):
            return Writer(stream)

    for codec, name in [(None, "part-r-00000.ini"), ("gzip", "part-r-00000.ini.gz")]:
        output = Settings(f"{place.url}/out", compression=codec, overwrite=True)
        word_count(output, num_reducers=1).run("synchronous")
        assert place.lines(f"out/{name}") == ["a=1", "b=3", "c=1"]


def test_null_output_runs_the_reducers_and_keeps_nothing():
    result = word_count(NullOutputFormat()).run("synchronous")
    assert result.counters["REDUCE_OUTPUT_RECORDS"] == 3
    assert (result.records, result.output_files) == ([], [])
