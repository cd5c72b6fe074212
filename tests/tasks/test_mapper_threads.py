import random
import threading
import time
from pathlib import Path

import pytest
from support.dividing import divide_at_random

from mr_dask import Job, JobFailedError, Mapper, UsageError, batch_mapper, task_context
from mr_dask.formats import (
    CombineFileInputFormat,
    IterableInputFormat,
    JsonLinesInputFormat,
    TextInputFormat,
)


@pytest.fixture
def files(tmp_path):
    """Some lines are not JSON, and some make the mapper raise."""
    for name in "abc":
        lines = ("oops" if number % 17 == 5 else str(number) for number in range(60))
        (tmp_path / f"{name}.jsonl").write_text("\n".join(lines))
    return CombineFileInputFormat(JsonLinesInputFormat(tmp_path / "*.jsonl"))


def uneven(offset, number):
    context, row = task_context(), []
    time.sleep(number % 3 / 1000)
    context.increment("called")
    for _ in range(2):
        row.append(number)
        yield Path(context.path).name, row
    if number % 11 == 7:
        context.bad_record("it is unlucky")
    if number % 13 == 9:
        raise ValueError(number)


@batch_mapper(batch_size=8)
def uneven_batches(batch):
    task_context().increment("rows", len(batch))
    if any(number % 13 == 9 for number in batch["value"].to_pylist()):
        raise ValueError("it has an unlucky row")
    yield batch


def seen(job, scheduler="synchronous"):
    result = job.run(scheduler)
    counters = {n: c for n, c in result.counters.items() if "BYTES" not in n and "TASK" not in n}
    return result.records, counters, result.bad_records


@pytest.mark.parametrize("mapper", [uneven, uneven_batches])
def test_order_counters_and_bad_records_are_as_without_them(mapper, files):
    one, many = (
        seen(Job(files, mapper, num_reducers=0, max_bad_records=99, mapper_threads=count))
        for count in (1, 5)
    )
    assert many == one
    assert len(one[2]) > 20


def test_nor_does_division_show(files, threads, monkeypatch):
    options = {"num_reducers": 0, "max_bad_records": 99}
    expected = seen(Job(files, uneven, **options))
    divide_at_random(monkeypatch, 0)
    assert seen(Job(files, uneven, mapper_threads=3, **options), threads) == expected


def test_that_many_calls_are_under_way_at_once():
    barrier = threading.Barrier(8, timeout=30)

    def meet(key, value):
        barrier.wait()
        yield key, threading.get_ident()

    job = Job(IterableInputFormat(enumerate(range(32)), num_splits=1), meet, mapper_threads=8)
    assert len({thread for _, thread in job.run("synchronous").records}) == 8


def test_the_error_is_that_of_the_first_record_to_fail(tmp_path):
    (tmp_path / "in").write_bytes(b"1\n2\nslow\nquick\n\xff\n")

    def parse(_, line):
        time.sleep(0.05 * (line == "slow"))
        yield int(line), 1

    job = Job(TextInputFormat(tmp_path / "in"), parse, mapper_threads=8, max_attempts=1)
    with pytest.raises(JobFailedError, match=r"(?s)in, byte 4:.*The record was \(4, 'slow'\)"):
        job.run("synchronous")


async def fetch(key, value):
    yield key, value


class Fetcher(Mapper):
    async def map(self, key, value):
        return [(key, random.random())]


@pytest.mark.parametrize("mapper", [fetch, Fetcher(), batch_mapper(fetch)])
def test_an_async_mapper_is_told_of_them(mapper):
    with pytest.raises(UsageError, match=r"(?s)async def.*mapper_threads"):
        Job(IterableInputFormat([]), mapper)
