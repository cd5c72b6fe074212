from pathlib import Path

import pytest
from support.reading import written

from mr_dask import FileInputFormat, UsageError, task_context
from mr_dask.formats import TextInputFormat, WholeFileInputFormat
from mr_dask.testing import check_input_format, in_task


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


def test_a_function_that_uses_its_context_can_be_called_in_a_test(tmp_path):
    def mapper(_, line):
        context, words = task_context(), line.split()
        context.write("words", context.path, words)
        words.clear()
        context.increment("LINES")
        context.bad_record("it is odd")
        yield context.partition, context.cached("stop", Path(context.file("stop.txt")).read_text)

    (stop := tmp_path / "stop.txt").write_text("the")
    with in_task(path="a.txt", partition=3, files=[stop], max_bad_records=1) as context:
        assert list(mapper(0, "a b")) == [(3, "the")]
    assert context.counters == {"LINES": 1, "BAD_RECORDS": 1}
    assert context.side_outputs == {"words": [("a.txt", ["a", "b"])]}
    assert [bad.path for bad in context.bad_records] == ["a.txt"]
    with pytest.raises(UsageError, match="outside a task"):
        task_context()
    with in_task() as context:
        assert (context.counters, context.side_outputs["words"]) == ({}, [])
