import random
from array import array

import pytest

from mr_dask.tasks.shuffle import handover
from mr_dask.tasks.shuffle.map_output import MapOutput, index_and_footer, unpack_runs
from mr_dask.tasks.shuffle.store import DiskStore
from mr_dask.tasks.spec import KeyRange


@pytest.fixture
def stores(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
    return DiskStore(tmp_path / "a"), DiskStore(tmp_path / "b")


def add(store, shuffle_id, serial, data):
    with store.lease_file(shuffle_id) as path, path.open("ab") as file:
        start = file.tell()
        length = file.write(data + index_and_footer(array("Q", [0, 0, 0, len(data), len(data)])))
    store.register(shuffle_id, serial, MapOutput(str(path), start, length))


def served(store, shuffle_id, expected):
    runs = unpack_runs(store.describe(shuffle_id, KeyRange(0), expected)[1])
    return [(serial, store.read(shuffle_id, [(file, at, n)])) for file, serial, at, n, _ in runs]


def hand_over(source, recipient, serials):
    return handover.hand_over(source, serials, lambda name, given: getattr(recipient, name)(*given))


@pytest.mark.parametrize("page", [1, 64, 10_000])
def test_maps_and_pieces_arrive_whole_and_once_however_often_sent(stores, page, monkeypatch):
    monkeypatch.setattr(handover, "_PAGE_BYTES", page)
    source, recipient = stores
    data = {serial: random.Random(serial).randbytes(serial * 50) for serial in (1, 2, 3, 4)}
    for serial in (1, 2, 3):
        add(source, "shuffle-0-0", serial, data[serial])
    add(source, "shuffle-1-0.2", 4, data[4])
    for _ in range(2):
        assert hand_over(source, recipient, {1, 3, 4, 99}) == [1, 3, 4]
    assert served(recipient, "shuffle-0-0", 1) == [(1, data[1]), (3, data[3])]
    assert served(recipient, "shuffle-1-0.2", 4) == [(4, data[4])]


def test_an_output_that_was_cut_short_is_left_out_and_the_others_arrive(stores, tmp_path):
    for serial in (1, 2):
        add(stores[0], "shuffle-0-0", serial, b"pairs")
    [file] = (tmp_path / "a").iterdir()
    file.write_bytes(file.read_bytes()[:-9])
    assert hand_over(*stores, {1, 2}) == [1]
    assert served(stores[1], "shuffle-0-0", 1) == [(1, b"pairs")]


def test_dropping_a_shuffle_deletes_what_was_handed_over(stores, tmp_path):
    add(stores[0], "shuffle-1-0.2", 1, b"piece")
    hand_over(*stores, {1})
    assert stores[1].size == stores[0].size > 0
    stores[1].drop("shuffle-1-0")
    assert (stores[1].size, list((tmp_path / "b").iterdir())) == (0, [])
