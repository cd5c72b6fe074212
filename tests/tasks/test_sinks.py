import resource
from dataclasses import replace

import dask
import pytest

from mr_dask import Job, JobFailedError
from mr_dask.compile import compile_job
from mr_dask.driver.driver import Driver
from mr_dask.driver.synchronous import SynchronousBackend
from mr_dask.formats import (
    AvroOutputFormat,
    IterableInputFormat,
    JsonLinesOutputFormat,
    ParquetOutputFormat,
)
from mr_dask.tasks.shipping.run_spec import own_run_spec
from mr_dask.tasks.sinks import RecordsSink


def test_a_stage_gives_each_of_its_sinks_the_pairs_of_that_sinks_job():
    def grow(key, items):
        items.append(key)
        yield key, items

    first = Job(IterableInputFormat([(1, []), (2, [])], 2), grow, num_reducers=0)
    program = compile_job(Job(first, grow, num_reducers=0))
    [stage] = program.stages
    program = replace(program, stages=(replace(stage, sinks=(RecordsSink(0), *stage.sinks)),))
    driver = Driver(own_run_spec(program), SynchronousBackend())
    assert driver.run().records == [(1, [1, 1]), (2, [2, 2])]
    assert driver._records_of(0) == [(1, [1]), (2, [2])]


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (ParquetOutputFormat, {}),
        (AvroOutputFormat, {}),
        (JsonLinesOutputFormat, {"partition_by": "key"}),
    ],
)
def test_a_writer_that_fills_the_scratch_disk_is_tried_again(kind, options, tmp_path):
    def rows(*_):
        return ((number % 200, {"text": "x" * 1000}) for number in range(40_000))

    job = Job(IterableInputFormat([(0, 0)]), rows, None, kind(tmp_path / "out", **options))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with (
            dask.config.set({"mr-dask.task-memory": "1MiB"}),
            pytest.raises(JobFailedError) as failed,
        ):
            replace(job, num_reducers=0, max_attempts=2).run("synchronous")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "after 2 attempts" in str(failed.value)
    assert "Free some space" in str(failed.value)
