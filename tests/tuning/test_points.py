import pytest
from support.sweeps import simulated

from mr_dask.protocol.planning.splitting import busiest_load
from mr_dask.tuning.points import choose_crew

HOSTS = {"a:1": ("a", 2, 2), "a:2": ("a", 2, 2), "b:1": ("b", 2, 8), "b:2": ("b", 2, 8)}


def test_a_crew_takes_one_worker_of_each_machine_before_a_second():
    crew = choose_crew(HOSTS, 2)
    assert crew.addresses == ["a:1", "b:1"]
    assert not crew.is_crowded


def test_one_machines_spare_cores_do_not_make_up_for_anothers_lack():
    crew = choose_crew(HOSTS, 4)
    assert (crew.slots, crew.cores, crew.is_crowded) == (8, 6, True)


def test_the_busiest_slot_is_found_by_placing_the_largest_splits_first():
    assert busiest_load([44, 128, 128], 2) == 172
    assert busiest_load([44, 128, 128], 5) == 128


def test_a_point_gives_the_median_and_the_spread_of_its_times():
    point = simulated(300, 1, jitter=(1, 4, 2))
    assert point.seconds == pytest.approx(2 * point.typical.seconds)
    assert point.spread == pytest.approx(3 * point.typical.seconds)


def test_one_split_leaves_three_of_four_slots_idle():
    point = simulated(300, 4)
    assert point.idle_share == 0.75
    assert point.core_utilisation == pytest.approx(7.21 / (4 * 6.41))


def test_remote_bytes_are_unknown_until_a_location_is_known():
    point = simulated(300, 1)
    assert point.remote_bytes is None
    point.typical.counters["LOCAL_BYTES"] = 7
    assert point.remote_bytes == 0
