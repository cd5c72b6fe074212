from dataclasses import replace

from support.sweeps import grid, simulated

from mr_dask.core.sizes import MIB
from mr_dask.tuning.advice import find_warnings, recommend
from mr_dask.tuning.points import Place


def warnings_of(points, odd=()):
    places = [Place(point.block_size, point.workers) for point in points]
    return list(find_warnings(points, {place: int(place in odd) for place in places}))


def test_small_blocks_lose_to_overhead_and_large_ones_to_idle_cores():
    advice = recommend(grid())
    assert (advice.block_size, advice.workers) == (10 * MIB, 2)
    assert "1 MiB took 1.35 times as long: each of its 300 splits has a task's" in advice.reason
    assert "3 splits left the cores idle for 13% of the map stage" in advice.reason


def test_a_size_within_the_noise_is_not_said_to_lose():
    reason = recommend(grid(blocks_mib=(10, 128), jitter=(0.9, 1, 1.1))).reason
    assert "128 MiB did as well" in reason
    assert "as long" not in reason


def test_workers_without_a_core_are_warned_of_and_do_not_decide():
    points = grid(workers=(1, 2, 4), cores=2)
    assert recommend(points).workers == 2
    (warning,) = warnings_of(points)
    assert "4 workers run 4 tasks at once on 2 cores" in warning


def test_a_clean_sweep_has_no_warning():
    assert warnings_of(grid()) == []


def test_the_point_with_another_result_is_named():
    (warning,) = warnings_of(grid(), odd=[Place(128 * MIB, 2)])
    assert "128 MiB on 2 workers gave other pairs than 1 MiB on 1 worker" in warning


def test_sizes_that_change_nothing_are_warned_of():
    (warning,) = warnings_of(grid(blocks_mib=(512, 1024)))
    assert "the same 1 split" in warning


def test_unsteady_times_are_warned_of_before_all_else():
    first, second = warnings_of(grid(jitter=(1, 1, 2)), odd=[Place(MIB, 2)])
    assert "Times vary" in first
    assert "Results differ" in second


def test_division_that_matches_the_best_size_makes_tuning_needless():
    divided = replace(simulated(10, 2), block_size=512 * MIB, divided=True)
    advice = recommend(grid(blocks_mib=(10, 512)), [divided])
    assert advice.block_size == 10 * MIB
    assert "512 MiB took 3.8 s. A smaller block size would gain little" in advice.with_division


def test_division_that_does_not_help_is_explained():
    point = replace(simulated(512, 2), divided=True)
    point.typical.attempts[0] = replace(point.typical.attempts[0], _why_whole="f changes seen")
    verdict = recommend(grid(blocks_mib=(10, 512)), [point]).with_division
    assert "1.74 times the best" in verdict
    assert "since f changes seen. If no result depends" in verdict


def test_an_input_too_small_to_predict_from_is_warned_of():
    (warning,) = warnings_of(grid(blocks_mib=(1, 2), total_mib=4))
    assert "too small" in warning
