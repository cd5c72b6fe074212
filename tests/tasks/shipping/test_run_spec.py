"""A job runs as it was when it was submitted, whatever its caller does next."""

import os
import pickle
from dataclasses import dataclass

import dask
import pytest

from mr_dask import InputFormat, InputSplit, Job, Sum, UsageError
from mr_dask.compile import compile_job
from mr_dask.driver.driver import Driver
from mr_dask.driver.synchronous import SynchronousBackend
from mr_dask.formats import IterableInputFormat, TextInputFormat
from mr_dask.tasks.shipping.run_spec import packed_run_spec

ONE = IterableInputFormat([(0, 0)])


def results_of(submitted):
    return [running.wait_for_completion(60).records for running in submitted]


def test_each_job_sees_the_values_that_it_was_submitted_with(cluster):
    @dataclass
    class Setting:
        value: int

    table, submitted = {number: Setting(0) for number in range(5_000)}, []
    job = Job(ONE, lambda key, _: [(key, table[4_999].value)])
    for value in (1, 2, 3, 4):
        table[4_999].value = value
        submitted.append(job.submit(cluster.client))
    assert results_of(submitted) == [[(0, 1)], [(0, 2)], [(0, 3)], [(0, 4)]]


def test_so_does_its_format_and_its_side_file(cluster, tmp_path):
    class Day(InputSplit):
        def __init__(self, *names):
            self.names = names

    class Days(InputFormat):
        def get_splits(self, context):
            return [Day(self.day, day)]

        def create_record_reader(self, split, context):
            assert isinstance(split, Day)
            with open(context.file("day")) as file:
                yield split.names, file.read()

    days, submitted = Days(), []
    for day in "abc":
        days.day = day
        (tmp_path / "day").write_text(day)
        submitted.append(Job(days, files=[tmp_path / "day"]).submit(cluster.client))
    assert results_of(submitted) == [[((day, day), day)] for day in "abc"]


def test_a_formats_own_error_keeps_its_class(cluster):
    class NotReadyError(Exception):
        pass

    class Early(IterableInputFormat):
        def get_splits(self, context):
            raise NotReadyError

    with pytest.raises(NotReadyError):
        Job(Early([])).submit(cluster.client).wait_for_completion(60)


def test_settings_and_the_working_folder_are_those_of_the_submit(cluster, tmp_path, monkeypatch):
    (tmp_path / "in").write_text("a\nb\n")
    monkeypatch.chdir(tmp_path)
    job = Job(TextInputFormat("in", block_size=1))
    with dask.config.set({"mr-dask.max-splits": 2}):
        refused = job.submit(cluster.address)
    allowed = job.submit(cluster.address)
    os.chdir("/")
    with dask.config.set({"mr-dask.max-splits": 2}):
        assert results_of([allowed]) == [[(0, "a"), (2, "b")]]
    with pytest.raises(UsageError, match="max-splits"):
        refused.wait_for_completion(60)


def test_a_driver_runs_a_spec_that_has_travelled(tmp_path, monkeypatch):
    (tmp_path / "in").write_text("a\nb\na\n")
    monkeypatch.chdir(tmp_path)
    job = Job(TextInputFormat("in"), lambda _, line: [(line, 1)], Sum())
    sent = pickle.dumps(packed_run_spec(compile_job(job)))
    os.chdir("/")
    assert Driver(pickle.loads(sent), SynchronousBackend()).run().records == [("a", 2), ("b", 1)]
