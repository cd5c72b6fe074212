import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.reading import (
    attempt_with,
    latin,
    plan_of,
    read_all,
    read_skipping,
    recorded_pairs,
    written,
)
from support.recordings import recorded

from mr_dask import InputError, MapReduceError, TaskContext, UsageError
from mr_dask.formats import FixedLengthInputFormat
from mr_dask.testing import read_splits


def test_records_and_errors_are_hadoops(tmp_path):
    def read(case):
        path = written(tmp_path / "in", latin(case["data"]))
        length, size = case["record_length"], case["split_size"]
        return read_splits(FixedLengthInputFormat(path, length, max_split_size=size))

    for case in recorded("fixed"):
        if case["error"]:
            with pytest.raises(MapReduceError, match="record_length"):
                read(case)
        else:
            assert read(case) == [recorded_pairs(pairs) for *_, pairs in case["splits"]], case


@given(
    data=st.binary(max_size=40),
    length=st.integers(1, 7),
    block_size=st.integers(1, 20),
    buffer_size=st.integers(1, 20),
    pack=st.sampled_from([("in", bytes), ("in.gz", gzip.compress)]),
)
def test_splits_are_invisible(tmp_path, data, length, block_size, buffer_size, pack):
    path = written(tmp_path / pack[0], pack[1](data))
    with attempt_with(read_buffer_size=buffer_size):
        pairs, bad = read_skipping(FixedLengthInputFormat(path, length, block_size=block_size))
    end = len(data) - len(data) % length
    assert pairs == [(at, data[at : at + length]) for at in range(0, end, length)]
    assert [record.offset for record in bad] == [end] * (end < len(data))


def test_a_partial_record_is_named_with_its_place(tmp_path):
    with pytest.raises(InputError, match="in, byte 3: the last record has only 2 of its 3 bytes"):
        read_all(FixedLengthInputFormat(written(tmp_path / "in", b"aaabb"), 3))


def test_the_reader_tells_the_offset_of_its_latest_record(tmp_path):
    fixed = FixedLengthInputFormat(written(tmp_path / "in", b"aabbcc"), 2)
    with attempt_with(read_buffer_size=4) as attempt:
        reader = fixed.create_record_reader(plan_of(fixed).splits[0], TaskContext())
        assert [attempt.record_offset() for _ in reader] == [0, 2, 4]


def test_a_length_over_the_record_limit_is_refused(tmp_path):
    with pytest.raises(UsageError, match="max-record-size"):
        read_all(FixedLengthInputFormat(written(tmp_path / "in", b"a"), "1GiB"))


@pytest.mark.parametrize(("line", "wrong"), [(b"abcd\r\n", 5), (b"abcd\r\n", 4), (b"abcd\n", 4)])
def test_a_length_that_leaves_out_the_line_end_is_refused(tmp_path, line, wrong):
    path = written(tmp_path / "in", line * 20)
    with pytest.raises(InputError, match=f"record_length={len(line)} "):
        read_all(FixedLengthInputFormat(path, wrong))
    assert [record for _, record in read_all(FixedLengthInputFormat(path, len(line)))] == [
        line
    ] * 20
