import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.reading import latin, read_all, read_batches, recorded_pairs, written
from support.recordings import recorded

from mr_dask import InputError, UsageError
from mr_dask.formats import KeyValueTextInputFormat
from mr_dask.testing import read_splits


def test_one_byte_separators_read_as_in_hadoop(tmp_path):
    cases = [
        case
        for case in recorded("keyvalue")
        if case["separator"] is None or len(case["separator"].encode()) == 1
    ]
    assert len(cases) > 50
    for case in cases:
        pairs = KeyValueTextInputFormat(
            written(tmp_path / "in", latin(case["data"])),
            case["separator"] or "\t",
            encoding=None,
            max_split_size=case["split_size"],
        )
        assert read_splits(pairs) == [recorded_pairs(found) for *_, found in case["splits"]], case
        assert read_batches(pairs) == recorded_pairs(case["unsplit"]), case


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("read", [read_all, read_batches])
def test_the_whole_separator_counts_and_only_its_first_match(tmp_path, encoding, read):
    path = written(tmp_path / "in", "a:é::b::c\nalone\n::\n".encode(encoding))
    pairs = KeyValueTextInputFormat(path, "::", encoding=encoding, block_size=3)
    assert read(pairs) == [("a:é", "b::c"), ("alone", ""), ("", "")]


def test_a_bad_byte_in_a_value_is_placed_in_the_file(tmp_path):
    with pytest.raises(InputError, match="byte 7: 0xff"):
        read_all(KeyValueTextInputFormat(written(tmp_path / "in", b"a\tb\nk\tv\xff\n")))


def test_an_empty_separator_is_refused():
    with pytest.raises(UsageError, match="separator"):
        KeyValueTextInputFormat("in", "")


@settings(max_examples=100)
@given(st.text("é:\r\n", max_size=20), st.sampled_from([":", "::", "é"]), st.integers(1, 9))
def test_splits_are_invisible(tmp_path, text, separator, block_size):
    path = written(tmp_path / "in", text.encode())
    pairs = KeyValueTextInputFormat(path, separator, block_size=block_size)
    expected = [line.partition(separator)[::2] for line in text.splitlines()]
    assert read_all(pairs) == read_batches(pairs) == expected


@pytest.mark.parametrize(
    ("data", "warns"), [(b"a;1\nb;2\n", True), (b"a;1\tx\nb;2\n", False), (b"a\nb;2\n", False)]
)
def test_lines_with_another_separator_get_a_warning(tmp_path, caplog, data, warns):
    assert read_all(KeyValueTextInputFormat(written(tmp_path / "in", data)))[-1] == ("b;2", "")
    assert ("If ';' ends the key" in caplog.text) == warns
