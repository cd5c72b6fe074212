import lzma
import random
from itertools import pairwise

import pyarrow
import pytest
from support.reading import plan_of, read_all, records_in, written
from support.requirements import output_of

from mr_dask import InputError, Job
from mr_dask.core.sizes import MIB
from mr_dask.formats import IterableInputFormat, NLineInputFormat, TextInputFormat, TextOutputFormat
from mr_dask.storage.codecs.compression import compress
from mr_dask.storage.seek import frames
from mr_dask.testing import check_input_format

pytestmark = pytest.mark.compatibility

DRAW = random.Random(0)
TEXT = b"".join(b"%d\n" % DRAW.getrandbits(DRAW.randint(1, 40)) for _ in range(30))
# pzstd's smallest frames have 2 MiB.
LONG_TEXT = b"".join(b"%d " % n * 4000 + b"\n" for n in range(400))
SKIPPABLE = b"\x50\x2a\x4d\x18\x02\0\0\0ab"


def xz(plain, *options):
    return output_of("xz", "-0", "-T2", "--block-size=37", *options, input=plain)


def zstd_frames(plain):
    parts = (compress(plain[at : at + 37], "zstd") for at in range(0, len(plain), 37))
    return SKIPPABLE + (compress(b"", "zstd") + SKIPPABLE).join(parts) + SKIPPABLE


def lines(path, **options):
    return TextInputFormat(path, encoding=None, **options)


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("blocks.xz", xz),
        ("streams.xz", lambda it: xz(it[:99], "-Csha256") + bytes(8) + xz(b"") + xz(it[99:])),
        ("frames.zst", zstd_frames),
    ],
)
def test_frames_and_blocks_give_the_plain_files_lines_wherever_cut(tmp_path, name, pack):
    source = lines(written(tmp_path / name, pack(TEXT)))
    assert read_all(source) == records_in(TEXT, None)
    check_input_format(source, [1, 2, 36, 37, 38, 74, 100])
    assert read_all(NLineInputFormat(source.paths, 7, encoding=None)) == records_in(TEXT, None)


def test_a_file_from_pzstd_splits(tmp_path):
    path = written(tmp_path / "in.zst", output_of("pzstd", "-1", "-p2", input=LONG_TEXT))
    assert len(plan_of(lines(path, block_size=MIB), estimate=True).splits) > 1
    assert len(plan_of(lines(path, block_size=MIB))._layouts[0].index.points) > 2
    assert read_all(lines(path, block_size=MIB)) == records_in(LONG_TEXT, None)


def test_our_zstd_output_splits_and_other_programs_read_it(tmp_path):
    pairs = IterableInputFormat((None, line) for line in LONG_TEXT.splitlines())
    output = TextOutputFormat(tmp_path / "out", compression="zstd")
    [part] = Job(pairs, None, None, output, num_reducers=0).run("synchronous").output_files
    assert output_of("zstd", "-dc", part) == pyarrow.input_stream(part).read() == LONG_TEXT
    check_input_format(lines(part), [2 * MIB - 1, 2 * MIB])


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("in.zst", compress(TEXT, "zstd")),
        ("in.xz", lzma.compress(TEXT)),
        ("in.lzma", lzma.compress(TEXT, lzma.FORMAT_ALONE)),
    ],
    ids=["zstd", "xz", "lzma"],
)
def test_a_file_of_one_frame_stays_whole(tmp_path, name, stored):
    source = lines(written(tmp_path / name, stored), block_size=10)
    assert len(plan_of(source).splits) == len(plan_of(source, estimate=True).splits) == 1
    assert read_all(source) == records_in(TEXT, None)


def test_indexing_gives_up_at_a_huge_frame_without_decoding_it_all(tmp_path, monkeypatch):
    monkeypatch.setattr(frames, "_MAX_FRAME", MIB)
    # Decoding as far as the damage would raise.
    path = written(tmp_path / "in.zst", compress(LONG_TEXT, "zstd") + b"damage")
    assert len(plan_of(lines(path, block_size=10_000)).splits) == 1


def test_the_points_of_many_frames_are_thinned_evenly(tmp_path, monkeypatch):
    monkeypatch.setattr(frames, "_MAX_POINTS", 8)
    source = lines(written(tmp_path / "in.zst", compress(b"a\n", "zstd") * 200), block_size=50)
    offsets = [point.offset for point in plan_of(source)._layouts[0].index.points]
    assert len(offsets) <= 9
    assert max(b - a for a, b in pairwise([*offsets, 400])) < 150
    assert read_all(source) == records_in(b"a\n" * 200, None)


@pytest.mark.parametrize(("name", "pack"), [("in.xz", xz), ("in.zst", zstd_frames)])
def test_damage_fails_the_job(tmp_path, name, pack):
    stored = pack(TEXT)
    at = stored.index(TEXT[80:84]) if TEXT[80:84] in stored else len(stored) // 2
    for damaged in (stored[:-17], stored[:at] + b"?" + stored[at + 1 :]):
        with pytest.raises(InputError, match="cannot be read"):
            read_all(lines(written(tmp_path / name, damaged), block_size=40))
