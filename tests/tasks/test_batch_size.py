import json

import pyarrow.compute
import pytest
from support.dividing import divide_at_random

from mr_dask import Job, UsageError, batch_mapper, task_context
from mr_dask.formats import (
    CombineFileInputFormat,
    CsvInputFormat,
    IterableInputFormat,
    JsonLinesInputFormat,
)


@batch_mapper(batch_size=64)
def sizes(batch):
    yield [len(batch)], None


def numbers(count):
    return IterableInputFormat(enumerate(range(count)), num_splits=1)


def sizes_of(source, scheduler="synchronous"):
    return [size for size, _ in Job(source, sizes, num_reducers=0).run(scheduler).records]


def test_only_a_tasks_last_batch_is_smaller(tmp_path):
    for name in "abcd":
        (tmp_path / f"{name}.csv").write_text("n\n" + "1\n" * 50)
    files = CombineFileInputFormat(CsvInputFormat(tmp_path))
    for source in (numbers(200), Job(numbers(200)), files):
        assert sizes_of(source) == [64, 64, 64, 8]


def test_a_batch_from_several_files_has_no_path_but_its_bad_records_do(tmp_path):
    @batch_mapper(batch_size=4)
    def paths(batch):
        batch["n"].cast("int64")
        yield [(task_context().path or "/mixed").rpartition("/")[2]], len(batch)

    for name, cells in {"a": "1 2 3 4 5 x", "b": "1 2 3 4 5 6"}.items():
        (tmp_path / name).write_text("\n".join(["n", *cells.split()]))
    files = CombineFileInputFormat(CsvInputFormat(tmp_path))
    result = Job(files, paths, num_reducers=0, max_bad_records=1).run("synchronous")
    assert result.records == [("a", 4), ("mixed", 1), ("mixed", 2), ("b", 4)]
    assert [(bad.path, bad.offset) for bad in result.bad_records] == [(str(tmp_path / "a"), 12)]


def test_a_task_is_divided_between_those_batches(threads, monkeypatch):
    divide_at_random(monkeypatch, 0)
    result = Job(numbers(3000), sizes, num_reducers=0).run(threads)
    assert [size for size, _ in result.records] == [64] * 46 + [56]
    assert result.counters["TASK_DIVISIONS"]


def test_files_with_other_columns_share_a_batch_unless_their_types_differ(tmp_path):
    for name, row in {"a": {"x": 1}, "b": {"y": 2}, "c": {"x": "text"}}.items():
        (tmp_path / name).write_text(json.dumps(row))
    whole = batch_mapper(lambda batch: batch, batch_size=3)
    job = Job(CombineFileInputFormat(JsonLinesInputFormat(tmp_path)), whole, num_reducers=0)
    rows = [{"x": 1, "y": None}, {"x": None, "y": 2}, {"x": "text"}]
    assert job.run("synchronous").records == [(None, row) for row in rows]


def test_a_whole_batch_is_rows_with_no_key():
    @batch_mapper
    def odd(batch):
        yield batch.filter(pyarrow.compute.field("key").isin([1, 3]))

    rows = [(None, {"key": number, "value": number}) for number in (1, 3)]
    assert Job(numbers(5), odd).run("synchronous").records == rows


@pytest.mark.parametrize("size", [0, 1.5, "64", True])
def test_a_wrong_size_is_refused(size):
    with pytest.raises(UsageError, match="batch_size cannot be"):
        batch_mapper(batch_size=size)
