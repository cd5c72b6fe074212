import enum
import math
from collections import namedtuple
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal, localcontext
from http import HTTPMethod, HTTPStatus
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.recordings import as_bytes, recorded, valid_texts

from mr_dask import Descending, HashPartitioner, UsageError
from mr_dask.kernel.keys import decode_key, encode_key
from mr_dask.kernel.routing import Router

pytestmark = pytest.mark.compatibility

Pair = namedtuple("Pair", "first second")
Colour = enum.Enum("Colour", {"RED": 3, "GREEN": "g", "BLUE": 1})
Access = enum.Flag("Access", "READ WRITE")


class Size(enum.Enum):
    LARGE, SMALL = 2, 1

    def __lt__(self, other):
        return self.value < other.value


def near(number):
    """A float's exact Decimal, and those closer to it than any other float is."""
    with localcontext(prec=2000):
        return [number, *(Decimal(number) + by * Decimal("1e-400") for by in (-2, -1, 0, 1))]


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
    st.decimals(allow_nan=False),
    st.sampled_from([HTTPStatus.OK, 200, Decimal("2.0E+2"), Decimal("-0.0"), Decimal("0.1")]),
)
close_numbers = [
    st.sampled_from(near(sign * number))
    for number in (0.0, 5e-324, 0.1, 1.0, 2.5, 2.0**64)
    for sign in (1, -1)
]
texts = st.text(st.characters() | st.sampled_from("\0\1\2a\ud800\udfff\uffff"), max_size=12)
blobs = st.binary(max_size=12) | st.lists(st.integers(0, 2), max_size=4).map(bytes)
zones = st.integers(-1439, 1439).map(lambda minutes: timezone(timedelta(minutes=minutes)))


def with_nanoseconds(plain, kind):
    nanoseconds = st.integers(-2000, 2000).map(lambda n: kind(plain) + pd.Timedelta(n, "ns"))
    steps = st.integers(-2, 2).map(lambda n: plain + timedelta(microseconds=n))
    return nanoseconds | steps | steps.map(kind)


COMPARABLE = [numbers, texts, blobs, st.dates(), st.datetimes(), st.datetimes(timezones=zones)]
COMPARABLE += [st.times(), st.times(timezones=zones), st.timedeltas(), st.uuids(), *close_numbers]
COMPARABLE += [
    with_nanoseconds(datetime(1970, 1, 1), pd.Timestamp),
    with_nanoseconds(datetime(2026, 1, 1, tzinfo=ZoneInfo("Asia/Tokyo")), pd.Timestamp),
    with_nanoseconds(timedelta(0), pd.Timedelta),
    st.sampled_from([*HTTPMethod, "GET", "H"]),
    st.sampled_from(Size),
]


def composed(inner):
    return st.one_of(
        inner.map(lambda field: field.map(Descending)),
        inner.map(lambda field: st.lists(field, max_size=3).map(tuple)),
        st.lists(inner, max_size=3).map(lambda fields: st.tuples(*fields)),
        st.tuples(inner, inner).map(lambda fields: st.builds(Pair, *fields) | st.tuples(*fields)),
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


@settings(max_examples=200)
@given(families.flatmap(lambda keys: keys))
def test_a_group_is_routed_as_its_fields_alone_would_be(field):
    grouping = Router(1_000_003, 2)
    assert grouping.partition_of((field, 1, "rest")) == HashPartitioner()((field, 1), 1_000_003)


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
    ranked += [moment.replace(tzinfo=UTC), time(), time(tzinfo=UTC), timedelta.min, UUID(int=0)]
    ranked += [Access(0), Access.READ, Access.READ | Access.WRITE, *Colour, (), Descending(0)]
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
        (np.datetime64(1, "ns"), pd.Timestamp(1)),
        (np.timedelta64(90, "m"), timedelta(hours=1.5)),
        (np.timedelta64(1, "ns"), pd.Timedelta(1)),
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
        (pd.NaT, "Use None"),
        (np.datetime64(1, "ps"), "cannot be of type datetime64"),
        (np.timedelta64(1, "M"), "cannot be of type timedelta64"),
        (Decimal("1e999999999"), "exponent is beyond 10,000"),
        (type("Odd", (Pair,), {"__lt__": max})(1, 2), "compares in its own way"),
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
