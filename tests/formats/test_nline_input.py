import gzip
import lzma

import dask.config
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.reading import (
    attempt_with,
    latin,
    plan_of,
    read_skipping,
    recorded_pairs,
    records_in,
    written,
)
from support.recordings import recorded

from mr_dask import UsageError
from mr_dask.formats import NLineInputFormat
from mr_dask.testing import read_splits


def test_each_split_has_its_share_of_the_lines_that_hadoop_reads(tmp_path):
    for case in recorded("nline"):
        if (count := case["lines_per_split"] or 1) > 0:
            path = written(tmp_path / "in", latin(case["data"]))
            lines = recorded_pairs(case["unsplit"])
            expected = [lines[start : start + count] for start in range(0, len(lines), count)]
            with attempt_with(read_buffer_size=3):
                assert read_splits(NLineInputFormat(path, count, encoding=None)) == expected, case


@pytest.mark.parametrize("ending", ["", "\n"])
@pytest.mark.parametrize(
    ("name", "pack", "encoding"),
    [
        ("in", bytes, "utf-8"),
        ("in", bytes, "utf-16"),
        ("in.gz", gzip.compress, "utf-8"),
        ("in.xz", lzma.compress, "utf-8"),
    ],
)
def test_five_lines_by_two_are_two_two_and_one(tmp_path, ending, name, pack, encoding):
    path = written(tmp_path / name, pack(f"a\nb\nc\nd\ne{ending}".encode(encoding)))
    splits = read_splits(NLineInputFormat(path, 2, encoding=encoding))
    assert [[line for _, line in pairs] for pairs in splits] == [["a", "b"], ["c", "d"], ["e"]]


def test_a_plan_to_show_is_an_estimate_from_a_sample(tmp_path):
    lines = NLineInputFormat(written(tmp_path / "in", b"1234567\n" * 200_000), 1000)
    with attempt_with() as attempt:
        plan = plan_of(lines, estimate=True)
    assert (len(plan.splits), plan.estimated) == (200, True)
    assert attempt.counters["BYTES_READ"] < 100_000
    assert not plan_of(lines).estimated


@pytest.mark.parametrize("estimate", [True, False])
def test_too_many_lines_are_refused(tmp_path, estimate):
    lines = NLineInputFormat(written(tmp_path / "in", b"a\n" * 100))
    with dask.config.set({"mr-dask.max-splits": 10}), pytest.raises(UsageError, match="lines_per"):
        plan_of(lines, estimate=estimate)


def test_lines_over_the_limit_are_left_for_the_reader_to_report(tmp_path):
    path = written(tmp_path / "in.gz", gzip.compress(b"too long\na\nb\ntoo long"))
    with attempt_with(max_record_size=4):
        pairs, bad = read_skipping(NLineInputFormat(path))
    assert (pairs, [record.offset for record in bad]) == ([(9, "a"), (11, "b")], [0, 13])


@pytest.mark.parametrize("count", [0, -1, 1.5, "2"])
def test_lines_per_split_must_be_a_positive_whole_number(count):
    with pytest.raises(UsageError, match="lines_per_split"):
        NLineInputFormat("in", count)


@settings(max_examples=100)
@given(
    text=st.text("ab\r\n\ufeff", max_size=20),
    delimiter=st.sampled_from([None, b"aa", b"aba", b"\r\n"]),
    count=st.integers(1, 3),
    buffer_size=st.integers(1, 5),
    pack=st.sampled_from([("in", bytes), ("in.gz", gzip.compress)]),
)
def test_splits_are_invisible(tmp_path, text, delimiter, count, buffer_size, pack):
    path = written(tmp_path / pack[0], pack[1](text.encode()))
    with attempt_with(read_buffer_size=buffer_size):
        splits = read_splits(NLineInputFormat(path, count, delimiter=delimiter, encoding=None))
    lines = records_in(text.encode(), delimiter)
    assert splits == [lines[start : start + count] for start in range(0, len(lines), count)]
