import pickle
from decimal import Decimal
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.recordings import recorded

from mr_dask.core.errors import UsageError
from mr_dask.kernel.key_fields import KeyFields
from mr_dask.streaming.key_fields import FieldPartitioner, parse_parts


def fields(options, separator="\t"):
    parts = parse_parts(options, "options")
    return pickle.loads(pickle.dumps(KeyFields(parts, separator.encode()))) if parts else None


def test_keys_go_to_the_partitions_that_hadoop_chose():
    for case in recorded("key_fields"):
        partitioner = FieldPartitioner(fields(case["options"], case["separator"]))
        found = [partitioner(key.encode(), case["reducers"]) for key in case["keys"]]
        assert found == case["partitions"], case["options"]


def test_keys_compare_as_in_hadoop_but_for_equal_numbers_with_trailing_text():
    compared, differences = 0, []
    for case in recorded("key_fields"):
        order_of = fields(case["options"] or "-k1", case["separator"]).order_of
        orders = [order_of(key.encode()) for key in case["keys"]]
        for a, b in combinations(range(len(orders)), 2):
            hadoops, reverse = case["comparisons"][a][b], case["comparisons"][b][a]
            if hadoops + reverse in ("<>", "==", "><"):
                compared += 1
                ours = "<" if orders[a] < orders[b] else ">" if orders[a] > orders[b] else "="
                if ours != hadoops:
                    differences.append((ours, "n" in case["options"]))
    assert compared == 4030
    assert differences == [("=", True)] * 14


@given(st.lists(st.from_regex(r"-?[0-9]{1,25}(\.[0-9]{0,25})?", fullmatch=True)), st.booleans())
def test_numbers_of_any_length_sort_exactly(numbers, reverse):
    order_of = fields("-nr" if reverse else "-n").order_of
    found = sorted(numbers, key=lambda number: order_of(number.encode()))
    assert found == sorted(numbers, key=Decimal, reverse=reverse)


@given(st.lists(st.tuples(st.text("a\0\1\2", min_size=1), st.text("a\0\1\2", min_size=1))))
def test_one_field_never_runs_into_the_next(rows):
    order_of = fields("-k1,1r -k2,2", "<>").order_of
    found = sorted(rows, key=lambda row: order_of("<>".join(row).encode()))
    assert found == sorted(sorted(rows), key=lambda row: row[0], reverse=True)


@pytest.mark.parametrize("options", ["-k0", "-k1.0", "-k", "-k1,2g", "-u", "k1", "-k" + "9" * 30])
def test_an_option_that_hadoop_would_ignore_or_crash_on_is_refused(options):
    with pytest.raises(UsageError, match="options cannot hold"):
        parse_parts(options, "options")
