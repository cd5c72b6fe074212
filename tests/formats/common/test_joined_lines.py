import re

import pytest
from support.reading import attempt_with, read_all, read_batches, read_skipping, written

from mr_dask import UsageError
from mr_dask.formats import KeyValueTextInputFormat, NLineInputFormat, TextInputFormat
from mr_dask.testing import check_input_format

LOG = "\ufefftop\n\n1 a\r\n  at 2\r\n\r\n2 é\r3 c\n x\n y\n"
ENTRIES = [(0, "top\n"), (8, "1 a\n  at 2\n"), (23, "2 é"), (28, "3 c\n x\n y")]


def log(tmp_path, data, record_start=r"\d ", **options):
    return TextInputFormat(written(tmp_path / "log", data), record_start=record_start, **options)


@pytest.mark.parametrize("buffer_size", [1, 9, None])
def test_a_record_has_its_following_lines_at_every_split_size(tmp_path, buffer_size):
    source = log(tmp_path, LOG.encode())
    with attempt_with(read_buffer_size=buffer_size):
        assert read_all(source) == read_batches(source) == ENTRIES
        check_input_format(source)


def test_it_goes_with_bytes_delimiters_flags_and_wide_encodings(tmp_path):
    source = log(tmp_path, b"A1;;b;;a2;;c", re.compile("a", re.I), delimiter=";;", encoding=None)
    assert read_all(source) == [(0, b"A1\nb"), (7, b"a2\nc")]
    check_input_format(source)
    wide = log(tmp_path, LOG.encode("utf-16-le"), encoding="utf-16")
    assert [text for _, text in read_all(wide)] == [text for _, text in ENTRIES]


def test_a_bad_line_or_too_many_lines_cost_their_whole_record_once(tmp_path):
    data = b"1 a\n\xff\n x\n2 b\n3 \xff\n y\n4 c\n" + b" long\n" * 4 + b"5 d\n z"
    for size in range(1, len(data) + 1):
        with attempt_with(max_record_size=20):
            pairs, bad = read_skipping(log(tmp_path, data, block_size=size))
        assert pairs == [(9, "2 b"), (48, "5 d\n z")]
        assert [record.offset for record in bad] == [0, 13, 20]


@pytest.mark.parametrize(
    ("kind", "pattern"),
    [
        (TextInputFormat, "("),
        (TextInputFormat, 1),
        (KeyValueTextInputFormat, "a"),
        (NLineInputFormat, "a"),
    ],
)
def test_a_pattern_that_cannot_be_used_is_refused(kind, pattern):
    with pytest.raises(UsageError, match="record_start"):
        kind("log", record_start=pattern)
