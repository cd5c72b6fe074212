import resource
from dataclasses import replace

import dask
import pytest

from mr_dask import Job, JobFailedError
from mr_dask.formats import (
    AvroOutputFormat,
    IterableInputFormat,
    JsonLinesOutputFormat,
    ParquetOutputFormat,
)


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
