from dataclasses import replace

import pytest
from support.sweeps import REDUCERS, grid, simulated

from mr_dask.core.sizes import MIB
from mr_dask.tuning.model import check, fittable, predict

TENFOLD = 3000 * MIB


def predictions(points, launch=0.001, reducers=REDUCERS, max_splits=1_000_000):
    found = predict(points, launch, lambda size: reducers, max_splits)
    return {(one.input_bytes, one.workers): one for one in found}


def test_a_larger_job_is_predicted_as_the_same_machines_would_run_it():
    prediction = predictions(grid())[TENFOLD, 8]
    truth = simulated(prediction.block_size // MIB, 8, total_mib=3000)
    assert prediction.seconds == pytest.approx(truth.seconds, rel=0.02)


def test_the_largest_cluster_is_predicted_from_the_smaller_ones():
    checks = list(check(grid(workers=(1, 2, 4)), 0.001))
    assert [one.workers for one in checks] == [4, 4, 4]
    assert max(abs(one.error) for one in checks) < 0.02


def test_a_checked_point_has_no_part_in_its_own_prediction():
    points = grid()
    slow = replace(simulated(10, 1), crew=points[4].crew)  # The second worker is of no use.
    before, after = (list(check(one, 0.001))[1] for one in (points, [*points[:4], slow, points[5]]))
    assert after.predicted_seconds == before.predicted_seconds
    assert after.error == pytest.approx(-0.5, abs=0.02)


def test_with_one_worker_count_each_size_is_predicted_from_the_others():
    checks = list(check(grid(blocks_mib=(5, 10, 20), workers=(2,)), 0.001))
    assert [one.block_size // MIB for one in checks] == [5, 10, 20]
    assert all(0 < abs(one.error) < 0.1 for one in checks)


def test_a_lone_point_cannot_be_checked():
    assert list(check([simulated(10, 1)], 0.001)) == []


def test_nothing_is_predicted_far_beyond_what_was_measured():
    found = predictions(grid(), launch=1).values()
    assert max(one.input_bytes for one in found) == TENFOLD
    assert max(one.workers for one in found) == 8
    assert max(one.block_size for one in found) == 128 * MIB


def test_a_slow_driver_calls_for_larger_blocks():
    quick, slow = (predictions(grid(), launch)[600 * MIB, 8] for launch in (0.00001, 0.2))
    assert slow.block_size > quick.block_size
    assert slow.seconds >= 0.2 * 600 * MIB / slow.block_size


def test_a_size_between_those_tried_can_be_the_best():
    best = predictions(grid(blocks_mib=(1, 128)), launch=0.005)[600 * MIB, 8]
    assert MIB < best.block_size < 128 * MIB


def test_too_few_reducers_hold_back_a_larger_cluster():
    few, many = (predictions(grid(), reducers=count)[TENFOLD, 8] for count in (1, 8))
    assert few.seconds - many.seconds == pytest.approx(12 * 7 / 8, rel=0.02)


def test_no_prediction_uses_more_splits_than_a_job_may_have():
    assert predictions(grid(), 0, max_splits=30)[TENFOLD, 8].block_size == 128 * MIB


def test_a_size_that_shares_anothers_runs_cannot_vouch_for_it():
    point = simulated(512, 1)
    assert fittable([point, replace(point, block_size=1024 * MIB, same_as=512 * MIB)]) == [point]


def test_crowded_points_are_not_fitted():
    assert {point.workers for point in fittable(grid(workers=(1, 2, 4), cores=2))} == {1, 2}
