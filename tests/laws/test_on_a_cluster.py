"""The whole model at once, on worker processes."""

import decimal
import os
from pathlib import Path

import pyarrow.compute as pc
import pytest
from support.model import assert_same, listed, mapped, reduced, run_spilling

from mr_dask import Descending, Job, Mapper, Sum, TotalOrderPartitioner, batch_mapper, task_context
from mr_dask.cluster.client.local import local_cluster
from mr_dask.formats import IterableInputFormat, MultipleInputs, TextInputFormat

pytestmark = pytest.mark.compatibility


@pytest.fixture(scope="module")
def client():
    with local_cluster(2) as client:
        yield client


def test_batches_joins_chains_and_sorts_together_equal_the_model(client, tmp_path):
    words = [f"w{number * number % 499}" for number in range(3000)]
    (tmp_path / "in").write_text("\n".join(words))
    sizes = [(f"W{number}", number / 2) for number in range(600)]

    def by_count(word, count):
        yield (word[:2], Descending(count), word), "count"

    def by_size(word, size):
        yield (word[:2], Descending(size), word), "size"

    def in_order(group, values):
        for place, (key, source) in enumerate(values.with_keys()):
            yield (place, group), (key, source)

    source = TextInputFormat(tmp_path / "in", block_size=4096)
    upper = batch_mapper(lambda batch: [(pc.utf8_upper(batch["value"]), 1)])
    counts = Job(source, upper, Sum(), combiner=Sum(), num_reducers=2)
    both = MultipleInputs([(counts, by_count), (IterableInputFormat(sizes, 3), by_size)])
    joined = Job(both, None, in_order, group_prefix=1, num_reducers=3)
    job = Job(joined, None, listed, partitioner=TotalOrderPartitioner(), num_reducers=4)

    totals = reduced([(word.upper(), 1) for word in words], lambda key, xs: [(key, sum(xs))])
    tagged = mapped(totals, by_count) + mapped(sizes, by_size)
    expected = reduced(reduced(tagged, in_order, group_prefix=1), listed)
    assert_same(run_spilling(job, client).records, expected)


def test_a_side_file_is_loaded_once_in_each_worker_process(client, tmp_path):
    (tmp_path / "side").write_text("shipped")

    def load():
        task_context().increment("loads")
        return os.getpid(), Path(task_context().file("side")).read_text()

    class Report(Mapper):
        def map(self, key, value):
            yield task_context().cached("side", load)

    source = IterableInputFormat(enumerate(range(12)), 12)
    result = Job(source, Report(), files=[tmp_path / "side"]).run(client)
    assert [text for _, text in result.records] == ["shipped"] * 12
    assert result.counters["loads"] == len(dict(result.records)) <= 2


def test_decimals_round_by_the_callers_context(cluster, tmp_path):
    def rounded(key, text):
        yield key, str(round(decimal.Decimal(text), 2))

    job = Job(IterableInputFormat([(0, "0.125")], num_splits=1), rounded)
    for rounding, expected in (decimal.ROUND_HALF_UP, "0.13"), (decimal.ROUND_DOWN, "0.12"):
        with decimal.localcontext(rounding=rounding):
            assert job.run(cluster.client, checkpoint=tmp_path).records == [(0, expected)]
