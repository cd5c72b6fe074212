import bz2
import gzip
import hashlib
import io
import lzma
import random
import tracemalloc
import zlib

import cramjam
import dask
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.recordings import HADOOP, recorded

from mr_dask.core.attempt import Attempt
from mr_dask.core.errors import InputError, UsageError
from mr_dask.core.sizes import GIB, MIB
from mr_dask.storage.codecs.compression import (
    CODEC_NAMES,
    codec_for,
    compress,
    compressing,
    decompressing,
    suffix_of,
)

pytestmark = pytest.mark.compatibility

TEXT = b"".join(b"%d %x\n" % (n, n**3) for n in range(20_000))
HADOOP_FRAMED = ["snappy", "lz4-hadoop"]
CHECKSUMMED = [codec for codec in CODEC_NAMES if codec not in HADOOP_FRAMED]
OTHER_LIBRARIES = {
    "gzip": (gzip.compress, gzip.decompress),
    "bz2": (bz2.compress, bz2.decompress),
    "xz": (lzma.compress, lzma.decompress),
    "deflate": (zlib.compress, zlib.decompress),
    "zstd": (cramjam.zstd.compress, cramjam.zstd.decompress),
    "lz4": (cramjam.lz4.compress, cramjam.lz4.decompress),
    "snappy-framed": (cramjam.snappy.compress, cramjam.snappy.decompress),
}


class Trickle(io.BytesIO):
    """Gives fewer bytes than were asked for, as a network does."""

    def __init__(self, data, step):
        super().__init__(data)
        self.step = step

    def read(self, size):
        return super().read(min(size, self.step))


def read(stored, codec):
    with decompressing(io.BytesIO(stored), codec, "d/f", Attempt()) as stream:
        return stream.read()


def write(pieces, codec):
    stored = io.BytesIO()
    with compressing(stored, codec) as stream:
        for piece in pieces:
            stream.write(piece)
            stream.flush()
    return stored.getvalue()


@pytest.mark.parametrize("case", recorded("compressed"), ids=lambda case: case["file"])
def test_files_that_hadoop_compressed_are_read(case):
    plain = read((HADOOP / case["file"]).read_bytes(), codec_for(case["file"]))
    assert hashlib.sha256(plain).hexdigest() == case["sha256"]


@pytest.mark.parametrize("codec", OTHER_LIBRARIES)
@pytest.mark.parametrize("plain", [b"", TEXT], ids=["empty", "text"])
def test_other_libraries_agree_in_both_directions(codec, plain):
    their_compress, their_decompress = OTHER_LIBRARIES[codec]
    assert read(bytes(their_compress(plain)), codec) == plain
    assert bytes(their_decompress(write([plain], codec))) == plain


@pytest.mark.parametrize("codec", CODEC_NAMES)
@settings(max_examples=25)
@given(members=st.lists(st.binary(max_size=40), max_size=4), step=st.integers(1, 30))
def test_members_are_joined_however_the_bytes_arrive(codec, members, step):
    stored = b"".join(compress(member, codec) for member in members)
    assert decompressing(Trickle(stored, step), codec, "f", Attempt()).read() == b"".join(members)


@pytest.mark.parametrize("step", range(1, 40))
def test_a_gzip_header_with_every_optional_field_may_arrive_in_pieces(step):
    header = b"\x1f\x8b\x08\x1e" + bytes(6) + b"\x06\0AB\x02\0xy" + b"name\0comment\0"
    header += zlib.crc32(header).to_bytes(4, "little")[:2]
    member = header + gzip.compress(b"abc")[10:]
    assert decompressing(Trickle(member * 3, step), "gzip", "f", Attempt()).read() == b"abc" * 3


@pytest.mark.parametrize("codec", ["zstd", "lz4"])
def test_skippable_frames_are_skipped(codec):
    skippable = b"\x50\x2a\x4d\x18\x02\0\0\0hi"
    assert read((skippable + compress(b"a", codec)) * 2, codec) == b"aa"


@pytest.mark.parametrize("codec", ["gzip", "xz"])
def test_zero_padding_is_allowed_but_other_trailing_bytes_are_not(codec):
    assert read((compress(b"a", codec) + bytes(8)) * 2, codec) == b"aa"
    with pytest.raises(InputError, match="d/f, byte"):
        read(compress(b"a", codec) + b"and some plain text after it", codec)


@pytest.mark.parametrize("codec", CODEC_NAMES)
def test_output_depends_on_the_data_alone(codec):
    in_pieces = write([TEXT[at : at + 7001] for at in range(0, len(TEXT), 7001)], codec)
    assert in_pieces == write([TEXT], codec)
    assert read(in_pieces, codec_for("f" + suffix_of(codec))) == TEXT


def test_gzip_output_holds_no_time_or_name():
    assert write([b"a"], "gzip")[3:8] == bytes(5)


@pytest.mark.parametrize("codec", CODEC_NAMES)
def test_a_file_cut_off_anywhere_fails_with_its_name_and_offset(codec):
    stored = compress(TEXT[:200], codec)
    # Snappy's frames have no end mark, so its magic alone is a whole, empty stream.
    for length in range(11 if codec == "snappy-framed" else 1, len(stored)):
        with pytest.raises(InputError, match=f"d/f, byte {length}: .* cut off"):
            read(stored[:length], codec)


@pytest.mark.parametrize("codec", CODEC_NAMES)
def test_plain_text_under_a_codecs_name_fails(codec):
    with pytest.raises(InputError, match=r"d/f, byte [\s\S]*`compression`"):
        read(b"just some text\n" * 10, codec)


@pytest.mark.parametrize("codec", CHECKSUMMED)
def test_a_changed_byte_never_gives_other_data(codec):
    stored, failures = compress(TEXT[:300], codec), 0
    for at in range(len(stored)):
        try:
            plain = read(stored[:at] + bytes([stored[at] ^ 0x11]) + stored[at + 1 :], codec)
        except InputError:
            failures += 1
        else:
            assert plain == TEXT[:300]
    assert failures > len(stored) / 2


def test_reading_on_after_an_error_fails_again():
    stream = decompressing(io.BytesIO(gzip.compress(TEXT)[:-6]), "gzip", "f", Attempt())
    for _ in range(2):
        with pytest.raises(InputError):
            stream.read()


@pytest.mark.parametrize(
    ("codec", "size"),
    [("gzip", GIB), *[(codec, 32 * MIB) for codec in CODEC_NAMES if codec != "gzip"]],
)
def test_memory_stays_flat_however_far_a_file_expands(codec, size):
    stored = io.BytesIO(compress(bytes(16 * MIB), codec) * (size // (16 * MIB)))
    tracemalloc.start()
    try:
        with decompressing(stored, codec, "f", Attempt()) as stream:
            total = sum(map(len, iter(lambda: stream.read(MIB), b"")))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert total == size
    assert peak < 14 * MIB


@pytest.mark.parametrize(
    ("codec", "stored"),
    [
        ("snappy", b"\x7f\xff\xff\xff" * 2),
        ("lz4", b"\x7f\xff\xff\xff" * 2),
        ("snappy", b"\x7f\xff\xff\xff\0\0\0\x05\xff\xff\xff\xff\x03"),
    ],
)
def test_a_length_past_the_record_limit_is_refused(codec, stored):
    with pytest.raises(InputError, match="max-record-size"):
        read(stored, codec)


def test_a_zstd_window_past_the_record_limit_needs_a_higher_limit():
    stored = b"\x28\xb5\x2f\xfd\x00" + bytes([(29 - 10) << 3]) + b"\x09\0\0a"
    with pytest.raises(InputError, match="memory"):
        read(stored, "zstd")
    with dask.config.set({"mr-dask.max-record-size": "512MiB"}):
        assert read(stored, "zstd") == b"a"


def test_the_plain_bytes_are_seekable():
    stream = decompressing(io.BytesIO(gzip.compress(TEXT)), "gzip", "f", Attempt())
    assert stream.seek(0, io.SEEK_END) == len(TEXT)
    for offset in random.Random(0).sample(range(len(TEXT) + 9), 20):
        stream.seek(offset)
        assert stream.read(9) == TEXT[offset : offset + 9]


def test_a_codec_is_inferred_from_the_suffix_unless_it_is_named():
    inferred = [codec_for(path) for path in ["a.GZ", "a.lz4", "a.gz/b", "gz", "a.txt"]]
    assert inferred == ["gzip", "lz4", None, None, None]
    assert (codec_for("a.gz", None), codec_for("a.gz", "xz")) == (None, "xz")


def test_unknown_codecs_and_unreadable_suffixes_are_refused():
    with pytest.raises(UsageError, match="gzip, bz2"):
        codec_for("a", "bzip")
    with pytest.raises(InputError, match=r"a\.lzo: there is no codec"):
        codec_for("a.lzo")
