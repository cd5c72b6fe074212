import pytest
from support.results import attempt, divided, result_of, waves

from mr_dask.views.timeline import lay_out


def test_attempts_that_overlap_on_one_worker_get_their_own_lanes():
    attempts = [attempt("map", 0, 0, 4), attempt("map", 2, 1, 2), attempt("map", 4, 2, 5)]
    lanes = lay_out(result_of(attempts)).workers["worker-0"]
    assert [[(bar.start, bar.end) for bar in lane] for lane in lanes] == [
        [(0, 4)],
        [(1, 2), (2, 5)],
    ]


def test_pieces_are_marked_and_one_that_waits_for_the_others_leaves_its_lane_free():
    attempts = [*divided("reduce", 0, 10, wait=5), attempt("reduce", 2, 5, 8)]
    workers = lay_out(result_of(attempts)).workers
    (lane,), ((piece,),) = workers.values()
    assert [(bar.start, bar.end) for bar in lane] == [(0, 4), (5, 8), (9, 10)]
    assert (piece.style, piece.first.name) == ("reduce piece", "reduce 0, piece 2 of 2")


def test_thin_bars_merge_without_losing_an_attempt_or_hiding_a_failure():
    attempts = waves("map", 10_000, 0.01)
    attempts[5000] = attempt("map", 5000, attempts[5000].start, attempts[5000].end, status="failed")
    workers = lay_out(result_of(attempts)).workers
    bars = [bar for lanes in workers.values() for lane in lanes for bar in lane]
    assert len(bars) < 1500
    assert sum(bar.attempts for bar in bars) == 10_000
    assert [bar.first.name for bar in bars if bar.style == "failed"] == ["map 5000"]


@pytest.mark.parametrize("seconds", [0, 0.004, 1, 10, 59, 301, 4000, 100_000])
def test_the_axis_has_a_handful_of_ticks_at_any_scale(seconds):
    assert 3 <= len(lay_out(result_of([], seconds=seconds)).ticks) <= 11
