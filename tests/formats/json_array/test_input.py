import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.reading import attempt_with, read_all, read_skipping, values_of, written
from support.tables import batch_rows

from mr_dask import InputError
from mr_dask.formats import JsonArrayInputFormat
from mr_dask.testing import check_input_format

ARRAY = r""" [ {"a": [1, "],"]}, "\\", "\\\",é" ,[[], {}],
18446744073709551616, -0.1e1, null, "\ud800", Infinity ]
"""
TEXTS = st.text('\\",[]{}é', max_size=5)
VALUES = st.recursive(TEXTS, lambda it: st.lists(it) | st.dictionaries(TEXTS, it), max_leaves=5)


def array(tmp_path, text, **options):
    return JsonArrayInputFormat(written(tmp_path / "in.json", text.encode()), **options)


def test_every_split_size_gives_the_items_that_json_loads_gives(tmp_path):
    source = array(tmp_path, "\ufeff" + ARRAY)
    assert read_all(source) == list(enumerate(json.loads(ARRAY)))
    check_input_format(source)
    packed = written(tmp_path / "in.json.gz", gzip.compress(ARRAY.encode()))
    assert read_all(JsonArrayInputFormat(packed, block_size=9)) == read_all(source)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(VALUES, max_size=4), st.integers(1, 9))
def test_quotes_and_escapes_may_straddle_reads(tmp_path_factory, items, buffer_size):
    with attempt_with(read_buffer_size=buffer_size):
        assert values_of(array(tmp_path_factory.getbasetemp(), json.dumps(items))) == items


def test_a_batch_has_a_column_for_each_field(tmp_path):
    rows = [{"n": n, "s": str(n)} for n in range(600)]
    assert batch_rows(array(tmp_path, json.dumps(rows, indent=1), block_size=9000)) == rows


def test_a_malformed_item_is_a_bad_record_and_keeps_its_index(tmp_path):
    pairs, bad = read_skipping(array(tmp_path, "[1, oops,,4,]", block_size=3))
    assert pairs == [(0, 1), (3, 4)]
    assert [record.offset for record in bad] == [4, 9, 12]


@pytest.mark.parametrize("block_size", [20, 1000])
def test_a_file_that_is_cut_off_anywhere_fails(tmp_path, block_size):
    for length in range(2, ARRAY.rindex("]") + 1):
        with pytest.raises(InputError, match="cut off"):
            read_skipping(array(tmp_path, ARRAY[:length], block_size=block_size))


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('{"rows": []}', "jq -c"),
        ("[1]\n[2]\n", "byte 3: there is more after the array"),
        ("[1}", "byte 2: .* closes nothing"),
        ("[1]\n".encode("utf-16-le").decode(), "UTF-16"),
        ('[1,"' + "x" * 5000, "byte 3: the item that starts here is longer"),
    ],
    ids=["object", "lines", "brace", "wide", "endless"],
)
def test_anything_but_one_array_is_explained(tmp_path, text, problem):
    with attempt_with(max_record_size=1000), pytest.raises(InputError, match=problem):
        read_skipping(array(tmp_path, text))
