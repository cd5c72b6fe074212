import pytest
from support.reading import written

from mr_dask import FileInputFormat
from mr_dask.formats import TextInputFormat, WholeFileInputFormat
from mr_dask.testing import check_input_format


@pytest.fixture
def path(tmp_path):
    return written(tmp_path / "in", b"one\ntwo\nthree\n")


def format_that(read):
    class Mine(FileInputFormat):
        def create_record_reader(self, split, context):
            return read(split)

    return Mine


@pytest.mark.parametrize(
    ("read", "complaint"),
    [
        (
            lambda split: [] if split.start else split.records(),
            r"record 2 was lost: \(8, b'three'\)",
        ),
        (lambda split: [(0, "header"), *split.records()], r"repeated: \(0, 'header'\)"),
        (
            lambda split: enumerate(line for _, line in split.records()),
            r"changed from \(2, b'three'\)",
        ),
    ],
)
def test_the_first_fault_is_shown(path, read, complaint):
    with pytest.raises(AssertionError, match=f"At split size \\d+, .*{complaint}"):
        check_input_format(format_that(read)(path))


def test_a_right_format_passes_even_with_records_that_differ_from_themselves(path):
    nans = format_that(lambda split: ((offset, float("nan")) for offset, _ in split.records()))
    assert check_input_format(nans(path)) is None


def test_a_check_that_exercised_nothing_fails(path, tmp_path):
    with pytest.raises(AssertionError, match="No file was split"):
        check_input_format(WholeFileInputFormat(path))
    with pytest.raises(AssertionError, match="No file was split"):
        check_input_format(TextInputFormat(path), split_sizes=["1MiB"])
    with pytest.raises(AssertionError, match="no records"):
        check_input_format(TextInputFormat(written(tmp_path / "empty", b"")))
