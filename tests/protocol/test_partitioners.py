from collections import Counter
from datetime import UTC, date, datetime

import pytest
from support.recordings import as_bytes, recorded, valid_texts

from mr_dask import Descending, HadoopPartitioner, HashPartitioner, Job, UsageError
from mr_dask.formats import IterableInputFormat

CASES = [case for case in recorded("partition") if case["kind"] == "partition"]

# Each key's partition among 1,000,003. Stored outputs rely on these: they may never change.
RELEASED = [
    (None, 133404),
    (0, 454700),
    (1, 906992),
    (-1, 444831),
    (8, 427362),
    (2**64, 693092),
    (0.5, 794563),
    (float("nan"), 264398),
    (date(2026, 1, 2), 20788),
    (datetime(2026, 1, 2, 3, 4, 5), 130327),
    (datetime(2026, 1, 2, tzinfo=UTC), 75416),
    ((), 960645),
    (("a", 1), 352102),
    ((b"a", (None, -2.5)), 135072),
    (Descending("a"), 457446),
]


@pytest.mark.parametrize("writable", ["Text", "BytesWritable", "IntWritable", "LongWritable"])
def test_keys_go_where_hadoop_sends_them(writable):
    cases = [case for case in CASES if case["type"] == writable]
    assert len(cases) > 40
    for case in cases:
        keys = [as_bytes(case["key"])]
        partitioner = HadoopPartitioner(writable) if isinstance(keys[0], int) else HashPartitioner()
        for key in keys + valid_texts(keys) if writable == "Text" else keys:
            assert [[n, partitioner(key, n)] for n, _ in case["partitions"]] == case["partitions"]


@pytest.mark.parametrize(("key", "partition"), RELEASED)
def test_other_keys_go_where_they_always_have(key, partition):
    assert HashPartitioner()(key, 1_000_003) == partition


def test_multiples_of_eight_spread_over_eight_reducers():
    counts = Counter(HashPartitioner()(8 * number, 8) for number in range(8_000))
    assert len(counts) == 8
    assert max(counts.values()) < 1_120


def test_a_job_routes_groups_as_the_partitioner_routes_their_prefix():
    pairs = [((f"user {number % 20}", number), None) for number in range(100)]

    def routed(partitioner):
        job = Job(
            IterableInputFormat(pairs), num_reducers=5, group_prefix=1, partitioner=partitioner
        )
        return job.run("synchronous").records

    assert routed(None) == routed(lambda key, count: HashPartitioner()(key, count)) != sorted(pairs)


@pytest.mark.parametrize("key", [2**31, "7", 1.5])
def test_a_key_that_does_not_fit_the_writable_is_refused(key):
    with pytest.raises(UsageError, match="does not fit IntWritable"):
        HadoopPartitioner("IntWritable")(key, 4)
