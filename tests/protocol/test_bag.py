from support.reading import written

from mr_dask.formats import IterableInputFormat, TextInputFormat


def test_a_bag_has_a_partition_for_each_split(tmp_path):
    bag = TextInputFormat(written(tmp_path / "in", b"a##b###c"), "##", block_size=2).to_bag()
    assert bag.npartitions == 4
    assert bag.compute(scheduler="synchronous") == [(0, "a"), (3, "b"), (6, "#c")]
    assert bag.pluck(1).map(len).sum().compute(scheduler="threads") == 4


def test_pairs_that_look_like_dask_tasks_stay_data():
    assert IterableInputFormat([(len, "ab")]).to_bag().compute(scheduler="sync") == [(len, "ab")]


def test_no_input_is_an_empty_bag(tmp_path):
    assert TextInputFormat(tmp_path).to_bag().compute(scheduler="synchronous") == []
