import pytest
from support.reading import plan_of, read_all

from mr_dask import UsageError
from mr_dask.formats import IterableInputFormat
from mr_dask.protocol.reading import read_split
from mr_dask.testing import read_splits


def test_pairs_are_dealt_out_in_order_and_can_be_read_again():
    pairs = IterableInputFormat(enumerate("abcde"), num_splits=2)
    assert read_splits(pairs) == [[(0, "a"), (1, "b")], [(2, "c"), (3, "d"), (4, "e")]]
    assert read_all(pairs) == list(enumerate("abcde"))


def test_a_mapping_gives_its_items():
    assert read_all(IterableInputFormat({"ab": 1}, num_splits=3)) == [("ab", 1)]


def test_a_retry_does_not_see_what_a_mapper_did_to_a_value():
    pairs = IterableInputFormat([("k", [1])])
    (split,) = plan_of(pairs).splits
    read_split(pairs, split)[0][1].append(2)
    assert read_split(pairs, split) == [("k", [1])]


@pytest.mark.parametrize("item", ["ab", 1, (1, 2, 3)])
def test_something_other_than_a_pair_is_refused(item):
    with pytest.raises(UsageError, match="not a pair"):
        IterableInputFormat([item])
