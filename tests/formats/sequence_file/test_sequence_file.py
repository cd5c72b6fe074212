import random
from itertools import chain
from pathlib import Path

import dask
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.outputs import write_parts
from support.reading import read_all
from support.recordings import HADOOP, recorded

from mr_dask.core.attempt import Attempt
from mr_dask.core.context import StepState, TaskContext
from mr_dask.core.errors import InputError, OutputError, UsageError
from mr_dask.formats import SequenceFileInputFormat, SequenceFileOutputFormat
from mr_dask.protocol.planning.context import PlanContext
from mr_dask.storage.codecs.compression import compress
from mr_dask.testing import read_splits

CODECS = [None, "deflate", "gzip", "bz2", "zstd", "snappy", "lz4"]
each_recording = pytest.mark.parametrize("case", recorded("sequence"), ids=lambda c: c["file"])
each_layout = pytest.mark.parametrize(
    "options",
    [{}, {"compression": "gzip"}, {"compression": "snappy", "compression_type": "record"}],
    ids=["none", "block", "record"],
)


def write(path, pairs, **options):
    """With so little memory, a marker comes after every few records."""
    with path.open("wb") as stream, Attempt(memory_budget=200).as_current():
        writer = SequenceFileOutputFormat("unused", **options).create_writer(stream, TaskContext())
        writer._write_all(pairs)
        writer.close()
    return path


def read(path, split_size=None):
    return read_all(SequenceFileInputFormat(path, max_split_size=split_size))


def from_recording(value, java_class):
    if java_class.endswith(".Text"):
        return value.encode("latin-1").decode()
    if java_class.endswith(".BytesWritable"):
        return value.encode("latin-1")
    return float(value) if isinstance(value, str) else value


@each_recording
def test_hadoops_files_give_hadoops_records_at_any_split_size(case):
    expected = [
        (from_recording(key, case["key_class"]), from_recording(value, case["value_class"]))
        for key, value in case["records"]
    ]
    for split_size in (None, 7, 20):
        # As text, so that NaN equals itself, while -0.0, 0 and False differ.
        assert repr(read(HADOOP / case["file"], split_size)) == repr(expected)


@each_recording
def test_each_split_gets_the_records_that_hadoop_gives_it(case):
    for splitting in case["splitting"]:
        source = SequenceFileInputFormat(
            HADOOP / case["file"], max_split_size=splitting["split_size"]
        )
        assert list(map(len, read_splits(source))) == [count for *_, count in splitting["splits"]]


VALUES = [
    st.text(max_size=200),
    st.binary(max_size=200),
    st.integers(-(2**63), 2**63 - 1),
    st.floats(),
    st.booleans(),
    st.none(),
]
PAIRS = st.tuples(st.sampled_from(VALUES), st.sampled_from(VALUES)).flatmap(
    lambda kinds: st.lists(st.tuples(*kinds), max_size=30)
)


@settings(max_examples=80)
@given(PAIRS, st.sampled_from(CODECS), st.sampled_from(["block", "record"]), st.integers(3, 300))
def test_splits_are_invisible(tmp_path, pairs, codec, kind, split_size):
    path = write(tmp_path / "f", pairs, compression=codec, compression_type=kind)
    assert repr(read(path, split_size)) == repr(pairs)


@each_layout
def test_every_byte_may_begin_a_split(tmp_path, options):
    pairs = [(n, b"\xff" * n) for n in range(12)]
    path = write(tmp_path / "f", pairs, **options)
    splits = read_splits(SequenceFileInputFormat(path, max_split_size=1))
    assert list(chain(*splits)) == pairs
    assert sum(map(bool, splits)) > 2


def test_a_marker_is_found_across_the_edge_of_the_scan(tmp_path):
    pairs = [(0, bytes(2**17)), (1, b"")]
    path = write(tmp_path / "f", pairs)
    marker = path.read_bytes().rindex(b"\xff" * 4)
    for before_edge in range(21):
        assert read(path, marker + before_edge - 2**16) == pairs


def test_a_value_may_be_a_sequence_file(tmp_path):
    inner = write(tmp_path / "inner", [(n, b"x" * 60) for n in range(5)]).read_bytes()
    assert read(write(tmp_path / "outer", [(0, inner), (1, inner)]), 50) == [(0, inner), (1, inner)]


def test_a_sequence_file_may_be_compressed_as_a_whole(tmp_path):
    pairs = [(n, str(n)) for n in range(100)]
    (tmp_path / "f.gz").write_bytes(compress(write(tmp_path / "f", pairs).read_bytes(), "gzip"))
    assert read(tmp_path / "f.gz", 40) == pairs


def test_other_classes_pass_through_as_bytes(tmp_path):
    pairs = [(b"\1\2", b""), (b"", b"abc")]
    classes = {"key_class": "org.example.Point", "value_class": "org.apache.hadoop.io.MapWritable"}
    assert read(write(tmp_path / "f", pairs, **classes)) == pairs


def test_text_that_is_not_utf8_keeps_its_bytes(tmp_path):
    raw = write(tmp_path / "raw", [(None, b"\x02a\x92")], value_class="org.example.Raw")
    raw.write_bytes(
        raw.read_bytes().replace(b"\x0forg.example.Raw", b"\x19org.apache.hadoop.io.Text")
    )
    assert write(tmp_path / "copy", read(raw)).read_bytes().endswith(b"\x02a\x92")


def test_an_empty_part_takes_the_classes_of_the_others(tmp_path):
    empty, _ = write_parts(SequenceFileOutputFormat(tmp_path / "out"), [], [("a", 1)])
    assert empty.endswith("part-r-00000.seq")
    assert b"io.Text!org.apache.hadoop.io.LongWritable" in Path(empty).read_bytes()
    assert read(tmp_path / "out") == [("a", 1)]


def test_an_output_of_nothing_and_a_file_of_no_bytes_hold_no_records(tmp_path):
    write_parts(SequenceFileOutputFormat(tmp_path / "out", compression="zstd"), [], [])
    (tmp_path / "empty").touch()
    assert read([tmp_path / "out", tmp_path / "empty"]) == []


@pytest.mark.parametrize(
    ("value_class", "values"),
    [
        (None, [1, 0.5]),
        (None, [0.5, 2**53 + 1]),
        (None, [True, 2]),
        (None, [None, 0]),
        (None, ["a", b"a"]),
        (None, [b"a", 3]),
        (None, [(1, 2)]),
        (None, [2**63]),
        ("IntWritable", [2**31]),
        ("VIntWritable", [2**31]),
        ("VLongWritable", [1.0]),
    ],
)
def test_a_value_that_its_writable_would_change_is_refused(tmp_path, value_class, values):
    with pytest.raises(OutputError, match=r"The pair \('k', .*\n.*value_class"):
        write(tmp_path / "f", [("k", value) for value in values], value_class=value_class)


def test_parts_of_different_classes_are_refused(tmp_path):
    with pytest.raises(OutputError, match=r"DoubleWritable.*LongWritable"):
        write_parts(SequenceFileOutputFormat(tmp_path / "out"), [("a", 1)], [("b", 0.5)])


@pytest.mark.parametrize(
    "options", [{"compression": "xz"}, {"compression_type": "line"}, {"key_class": "Txt"}]
)
def test_wrong_options_are_refused(options):
    with pytest.raises(UsageError, match="cannot be"):
        SequenceFileOutputFormat("out", **options)


@each_layout
def test_a_cut_off_file_fails_unless_it_ends_between_records(tmp_path, options):
    pairs = [(n, "text " * n) for n in range(5)]
    path = write(tmp_path / "f", pairs, **options)
    data, prefixes = path.read_bytes(), []
    for length in range(1, len(data)):
        path.write_bytes(data[:length])
        try:
            prefixes.append(read(path))
        except InputError as error:
            assert f"{path}, byte " in str(error) and "cut off" in str(error)  # noqa: PT017, PT018
    assert len(prefixes) <= len(pairs) + data.count(b"\xff" * 4)
    assert all(prefix == pairs[: len(prefix)] for prefix in prefixes)


@each_layout
def test_damage_raises_no_error_but_ours(tmp_path, options):
    path = write(tmp_path / "f", [(n, "text " * n**3) for n in range(5)], **options)
    data, failures, chance = path.read_bytes(), 0, random.Random(0)
    for at in range(min(len(data), 300)):
        path.write_bytes(data[:at] + bytes([data[at] ^ chance.randint(1, 255)]) + data[at + 1 :])
        try:
            read(path)
        except InputError:
            failures += 1
    assert failures > 50


@each_layout
def test_a_damaged_marker_fails_at_any_split_size(tmp_path, options):
    path = write(tmp_path / "f", [(n, "x" * 60) for n in range(4)], **options)
    data = bytearray(path.read_bytes())
    at = data.rindex(b"\xff" * 4)
    data[at + 10] ^= 1
    path.write_bytes(data)
    for split_size in (None, 30, at):
        with pytest.raises(InputError, match=r"f, byte \d+: .*sync marker"):
            read(path, split_size)


@each_layout
def test_a_record_past_the_limit_is_refused(tmp_path, options):
    path = write(tmp_path / "f", [(0, bytes(10_000))], **options)
    with (
        dask.config.set({"mr-dask.max-record-size": "8KiB"}),
        pytest.raises(InputError, match="max-record-size"),
    ):
        read(path)


def test_a_record_that_is_not_of_its_class_is_a_bad_record(tmp_path):
    name = "org.apache.hadoop.io.IntWritable"
    path = write(tmp_path / "f", [(None, b"abc"), (None, bytes(4))], value_class=name.upper())
    path.write_bytes(path.read_bytes().replace(name.upper().encode(), name.encode()))
    with pytest.raises(InputError, match="f, byte 93: a record is not"):
        read(path)
    source = SequenceFileInputFormat(path)
    (split,) = source.get_splits(PlanContext())
    assert list(
        source.create_record_reader(split, TaskContext(_step=StepState(max_bad_records=1)))
    ) == [(None, 0)]


def test_another_format_or_codec_is_named(tmp_path):
    path = write(tmp_path / "f", [], compression="lz4")
    path.write_bytes(path.read_bytes().replace(b"Lz4", b"Lzo"))
    with pytest.raises(InputError, match=r"no codec for .*LzoCodec"):
        read(path)
    path.write_text("plain text")
    with pytest.raises(InputError, match=r"f, byte 0: .* SequenceFile: it begins with b'plai'"):
        read(path)
