import gzip

import fsspec
import pyarrow
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.reading import plan_of, read_all, read_batches, values_of, written
from support.recordings import recorded

from mr_dask import BlockLocation, Job, UsageError, batch_mapper, task_context
from mr_dask.formats import CombineFileInputFormat, IterableInputFormat, TextInputFormat
from mr_dask.protocol.planning.plan import stored_bytes
from mr_dask.protocol.reading import read_split
from mr_dask.storage.status import FileStatus
from mr_dask.testing import check_input_format


class Listed(TextInputFormat):
    """Files that need not exist."""

    def __init__(self, files, **options):
        super().__init__("unused", **options)
        self.files = files

    def list_files(self):
        return [FileStatus(name, length) for name, length in self.files]

    def is_splittable(self, file):
        return not file.path.endswith(".gz")


class OnThreeHosts(TextInputFormat):
    def block_locations(self, file):
        return [BlockLocation(0, file.length, [f"host{int(file.path[-2:]) % 3}"])]


def test_the_bytes_that_hadoop_packs_are_each_packed_once_within_the_limit():
    for case in recorded("combine"):
        if (limit := case["max_size"]) is not None and limit <= 0:
            continue
        splits = plan_of(CombineFileInputFormat(Listed(case["files"]), limit), 1).splits
        reached = {}
        for split in splits:
            assert len(split.splits) == 1 or not limit or split.length <= limit, case
            for part in split.splits:
                assert part.start == reached.get(part.path, 0), case
                reached[part.path] = part.end
        assert list(reached.items()) == [tuple(file) for file in case["files"]], case


def test_files_are_never_joined_and_each_record_has_its_own_path(tmp_path):
    class WithPaths(TextInputFormat):
        def create_record_reader(self, split, context):
            for _, line in super().create_record_reader(split, context):
                yield task_context().path, line

    elsewhere = f"memory://{tmp_path.name}/d"
    fsspec.filesystem("memory").pipe_file(elsewhere, b"4\n")
    paths = [
        str(written(tmp_path / "a", b"1")),
        str(written(tmp_path / "b.gz", gzip.compress(b"2\n3"))),
        str(written(tmp_path / "c", b"")),
        elsewhere,
    ]
    combined = CombineFileInputFormat(WithPaths(paths))
    assert len(plan_of(combined, 1).splits) == 1
    expected = [(paths[0], "1"), (paths[1], "2"), (paths[1], "3"), (elsewhere, "4")]
    assert read_all(combined, 1) == expected
    assert read_batches(CombineFileInputFormat(TextInputFormat(paths))) == read_all(
        TextInputFormat(paths)
    )


@pytest.mark.parametrize("length", [0, 2])
def test_tiny_files_make_one_equal_split_for_each_core(length):
    files = [(f"f{number}", length) for number in range(5000)]
    splits = plan_of(CombineFileInputFormat(Listed(files)), 4).splits
    assert [len(split.splits) for split in splits] == [1250] * 4
    assert stored_bytes(splits) == 5000 * length


def test_a_large_input_makes_whole_waves_of_splits_no_larger_than_a_block():
    files = [(f"f{number}", 16_000) for number in range(20_000)]
    lengths = [split.length for split in plan_of(CombineFileInputFormat(Listed(files)), 2).splits]
    assert lengths == [80_000_000] * 4


def test_one_large_file_among_small_ones_still_fills_the_cores():
    splits = plan_of(CombineFileInputFormat(Listed([("a", 10), ("b", 10**8), ("c", 10)]))).splits
    assert len(splits) == 4
    assert max(split.length for split in splits) < 26_000_000


def test_files_are_packed_by_host_in_an_order_that_no_size_changes(tmp_path):
    for number in range(12):
        written(tmp_path / f"{number:02}", b"%d\n" % number)
    combined = CombineFileInputFormat(OnThreeHosts(tmp_path))
    plan = plan_of(combined, 1)
    assert [split.hosts for split in plan.splits] == [("host0",), ("host1",), ("host2",)]
    assert plan.remote_bytes == 0
    assert values_of(combined) == [str(n) for host in range(3) for n in range(host, 12, 3)]
    check_input_format(combined)


def test_a_narrowed_split_reads_only_the_files_in_its_range(tmp_path):
    for name in "abcd":
        written(tmp_path / name, name.encode() + b"\n")
    combined = CombineFileInputFormat(TextInputFormat(tmp_path))
    (split,) = plan_of(combined, 1).splits
    assert read_split(combined, combined._narrow(split, 2, 4)) == [(0, "b"), (0, "c")]


def test_any_format_can_be_combined():
    combined = CombineFileInputFormat(IterableInputFormat(enumerate("abcdef"), 6))
    assert len(plan_of(combined, 2).splits) == 2
    assert values_of(combined) == list("abcdef")


def test_an_empty_folder_has_no_splits(tmp_path):
    assert plan_of(CombineFileInputFormat(TextInputFormat(tmp_path))).splits == []


def test_a_path_in_place_of_a_format_is_refused():
    with pytest.raises(UsageError, match="wraps a format"):
        CombineFileInputFormat("logs/")


def test_a_subclass_with_its_own_reader_gives_batch_mappers_its_own_records(tmp_path):
    class Upper(CombineFileInputFormat):
        def create_record_reader(self, split, context):
            return (
                (key, line.upper()) for key, line in super().create_record_reader(split, context)
            )

    @batch_mapper
    def count(batch):
        yield batch["value"], 1

    upper = Upper(TextInputFormat(written(tmp_path / "in", b"a\n")))
    assert Job(upper, count).run("synchronous").records == [("A", 1)]


@settings(max_examples=50)
@given(st.lists(st.text("a\n", max_size=9), min_size=1, max_size=6), st.integers(1, 20))
def test_splits_are_invisible(tmp_path, texts, size):
    paths = [written(tmp_path / str(n), text.encode()) for n, text in enumerate(texts)]
    combined = CombineFileInputFormat(TextInputFormat(paths), size)
    assert values_of(combined) == [line for text in texts for line in text.splitlines()]


def test_a_users_batches_reach_a_batch_mapper_whichever_files_have_them(tmp_path):
    class Lengths(TextInputFormat):
        def create_batch_reader(self, split, context):
            return [pyarrow.record_batch({"n": [split.length]})] if split.length > 1 else None

    paths = [written(tmp_path / name, name.encode()) for name in ("aa", "b", "ccc")]
    rows = batch_mapper(lambda batch: [(None, batch.to_pylist())])
    job = Job(CombineFileInputFormat(Lengths(paths)), rows, num_reducers=0)
    found = [row for _, row in job.run("synchronous").records]
    assert found == [{"n": 2}, {"key": 0, "value": "b"}, {"n": 3}]
