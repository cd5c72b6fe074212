"""Law 5: memory follows the budget and the largest record, and not the data."""

import random

import dask
import pytest
from support.memory import mebibytes_taken

from mr_dask import Job
from mr_dask.formats import IterableInputFormat, TextInputFormat

MIB = 2**20


@pytest.mark.parametrize(
    ("pair", "count"), [("'k', b'x' * 100", 5 * 10**6), ("n * 7919 % 10_000_019, None", 10**7)]
)
def test_memory_follows_the_budget_and_not_the_data(pair, count):
    job = f"""
        mapper = lambda *_: (({pair}) for n in range({count}))
        job = Job(IterableInputFormat([(0, 0)]), mapper, output=NullOutputFormat(), num_reducers=1)
        assert job.run("synchronous").counters["REDUCE_OUTPUT_RECORDS"] == {count}
    """
    assert mebibytes_taken(job) < 32


@pytest.mark.parametrize(
    ("small", "large", "count"),
    [
        ("'x'", "'x' * 2**20", 100),
        ("[b'x']", "[b'x' * 2**10] * 2**10", 100),
        ("numpy.ones(1)", "numpy.ones(2**17)", 100),
        ("{'a': 1}", "{str(n): 1}", 4000),
    ],
)
def test_a_batch_ends_when_its_records_grow_suddenly(small, large, count):
    prepare = f"""
        import numpy

        def grow(_, count):
            yield from ((n, {small}) for n in range(5000))
            yield from ((n, {large}) for n in range(count))

        def rows_after(count):
            first = Job(IterableInputFormat([(0, count)]), grow, num_reducers=0)
            rows = batch_mapper(lambda batch: [([0], [batch.num_rows])])
            return Job(first, rows, Sum()).run("synchronous").records

        rows_after(0)
    """
    assert mebibytes_taken(f"assert rows_after({count}) == [(0, {5000 + count})]", prepare) < 64


@pytest.mark.parametrize(
    ("pair", "start", "copies"),
    [("1, line", "x", 2), ("line, 1", "x", 3), ("1, line", "é", 3)],
)
def test_a_long_line_is_held_at_most_three_times(tmp_path, pair, start, copies):
    lines = ["a", start + random.Random(0).randbytes(20 * MIB).hex(), *"z" * 1000]
    (tmp_path / "in").write_text("\n".join(lines))
    job = f"""
        mapper = lambda _, line: [({pair})]
        Job(TextInputFormat("in"), mapper, None, TextOutputFormat("out")).run("synchronous")
    """
    assert mebibytes_taken(job, cwd=tmp_path) < copies * 40 + 16
    [part] = (tmp_path / "out").glob("part*")
    assert sorted(part.read_text().split()) == sorted([*lines, *"1" * len(lines)])


@pytest.mark.parametrize("memory", ["1MiB", "200MiB"])
@pytest.mark.parametrize("combiner", [None, lambda key, values: [(key, each) for each in values]])
def test_large_keys_and_values_survive_being_moved(memory, combiner):
    a, b, c = (random.Random(seed).randbytes(9 * MIB) for seed in range(3))
    pairs = [(a, 1), (b"k", 2), (a, b), (b"k", c), (a, 3), (b"k", b), (c, [a, b])]
    with dask.config.set({"mr-dask.task-memory": memory}):
        job = Job(IterableInputFormat(pairs, 1), combiner=combiner, num_reducers=1)
        is_right = job.run("synchronous").records == sorted(pairs, key=lambda pair: pair[0])
    assert is_right


@pytest.mark.parametrize(("delimiter", "end"), [(None, "\r\n"), ("##", "##")])
@pytest.mark.parametrize("limit", ["10MiB", "8MiB"])
def test_the_lines_after_a_large_one_are_read(tmp_path, delimiter, end, limit):
    lines = ["a", "x" * 9 * MIB, "b", "", "y" * 9 * MIB, "c", "d"]
    (tmp_path / "in").write_bytes(end.join(lines).encode())
    text = TextInputFormat(tmp_path / "in", delimiter)
    job = Job(text, lambda at, line: [(at, len(line))], num_reducers=0, max_bad_records=2)
    with dask.config.set({"mr-dask.max-record-size": limit}):
        records = job.run("synchronous").records
    places = [(len(end.join([*lines[:n], ""])), len(line)) for n, line in enumerate(lines)]
    assert records == [place for place in places if limit == "10MiB" or place[1] < MIB]


@pytest.mark.parametrize(
    ("job", "setting"),
    [
        ("Job(one, lambda *_: [(0, repeats)])", "max-record-size"),
        ("Job(one, lambda *_: [(tuple(repeats), 0)])", "max-record-size"),
        ("Job(Job(one, lambda *_: [(0, repeats)], num_reducers=0))", "max-record-size"),
        ("Job(one, lambda *_: [(0, repeats)], num_reducers=0)", "max-result-size"),
    ],
)
def test_a_value_that_repeats_one_string_is_refused_at_the_limit(job, setting):
    refused = f"""
        one, repeats = IterableInputFormat([(0, 0)]), ["x" * 100_000] * 2000
        with dask.config.set({{"mr-dask.{setting}": "20MiB"}}):
            with pytest.raises(JobFailedError, match="{setting}"):
                {job}.run("synchronous")
    """
    assert mebibytes_taken(refused, "import pytest") < 40


def test_a_sample_of_long_keys_is_bounded_in_bytes():
    job = """
        keys = lambda *_: ((f"{n * 7919 % 6000:04}" * 5000, None) for n in range(6000))
        job = Job(
            IterableInputFormat([(0, 0)]), keys, output=NullOutputFormat(),
            partitioner=TotalOrderPartitioner(), num_reducers=2,
        )
        *_, first, second = job.run("synchronous").tasks
        assert 2800 < first.counters["REDUCE_INPUT_RECORDS"] < 3200
    """
    assert mebibytes_taken(job) < 64
