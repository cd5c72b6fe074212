import random

import pytest

from mr_dask import Job, TotalOrderPartitioner
from mr_dask.formats import TextInputFormat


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
