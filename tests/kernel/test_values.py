import pickle
from collections import OrderedDict
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mr_dask.kernel.values import decode_values, encode_values


def round_trip(value):
    [decoded] = decode_values(encode_values([value], pickle, 10**9), pickle)
    return decoded


pytestmark = pytest.mark.compatibility

scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(2**65), 2**65),
    st.floats(),
    st.text(st.characters(), max_size=200),
    st.binary(max_size=200),
    st.dates(),
    st.datetimes(),
    st.sampled_from([Decimal("1.10"), 1j, frozenset([1]), OrderedDict(a=1)]),
)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


@settings(max_examples=300)
@given(values)
def test_a_value_comes_back_with_its_types(value):
    assert repr(round_trip(value)) == repr(value)


def test_a_value_may_contain_itself():
    value = [1]
    value.append(value)
    decoded = round_trip(value)
    assert decoded[1] is decoded


def test_objects_within_a_value_still_refer_to_each_other():
    parent = OrderedDict()
    parent, child = round_trip([parent, OrderedDict(up=parent)])
    assert child["up"] is parent
