import bz2
import gzip
import os
import pickle
import random
import zlib
from dataclasses import replace
from itertools import pairwise

import fsspec
import pytest
from support.recordings import HADOOP, recorded

from mr_dask.core.attempt import Attempt, AttemptCancelled
from mr_dask.core.errors import InputError
from mr_dask.core.sizes import KIB, MIB
from mr_dask.formats import TextInputFormat
from mr_dask.protocol.planning.context import PlanContext
from mr_dask.storage.codecs.compression import codec_for
from mr_dask.storage.listing import list_files
from mr_dask.storage.location import locate
from mr_dask.storage.seek import index_cache, indexing
from mr_dask.storage.seek.index import build_index, cached_index, seek_indexes

pytestmark = pytest.mark.compatibility

NOISE = random.Random(0).randbytes(10 * MIB)
_WORDS = [NOISE[n : n + 1 + n % 5].hex().encode() for n in range(3000)]
TEXT = b" ".join(random.Random(0).choices(_WORDS, k=150_000)) * 14


def in_members(plain, compress, size):
    members = (compress(plain[at : at + size], 1) for at in range(0, len(plain), size))
    return compress(b"").join(members)


def flushed_often(plain):
    encoder = zlib.compressobj(1, wbits=31)
    pieces = (plain[at : at + 50_001] for at in range(0, len(plain), 50_001))
    flushed = (encoder.compress(piece) + encoder.flush(zlib.Z_PARTIAL_FLUSH) for piece in pieces)
    return b"".join(flushed) + encoder.flush()


LAYOUTS = {
    "one-member.gz": (TEXT, lambda plain: gzip.compress(plain, 1)),
    "members.gz": (TEXT, lambda plain: in_members(plain, gzip.compress, 3 * MIB + 1)),
    "tiny-members.gz": (TEXT, lambda plain: in_members(plain, gzip.compress, 20 * KIB)),
    "flushed.gz": (TEXT, flushed_often),
    "stored-blocks.gz": (TEXT[: 5 * MIB] + NOISE, lambda plain: gzip.compress(plain, 1)),
    "one-member.bz2": (TEXT[:MIB], lambda plain: bz2.compress(plain, 1)),
    "members.bz2": (TEXT[:MIB], lambda plain: in_members(plain, bz2.compress, 250_000)),
}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "mr-dask" / "seek-index"


def status(path):
    (file,) = list_files([locate(path)], recursive=False)
    return replace(file, compression=codec_for(file.path))


def stored(path, data):
    path.write_bytes(data)
    return status(path)


def read_in_parts(file, index, count):
    """As tasks would: each range through a copy of just its part of the index."""
    edges = [index.length * n // count for n in range(count + 1)]
    pieces = []
    for start, end in pairwise(edges):
        with pickle.loads(pickle.dumps(index.part(start, end))).open(
            file, start, Attempt()
        ) as stream:
            pieces.append(stream.read(end - start if end < index.length else -1))
    return b"".join(pieces)


def index_counting_builds(file):
    built = []

    def run(build, files):
        built.extend(files)
        return list(map(build, files))

    return seek_indexes([file], run)[0], len(built)


@pytest.mark.parametrize("name", LAYOUTS)
def test_ranges_read_through_their_parts_of_the_index_join_to_the_file(tmp_path, name):
    plain, compress = LAYOUTS[name]
    file = stored(tmp_path / name, compress(plain))
    index = build_index(file)
    assert len(index.points) > 2
    assert read_in_parts(file, index, 7) == plain
    for point in index.points:
        with index.open(file, point.offset, Attempt()) as stream:
            assert stream.read(70_000) == plain[point.offset : point.offset + 70_000]


def test_gzip_is_indexed_on_several_threads_where_there_are_the_cores(tmp_path, monkeypatch):
    monkeypatch.setattr("dask.system.CPU_COUNT", 4)
    file = stored(tmp_path / "f.gz", gzip.compress(TEXT, 1))
    index = build_index(file)
    assert len(index.points) > 2
    assert read_in_parts(file, index, 7) == TEXT


@pytest.mark.parametrize(
    "case",
    [case for case in recorded("compressed") if "blocks-" in case["file"]],
    ids=lambda case: case["file"],
)
def test_bzip2_points_are_the_blocks_that_hadoop_found(case):
    index = build_index(status(HADOOP / case["file"]))
    assert [point.bit for point in index.points[1:]] == case["block_bit_offsets"][1:]
    assert index.length == case["plain_length"]


def test_a_part_holds_few_points_and_yet_reaches_the_whole_file(tmp_path):
    file = stored(tmp_path / "f.bz2", bz2.compress(TEXT[:MIB], 1))
    index = build_index(file)
    part = index.part(500_000, 500_001)
    assert len(part.points) <= 4 < len(index.points)
    with part.open(file, 500_000, Attempt()) as stream:
        assert stream.read() == TEXT[500_000:MIB]
        stream.seek(0)
        assert stream.read(10) == TEXT[:10]


def test_stored_ranges_tile_the_stored_file(tmp_path):
    file = stored(tmp_path / "f.bz2", bz2.compress(TEXT[:MIB], 1))
    index = build_index(file)
    ranges = [index.part(*r).stored_range(*r) for r in pairwise(range(0, MIB + 1, MIB // 8))]
    assert [start for start, _ in ranges] + [file.length] == [0] + [end for _, end in ranges]
    assert all(0.9 < (end - start) * 8 / file.length < 1.1 for start, end in ranges)


@pytest.mark.parametrize("name", ["one-member.gz", "members.bz2"])
def test_a_file_that_is_not_on_a_local_disk_is_indexed(name):
    plain, compress = LAYOUTS[name]
    memory = fsspec.filesystem("memory")
    memory.pipe_file(f"/seek-index/{name}", compress(plain))
    try:
        file = status(f"memory://seek-index/{name}")
        index = build_index(file)
        assert len(index.points) > 2
        assert read_in_parts(file, index, 3) == plain
    finally:
        memory.rm_file(f"/seek-index/{name}")


def flip(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


DAMAGE = {
    "cut-trailer": lambda data: data[:-6],
    "cut-in-half": lambda data: data[: len(data) // 2],
    "flipped-bit": lambda data: flip(data, len(data) // 2),
    "wrong-checksum": lambda data: flip(data, len(data) - (6 if data[0] == 0x1F else 3)),
    "trailing-text": lambda data: data + b"some more text\n",
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(("name", "cores"), [("f.gz", 1), ("f.gz", 4), ("f.bz2", 2)])
def test_damage_is_found_while_indexing(tmp_path, monkeypatch, name, cores, damage):
    monkeypatch.setattr("dask.system.CPU_COUNT", cores)
    # Only the checksum can reveal a flipped bit in gzip's stored blocks.
    data = gzip.compress(NOISE, 0) if name == "f.gz" else bz2.compress(TEXT[: 700 * KIB], 1)
    with pytest.raises(InputError, match=f"{name}, byte [1-9]"):
        build_index(stored(tmp_path / name, DAMAGE[damage](data)))


def test_a_large_file_that_cannot_be_indexed_is_read_whole(tmp_path):
    path = tmp_path / "padded.gz"
    path.write_bytes(gzip.compress(bytes(16 * MIB), 1) * 5 + bytes(512))
    (split,) = TextInputFormat(path, block_size=MIB).get_splits(PlanContext(parallelism=4))
    with split.open() as stream:
        assert stream.seek(0, os.SEEK_END) == 80 * MIB


def test_a_cancelled_attempt_stops_indexing(tmp_path):
    file = stored(tmp_path / "f.gz", gzip.compress(bytes(16 * MIB), 1) * 8)
    with pytest.raises(AttemptCancelled):
        indexing.find_points(file, "gzip", Attempt(cancelled=True))


def test_an_index_is_reused_until_its_file_changes(tmp_path, cache):
    path = tmp_path / "in" / "f.gz"
    path.parent.mkdir()
    file = stored(path, gzip.compress(NOISE, 0))
    index, builds = index_counting_builds(file)
    assert builds == 1
    assert index_counting_builds(status(path)) == (index, 0)
    assert list(path.parent.iterdir()) == [path]
    assert cache.stat().st_mode & 0o077 == 0

    before = path.stat()
    path.write_bytes(gzip.compress(NOISE[::-1], 0))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert cached_index(status(path)) is None


def test_a_damaged_or_unwritable_cache_only_costs_time(tmp_path, cache, monkeypatch):
    file = stored(tmp_path / "f.gz", gzip.compress(TEXT[:MIB], 1))
    index, _ = index_counting_builds(file)
    (entry,) = cache.iterdir()
    entry.write_bytes(flip(entry.read_bytes(), 10))
    assert index_counting_builds(file) == (index, 1)
    monkeypatch.setenv("XDG_CACHE_HOME", file.path)
    assert index_counting_builds(file) == (index, 1)


def test_a_full_cache_forgets_what_was_used_longest_ago(tmp_path, cache, monkeypatch):
    old, new = (stored(tmp_path / name, gzip.compress(TEXT[:MIB], 1)) for name in ("a.gz", "b.gz"))
    index_counting_builds(old)
    (entry,) = cache.iterdir()
    os.utime(entry, (0, 0))
    monkeypatch.setattr(index_cache, "_MAX_CACHE_SIZE", entry.stat().st_size + 1)
    index, _ = index_counting_builds(new)
    assert (cached_index(old), cached_index(new)) == (None, index)
