import enum
import io
import os

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.outputs import on, write_parts

from mr_dask.core.context import TaskContext
from mr_dask.core.errors import UsageError
from mr_dask.formats.text_output import TextOutputFormat
from mr_dask.storage.codecs.compression import CODEC_NAMES, suffix_of


def written(pairs, **options):
    stream = io.BytesIO()
    writer = TextOutputFormat("out", **options).create_writer(stream, TaskContext())
    writer._write_all(pairs)
    writer.close()
    return stream.getvalue()


fields = st.one_of(
    st.none(),
    st.text(),
    st.binary(),
    st.booleans(),
    st.integers(),
    st.sampled_from([0, 2**63 - 1, 2**63, -(2**63), -(2**63) - 1]),
    st.floats(),
    st.tuples(st.integers(), st.text()),
)


@given(st.lists(st.tuples(fields, fields)), st.text(max_size=2))
def test_a_line_is_its_fields_as_bytes_or_by_str_with_none_left_out(pairs, separator):
    def line(pair):
        texts = [f if isinstance(f, bytes) else str(f).encode() for f in pair if f is not None]
        return separator.encode().join(texts) + b"\n"

    text = written(pairs, separator=separator, allow_line_breaks=True)
    assert text == b"".join(map(line, pairs))


def test_subclasses_and_buffers_are_written_as_they_print():
    colour = enum.Enum("Colour", {"RED": "r"}, type=str).RED
    pairs = [(colour, numpy.int64(3)), (bytearray(b"a"), memoryview(b"b"))]
    assert written(pairs) == b"Colour.RED\t3\na\tb\n"


def test_lines_past_the_writers_buffer_all_arrive():
    pairs = [(n, "x" * (n % 300)) for n in range(5000)] + [("long", "y" * 1_000_000)]
    assert written(pairs).decode() == "".join(f"{key}\t{value}\n" for key, value in pairs)


@pytest.mark.parametrize("pair", [("a\nb", 1), (1, "a\r"), (None, b"\n"), (1, ValueError("a\nb"))])
def test_a_line_break_inside_a_field_is_refused(pair):
    with pytest.raises(UsageError, match="allow_line_breaks"):
        written([pair])


def test_a_line_break_is_found_at_any_place_in_a_field_of_any_length():
    for length in range(1, 50):
        for at in range(length):
            with pytest.raises(UsageError, match="line break"):
                written([("x" * at + "\r\n"[at % 2] + "x" * (length - at - 1), None)])


def test_escaped_bytes_are_restored_and_other_surrogates_refused():
    assert written([(b"caf\xe9".decode(errors="surrogateescape"), None)]) == b"caf\xe9\n"
    with pytest.raises(UsageError, match="lone surrogate"):
        written([("\ud800", 1)])


@pytest.mark.parametrize("options", [{"separator": "\n"}, {"separator": 1}, {"compression": "rar"}])
def test_an_impossible_option_is_refused_at_once(options):
    with pytest.raises(UsageError, match="cannot be"):
        TextOutputFormat("out", **options)


@on("local")
@pytest.mark.parametrize("codec", [None, *CODEC_NAMES])
def test_each_codec_reads_back_with_its_empty_parts(place, codec):
    files = write_parts(place.output(compression=codec), [("é", 1)], [], [("b", None)] * 50_000)

    names = [f"part-r-0000{n}{suffix_of(codec)}" for n in range(3)]
    assert list(map(os.path.basename, files)) == names
    assert place.lines() == ["é\t1"] + ["b"] * 50_000
