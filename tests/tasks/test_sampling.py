import random

import pytest

from mr_dask import Job, TotalOrderPartitioner
from mr_dask.formats import TextInputFormat
from mr_dask.kernel.routing import RangeRouter
from mr_dask.tasks.sampling import SampleSize, choose_boundaries, take_sample


def sorted_lines(path, block_size):
    job = Job(
        TextInputFormat(path, block_size=block_size),
        lambda offset, line: [(line, None)],
        partitioner=TotalOrderPartitioner(),
        num_reducers=2,
    )
    result = job.run("synchronous")
    sizes = [
        task.counters["REDUCE_INPUT_RECORDS"] for task in result.tasks if task.kind == "reduce"
    ]
    sampled = sum(each.input_bytes for each in result.attempts if each.kind == "sample")
    return [line for line, _ in result.records], sizes, sampled


@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_small_sample_gives_even_parts_whatever_the_splits(tmp_path, is_sorted):
    draw = random.Random(0)
    lines = [f"{draw.random():.17f}" * 10 for _ in range(60_000)]
    (path := tmp_path / "lines").write_text("\n".join(sorted(lines) if is_sorted else lines))
    output, sizes, sampled = sorted_lines(path, "1MiB")
    assert output == sorted(lines)
    assert max(sizes) < 1.05 * min(sizes)
    assert sampled < path.stat().st_size / 4
    assert sorted_lines(path, 777_777)[1] == sizes


@pytest.mark.parametrize("group_prefix", [0, 1, 2])
def test_keys_that_the_sample_cuts_short_still_divide_in_order(group_prefix):
    keys = [(letter * 500, number) for letter in "abcdefgh" for number in range(2)]
    samples = [take_sample([(key, None)], SampleSize(100, 400)) for key in keys]
    assert {len(key) for sample in samples for key in sample.keys} == {100}
    router = RangeRouter(4, group_prefix, choose_boundaries([(each, 1) for each in samples], 4))
    assert list(map(router.partition_of, keys)) == sorted([0, 1, 2, 3] * 4)
