import pickle
from collections import OrderedDict
from decimal import Decimal

from hypothesis import given, settings
from hypothesis import strategies as st

from mr_dask.kernel.values import decode_value, encode_value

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
    assert repr(decode_value(encode_value(value, pickle), pickle)) == repr(value)


def test_a_value_may_contain_itself():
    value = [1]
    value.append(value)
    decoded = decode_value(encode_value(value, pickle), pickle)
    assert decoded[1] is decoded


def test_objects_within_a_value_still_refer_to_each_other():
    parent = OrderedDict()
    parent, child = decode_value(encode_value([parent, OrderedDict(up=parent)], pickle), pickle)
    assert child["up"] is parent
