"""Map output describes itself, and its digest depends only on the pairs and where they go."""

import io
import itertools
import random
import resource
from pathlib import Path

import pytest

from mr_dask import Aggregate, Count, Job, Mean, Sum, TaskContext, TopK
from mr_dask.aggregators.sides import MapSide
from mr_dask.core.attempt import Attempt
from mr_dask.formats import IterableInputFormat
from mr_dask.kernel.calls import Calls
from mr_dask.protocol.partitioners import router_for
from mr_dask.tasks.monitor import Monitor
from mr_dask.tasks.shipping.pickling import SharedCode
from mr_dask.tasks.shuffle.map_output import MapOutput, unpack_runs
from mr_dask.tasks.shuffle.store import DiskStore
from mr_dask.tasks.shuffle.writer import ShuffleWriter
from mr_dask.tasks.spec import KeyRange
from mr_dask.tasks.steps import StepRunner

PAIRS = [(f"key {random.Random(number).randrange(500)}", number) for number in range(5_000)]


def write(pairs, budget=1 << 26, combiner=None, partitioner=None):
    step = StepRunner(combiner, TaskContext(), Monitor(Attempt()), SharedCode())
    writer = ShuffleWriter(file := io.BytesIO(), router_for(partitioner, 3, 0, ()), step, budget)
    writer.write(iter([Calls(pairs, None, "mapper", step.monitor.pulse)]))
    return writer.digest, file.getvalue()


@pytest.mark.parametrize("partitioner", [None, lambda key, count: len(key) % count])
@pytest.mark.parametrize("combiner", [None, Sum(), lambda key, values: [(key, sum(values))]])
def test_the_digest_is_the_same_in_any_amount_of_memory(combiner, partitioner):
    written = [write(PAIRS, budget, combiner, partitioner) for budget in (2_000, 20_000, 1 << 26)]
    digests, files = map(set, zip(*written, strict=True))
    assert (len(digests), len(files)) == (1, 3)


def test_an_aggregators_digest_is_the_same_in_any_amount_of_memory():
    side = MapSide(Aggregate(n=Count(), mean=Mean(), top=TopK(2)))
    digests, files = zip(*(write(PAIRS, budget, side) for budget in (20_000, 1 << 26)), strict=True)
    assert (len(set(digests)), len(set(files))) == (1, 2)


@pytest.mark.parametrize("combiner", [None, Sum(), MapSide(Mean()), MapSide(TopK(1))])
def test_the_digest_shows_another_key_value_order_or_route(combiner):
    (key, value), *rest = PAIRS
    others = [[(f"{key}!", value), *rest], [(key, value + 1), *rest], rest, [*rest, (key, value)]]
    digests = [write(pairs, combiner=combiner)[0] for pairs in [PAIRS, *others]]
    for odd_one in ("key 1", "key 2"):
        routed = write(PAIRS, combiner=combiner, partitioner=lambda k, _, odd=odd_one: k == odd)
        digests.append(routed[0])
    assert len(set(digests)) == 7


def test_a_copy_of_its_bytes_is_all_that_a_store_needs(tmp_path):
    _, output = write(PAIRS, 20_000)
    store, served = DiskStore(tmp_path), []
    for name, before in [("original", b""), ("copy", b"other output")]:
        (tmp_path / name).write_bytes(before + output + b"more")
        store.register(name, 7, MapOutput(str(tmp_path / name), len(before), len(output)))
        runs = unpack_runs(store.describe(name, KeyRange(1), 7)[1])
        served.append(store.read(name, [(run[0], run[2], run[3]) for run in runs]))
    assert served[0] == served[1] != b""
    with pytest.raises(OSError, match="damaged"):
        store.register("cut", 7, MapOutput(str(tmp_path / "original"), 0, len(output) - 9))


def test_a_reducer_reads_more_files_than_it_may_open(monkeypatch):
    sizes = itertools.count()
    monkeypatch.setattr("mr_dask.tasks.shuffle.store._size_of", lambda _: -next(sizes))
    job = Job(IterableInputFormat([("key", 1)] * 300, 300), reducer=Sum())
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    highest = max(int(path.name) for path in Path("/dev/fd").iterdir())
    resource.setrlimit(resource.RLIMIT_NOFILE, (highest + 64, limits[1]))
    try:
        assert job.run("synchronous").records == [("key", 300)]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
