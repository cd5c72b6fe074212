import math
from datetime import UTC, date, datetime, timedelta, timezone
from http import HTTPStatus
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.recordings import as_bytes, recorded, valid_texts

from mr_dask import Descending, UsageError
from mr_dask.kernel.keys import decode_key, encode_key

pytestmark = pytest.mark.compatibility

EDGES = [
    sign * (2**power + by) for power in (8, 53, 63, 64) for by in (-1, 0, 1) for sign in (1, -1)
]
numbers = st.one_of(
    st.integers(),
    st.integers(-(2**1100), 2**1100),
    st.floats(allow_nan=False),
    st.booleans(),
    st.sampled_from(EDGES + [float(edge) for edge in EDGES]),
    st.integers(-3, 3).map(lambda halves: halves / 2),
)
texts = st.text(st.characters() | st.sampled_from("\0\1\2a\ud800\udfff\uffff"), max_size=12)
blobs = st.binary(max_size=12) | st.lists(st.integers(0, 2), max_size=4).map(bytes)
zones = st.integers(-1439, 1439).map(lambda minutes: timezone(timedelta(minutes=minutes)))
COMPARABLE = [numbers, texts, blobs, st.dates(), st.datetimes(), st.datetimes(timezones=zones)]


def composed(inner):
    return st.one_of(
        inner.map(lambda field: field.map(Descending)),
        inner.map(lambda field: st.lists(field, max_size=3).map(tuple)),
        st.lists(inner, max_size=3).map(lambda fields: st.tuples(*fields)),
    )


# Each is a strategy for keys that Python can compare with each other.
families = st.recursive(st.sampled_from(COMPARABLE), composed, max_leaves=5)


def order(key):
    return encode_key(key)[0]


@settings(max_examples=600)
@given(families.flatmap(lambda keys: st.tuples(keys, keys)))
def test_bytes_compare_as_python_compares_the_keys(keys):
    a, b = keys
    assert (order(a) == order(b), order(a) < order(b)) == (a == b, a < b)


@settings(max_examples=300)
@given(families.flatmap(lambda keys: keys))
def test_a_key_comes_back_with_its_type_and_zone(key):
    assert repr(decode_key(*encode_key(key))) == repr(key)


def test_equal_numbers_are_one_key_and_unequal_ones_two():
    assert order(1) == order(1.0) == order(True)
    assert order(2**53 + 1) != order(float(2**53))


def test_a_named_zone_survives():
    moment = datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris"))
    assert repr(decode_key(*encode_key(moment))) == repr(moment)


def test_types_that_python_cannot_compare_have_a_rank():
    moment = datetime(2026, 1, 1)
    ranked = [None, -math.inf, 0, math.inf, math.nan, "", b"", date.max, moment]
    ranked += [moment.replace(tzinfo=UTC), (), Descending(0)]
    encoded = [order(key) for key in ranked]
    assert encoded == sorted(set(encoded))


@pytest.mark.parametrize(
    ("scalar", "value"),
    [
        (np.int8(-3), -3),
        (np.uint64(2**64 - 1), 2**64 - 1),
        (np.float32(0.5), 0.5),
        (np.bool_(True), True),
        (np.str_("é"), "é"),
        (np.datetime64("2026-03-01"), date(2026, 3, 1)),
        (np.datetime64("2026-03-01T10:00:00", "ns"), datetime(2026, 3, 1, 10)),
    ],
)
def test_numpy_scalars_become_python_values(scalar, value):
    assert encode_key((scalar,)) == encode_key((value,))


@pytest.mark.parametrize("key", [[1], {1}, {1: 2}, 1j, object(), (1, [2]), bytearray(b"a")])
def test_other_types_are_refused_with_a_remedy(key):
    with pytest.raises(UsageError, match=r"cannot be of type .*\nUse"):
        encode_key(key)


@pytest.mark.parametrize(
    ("key", "remedy"),
    [
        (HTTPStatus.OK, "key.name"),
        (type("Name", (str,), {})("a"), r"str\(key\)"),
        (np.arange(2), r"tuple\(key\)"),
    ],
)
def test_the_remedy_fits_the_type(key, remedy):
    with pytest.raises(UsageError, match=remedy):
        encode_key(key)


def test_nesting_has_a_limit():
    key = ()
    for _ in range(99):
        key = (key,)
    assert decode_key(*encode_key(key)) == key
    with pytest.raises(UsageError, match="nested more than 100"):
        encode_key((key,))


@pytest.mark.parametrize("case", [c for c in recorded("partition") if c["kind"] == "sort"])
def test_keys_sort_as_in_hadoop(case):
    keys, expected = ([as_bytes(key) for key in case[name]] for name in ("keys", "sorted"))
    assert sorted(keys, key=order) == expected
    if case["type"] == "Text":
        assert sorted(valid_texts(keys), key=order) == valid_texts(expected) != []
