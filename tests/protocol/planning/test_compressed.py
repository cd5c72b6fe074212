import bz2
import gzip
import hashlib
import lzma
import pickle
import random
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.outputs import on
from support.reading import attempt_with, plan_of, read_all, sweep, values_of, written
from support.recordings import HADOOP, recorded

from mr_dask import FileInputFormat, InputError, PlanContext, UsageError
from mr_dask.formats import TextInputFormat
from mr_dask.protocol.planning.plan import make_plan
from mr_dask.protocol.reading import read_split
from mr_dask.storage.codecs.compression import CODEC_NAMES, compress, suffix_of
from mr_dask.testing import read_splits


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="module")
def lines():
    numbers = random.Random(0)
    return [f"{number} {numbers.getrandbits(40)}" for number in range(40_000)]


@pytest.fixture
def big_gzip(tmp_path, lines):
    return written(tmp_path / "in.gz", gzip.compress("\n".join(lines).encode(), 1))


@pytest.mark.parametrize("case", recorded("compressed"), ids=lambda case: case["file"])
def test_hadoops_files_give_its_lines_at_every_size(case):
    text = TextInputFormat(HADOOP / case["file"], encoding=None)
    with plan_of(text).splits[0].open() as stream:
        assert hashlib.sha256(stream.read()).hexdigest() == case["sha256"]
    whole = read_all(text)
    assert len(whole) == case["lines"]
    assert read_all(text._with(block_size=case["plain_length"] // 3 + 1)) == whole


@pytest.mark.parametrize(("name", "pack"), [("in.gz", gzip.compress), ("in.bz2", bz2.compress)])
def test_a_line_may_span_members(tmp_path, name, pack):
    text = TextInputFormat(written(tmp_path / name, pack(b"a\nb") + pack(b"") + pack(b"c\nd\n")))
    for records in sweep(text, 7):
        assert records == [(0, "a"), (2, "bc"), (5, "d")]


def test_crlf_lines_are_read_once_with_splits_beside_each_bzip2_block(tmp_path, lines):
    path = written(tmp_path / "in.bz2", bz2.compress("\r\n".join(lines).encode(), 1))
    text = TextInputFormat(path, block_size=200_000)
    layout = plan_of(text)._layouts[0]
    assert len(layout.index.points) > 1
    for point in layout.index.points[1:]:
        cuts = [0, *range(point.offset - 1, point.offset + 2), layout.plain_length]
        splits = map(layout.split, cuts, cuts[1:])
        assert [line for split in splits for _, line in read_split(text, split)] == lines


@pytest.mark.parametrize(
    "data", [gzip.compress(b"a\nb\n" * 9)[:-6], b"plain text\n"], ids=["cut short", "not gzip"]
)
@pytest.mark.parametrize("block_size", [4, None])
def test_a_broken_gzip_file_is_named(tmp_path, data, block_size):
    with pytest.raises(InputError, match=r"y\.gz"):
        read_all(TextInputFormat(written(tmp_path / "y.gz", data), block_size=block_size))


@pytest.mark.parametrize(("name", "pack"), [("x.gz", gzip.compress), ("x.xz", lzma.compress)])
def test_a_users_reader_gets_each_record_once(tmp_path, name, pack):
    class Lines(FileInputFormat):
        def create_record_reader(self, split, context):
            with split.open() as stream:
                if split.start:
                    stream.readline()
                while split.owns(offset := stream.tell()) and (line := stream.readline()):
                    yield offset, line

    splits = read_splits(Lines(written(tmp_path / name, pack(b"aaa\n" * 100)), block_size=4))
    assert [pair for pairs in splits for pair in pairs] == [(4 * n, b"aaa\n") for n in range(100)]
    assert len(splits) == (100 if name == "x.gz" else 1)


def test_indexing_is_a_task_that_runs_once_and_never_for_an_estimate(big_gzip, lines):
    indexed = []

    def runner(function, items):
        indexed.extend(items)
        return list(map(function, items))

    text = TextInputFormat(big_gzip, block_size=100_000)
    guess = make_plan(text, PlanContext(2, True, runner))
    assert (guess.estimated, indexed) == (True, [])
    exact = make_plan(text, PlanContext(2, False, runner))
    assert (exact.estimated, len(exact.splits)) == (False, len(guess.splits))
    assert make_plan(text, PlanContext(2, True, runner)) == exact
    assert len(indexed) == 1
    assert values_of(text) == lines


def test_files_that_fill_the_cores_are_not_indexed_unless_one_dwarfs_the_rest(big_gzip):
    other = written(big_gzip.with_name("other.gz"), big_gzip.read_bytes())
    text = TextInputFormat(big_gzip.parent, block_size=100_000)
    plan = plan_of(text, 2)
    assert len(plan.splits) == 2
    assert "enough files" in plan._layouts[0].whole_reason
    other.write_bytes(gzip.compress(b"a"))
    assert len(plan_of(text, 2).splits) > 5


def test_auto_cuts_a_gzip_file_into_equal_parts_whose_progress_is_in_plain_bytes(big_gzip):
    text = TextInputFormat(big_gzip, max_split_size="auto")
    first, second = plan_of(text, 2).splits
    assert abs(first.length - second.length) <= 1
    with attempt_with() as attempt:
        read_split(text, pickle.loads(pickle.dumps(second)))
    assert attempt.bytes_done == second.length


@settings(max_examples=60)
@given(
    st.lists(st.text("ab\r\n", max_size=12).map(str.encode), min_size=1, max_size=4),
    st.sampled_from(CODEC_NAMES),
    st.integers(1, 9),
)
def test_a_compressed_file_reads_as_the_plain_one(tmp_path, members, codec, block_size):
    plain = written(tmp_path / "in", b"".join(members))
    stored = b"".join(compress(member, codec) for member in members)
    packed = written(tmp_path / f"in{suffix_of(codec)}", stored)
    assert read_all(TextInputFormat(packed, block_size=block_size)) == read_all(
        TextInputFormat(plain)
    )


@on("s3")
def test_a_remote_gzip_file_splits(place):
    lines = random.Random(0).randbytes(6 << 20).hex(" ", 500).split()
    place.put("in.gz", gzip.compress("\n".join(lines).encode(), 1))
    text = place.input("in.gz", block_size="3MiB")
    assert len(plan_of(text)._layouts[0].index.points) > 1
    assert values_of(text) == lines


def test_the_codec_of_a_file_in_an_archive_goes_by_its_own_name(tmp_path):
    with zipfile.ZipFile(tmp_path / "in.zip", "w") as archive:
        archive.writestr("a.txt", "plain\n")
        archive.writestr("b.gz", gzip.compress(b"packed\n"))
    assert values_of(TextInputFormat(f"zip://*::{tmp_path}/in.zip")) == ["plain", "packed"]
    with pytest.raises(UsageError, match=r"missing\.zip"):
        plan_of(TextInputFormat(f"zip://*::{tmp_path}/missing.zip"))
