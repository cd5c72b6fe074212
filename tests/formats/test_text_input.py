import gzip
from codecs import BOM_UTF8

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.reading import (
    attempt_with,
    latin,
    plan_of,
    read_all,
    read_batches,
    read_skipping,
    recorded_pairs,
    records_in,
    sweep,
    values_of,
    written,
)
from support.recordings import recorded

from mr_dask import InputError, TaskContext, UsageError
from mr_dask.formats import TextInputFormat
from mr_dask.protocol.reading import read_split
from mr_dask.testing import read_splits


def test_lines_go_to_the_splits_that_hadoop_gives_them_wherever_it_is_right(tmp_path):
    compared = 0
    for case in recorded("lines"):
        data, delimiter = latin(case["data"]), latin(case["delimiter"])
        path = written(tmp_path / "in", data)
        if delimiter == b"":
            continue
        text = TextInputFormat(path, delimiter, None, max_split_size=case["split_size"])
        splits, truth = read_splits(text), records_in(data, delimiter)
        assert [pair for pairs in splits for pair in pairs] == truth, case
        if case["consistent"] and recorded_pairs(case["unsplit"]) == truth:
            assert splits == [recorded_pairs(pairs) for _, _, pairs in case["splits"]], case
            compared += 1
    assert compared > 1000


@pytest.mark.parametrize(
    ("data", "delimiter", "expected"),
    [
        (b"a<=>bb<=>c", "<=>", [(0, "a"), (4, "bb"), (9, "c")]),
        (b"xxxyq", "xxy", [(0, "x"), (4, "q")]),
        (b"a\nb;c", ";", [(0, "a\nb"), (4, "c")]),
        (b"a###b####c", "##", [(0, "a"), (3, "#b"), (7, ""), (9, "c")]),
        (b"a\nb\n\n\nc\n\nd\n", "\n\n", [(0, "a\nb"), (5, "\nc"), (9, "d\n")]),
        (b"ab\r\ncd\r\ne", None, [(0, "ab"), (4, "cd"), (8, "e")]),
        (b"x" * 50 + b"\ny", None, [(0, "x" * 50), (51, "y")]),
        (BOM_UTF8 + b"a\n" + BOM_UTF8 + b"b\n", None, [(0, "a"), (5, "\ufeffb")]),
    ],
)
def test_no_split_size_or_buffer_size_changes_the_records(tmp_path, data, delimiter, expected):
    text = TextInputFormat(written(tmp_path / "in", data), delimiter)
    for records in sweep(text, len(data)):
        assert records == expected
    assert sum(map(bool, read_splits(text._with(block_size=1)))) > 1


@settings(max_examples=300)
@given(
    data=st.lists(st.sampled_from([b"a", b"b", b"\r", b"\n", b"ab", BOM_UTF8]), max_size=30),
    delimiter=st.sampled_from([None, None, b"a", b"aa", b"aba", b"aab", b"abab", b"\n\n", b"\r\n"]),
    block_size=st.integers(1, 20),
    buffer_size=st.integers(1, 9),
    pack=st.sampled_from([("in", bytes), ("in.gz", gzip.compress)]),
)
def test_splits_are_invisible(tmp_path, data, delimiter, block_size, buffer_size, pack):
    data = b"".join(data)
    path = written(tmp_path / pack[0], pack[1](data))
    with attempt_with(read_buffer_size=buffer_size):
        text = TextInputFormat(path, delimiter, block_size=block_size)
        expected = [(offset, line.decode()) for offset, line in records_in(data, delimiter)]
        assert read_all(text) == expected
        assert read_batches(text) == expected


def test_a_run_of_delimiters_longer_than_the_look_back_splits_exactly(tmp_path):
    data = b"a" + b"#" * 20_001 + b"b"
    text = TextInputFormat(written(tmp_path / "in", data), "##", None, block_size=4999)
    assert read_all(text) == records_in(data, b"##")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "gb18030"])
def test_wide_encodings_give_lines_with_byte_offsets(tmp_path, encoding):
    first = "\u0a41\u4e00\r\n"
    path = written(tmp_path / "in", f"{first}b\n".encode(encoding))
    text = TextInputFormat(path, encoding=encoding)
    expected = [(0, "\u0a41\u4e00"), (len(first.encode(encoding)), "b")]
    for records in sweep(text, 12):
        assert records == expected
    assert read_batches(text) == expected


def test_a_delimiter_is_not_found_inside_a_shift_jis_character(tmp_path):
    data = "ポ|b".encode("shift_jis")
    assert data.count(b"|") == 2
    text = TextInputFormat(written(tmp_path / "in", data), "|", "shift_jis", block_size=1)
    assert read_all(text) == [(0, "ポ"), (3, "b")]


def test_a_single_byte_encoding_splits(tmp_path):
    path = written(tmp_path / "in", "it\u2019s;café;".encode("cp1252"))
    text = TextInputFormat(path, ";", "cp1252", block_size=4)
    assert read_splits(text) == [[(0, "it\u2019s")], [(5, "café")], []]
    assert read_batches(text) == read_all(text)


@pytest.mark.parametrize("read", [read_all, read_batches])
def test_a_bad_byte_is_named_with_its_place_and_the_options(tmp_path, read):
    path = written(tmp_path / "in", b"fine\nit\x92s\n")
    with pytest.raises(InputError, match=r"in, byte 7: 0x92 .*UTF-8.\n.*--encoding.*--errors"):
        read(TextInputFormat(path))
    assert read(TextInputFormat(path, errors="replace")) == [(0, "fine"), (5, "it\ufffds")]


def test_utf16_read_as_utf8_is_named_as_the_likely_cause(tmp_path):
    with pytest.raises(InputError, match="--encoding utf-16"):
        read_all(TextInputFormat(written(tmp_path / "in", "a\n".encode("utf-16"))))


def test_cut_off_utf16_is_an_error_with_its_place(tmp_path):
    path = written(tmp_path / "in", "a\nb".encode("utf-16")[:-1])
    with pytest.raises(InputError, match="byte 6"):
        read_all(TextInputFormat(path, encoding="utf-16"))


def test_a_line_that_does_not_decode_can_be_skipped(tmp_path):
    path = written(tmp_path / "in", b"a\nb\xff\nc\n")
    pairs, (bad,) = read_skipping(TextInputFormat(path, block_size=2))
    assert pairs == [(0, "a"), (5, "c")]
    assert (bad.path, bad.offset) == (str(path), 2)


@pytest.mark.parametrize("buffer_size", [1, 3, 1000])
@pytest.mark.parametrize("block_size", [1, 7, 1000])
def test_a_record_over_the_limit_is_one_bad_record(tmp_path, buffer_size, block_size):
    path = written(tmp_path / "in", b"12345\r\n" + b"x" * 40 + b"\r\nb\n123456")
    text = TextInputFormat(path, block_size=block_size)
    with attempt_with(max_record_size=5, read_buffer_size=buffer_size):
        pairs, bad = read_skipping(text)
        with pytest.raises(InputError, match=r"(?s)byte 7: .*5 B.*max-record-size"):
            read_all(text)
    assert pairs == [(0, "12345"), (49, "b")]
    assert [record.offset for record in bad] == [7, 51]


def test_an_endless_line_is_refused_before_it_has_been_read(tmp_path):
    path = written(tmp_path / "in", bytes(4 << 20))
    with attempt_with(max_record_size="64KiB") as attempt, pytest.raises(InputError):
        read_all(TextInputFormat(path))
    assert attempt.counters["BYTES_READ"] <= 1 << 20


def test_a_split_inside_a_long_line_stops_at_its_own_end(tmp_path):
    text = TextInputFormat(written(tmp_path / "in", bytes(4 << 20)), block_size="100KiB")
    with attempt_with() as attempt:
        assert read_split(text, plan_of(text).splits[1]) == []
    assert attempt.counters["BYTES_READ"] < 150 << 10


def test_the_reader_tells_the_offset_of_its_latest_record(tmp_path):
    text = TextInputFormat(written(tmp_path / "in", BOM_UTF8 + b"a\nbb\nc\n"))
    (split,) = plan_of(text).splits
    with attempt_with(read_buffer_size=6) as attempt:
        reader = text.create_record_reader(split, TaskContext())
        assert [attempt.record_offset() for _ in reader] == [0, 5, 8]
    assert attempt.bytes_done == split.length


def test_a_narrowed_split_reads_only_its_lines(tmp_path):
    text = TextInputFormat(written(tmp_path / "in", b"aa\nbb\ncc\ndd\n"))
    (split,) = plan_of(text).splits
    assert read_split(text, text._narrow(split, 4, 4)) == [(6, "cc")]


def test_a_subclass_can_build_on_the_lines(tmp_path):
    class Upper(TextInputFormat):
        def create_record_reader(self, split, context):
            for offset, line in super().create_record_reader(split, context):
                yield offset, line.upper()

    upper = Upper(written(tmp_path / "in", b"a\nb\n"), block_size=1)
    assert values_of(upper) == ["A", "B"]
    assert upper.create_batch_reader(plan_of(upper).splits[0], TaskContext()) is None


@pytest.mark.parametrize(
    "wrong",
    [
        {"delimiter": ""},
        {"delimiter": 5},
        {"delimiter": "\u4e00", "encoding": "latin-1"},
        {"encoding": "klingon"},
        {"encoding": "hex"},
        {"errors": "shrug"},
        {"compression": "rar"},
        {"block_size": 0},
        {"max_split_size": "big"},
    ],
)
def test_an_impossible_argument_is_refused_by_name(wrong):
    with pytest.raises(UsageError, match=f"^{next(iter(wrong))} cannot be"):
        TextInputFormat("in", **wrong)
