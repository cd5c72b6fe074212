import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mr_dask.kernel.pipes import join_pairs, split_columns, split_pairs

outputs = st.lists(st.sampled_from([b"a", b"\t", b":", b"\n", b"\r", b"\0", b"\xff"])).map(b"".join)


def items(offsets, data):
    edges = np.frombuffer(offsets, np.int64)
    return [data[edges[at] : edges[at + 1]] for at in range(len(edges) - 1)]


@given(outputs, st.sampled_from([b"\t", b"::", b":a:"]), st.integers(1, 3))
def test_the_key_ends_at_the_nth_separator_or_is_the_whole_line(output, separator, key_fields):
    rows = [line.split(separator, key_fields) for line in output.splitlines()]
    expected = [(separator.join(row[:key_fields]), b"".join(row[key_fields:])) for row in rows]

    assert list(split_pairs(output, separator, key_fields)) == expected
    keys, values = split_columns(output, separator, key_fields)
    assert list(zip(items(*keys), items(*values), strict=True)) == expected


@pytest.mark.parametrize("separator", [b"", b"a\n", b"\r"])
def test_a_separator_that_cannot_be_inside_a_line_is_refused(separator):
    with pytest.raises(ValueError, match="separator"):
        split_columns(b"a\n", separator, 1)


def test_pairs_are_joined_into_blocks_of_whole_lines():
    pairs = [(b"a", b""), (7, "é"), (b"", b"\xff")]
    assert list(join_pairs(pairs, b"::", 5)) == [b"a::\n7::\xc3\xa9\n", b"::\xff\n"]
