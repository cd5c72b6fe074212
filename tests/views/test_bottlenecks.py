import pytest
from support.results import attempt, divided, result_of, waves

from mr_dask.core.why_whole import DIVIDE_IS_OFF, MOSTLY_READING, ONE_REDUCER
from mr_dask.views.bottlenecks import find_bottlenecks, overall_verdict

MAPS = waves("map", 4, 5)
REDUCERS = waves("reduce", 2, 5, start=10)


def titles(result):
    return [finding.title for finding in find_bottlenecks(result)]


def skewed(values, why_whole=None):
    heavy = attempt(
        "reduce",
        1,
        10,
        40,
        input_bytes=50 << 20,
        counters={"REDUCE_INPUT_RECORDS": 1000},
        heaviest_keys=[("'the'", values)],
        _why_whole=why_whole,
    )
    return result_of([*MAPS, REDUCERS[0], heavy])


def test_an_even_run_has_no_bottleneck_and_its_longest_phase_is_named():
    result = result_of(MAPS + REDUCERS)
    assert titles(result) == []
    assert "67%, went to the map phase" in overall_verdict(result).evidence


@pytest.mark.parametrize(
    ("title", "remedy", "attempts"),
    [
        ("A slow map task", "speculative", [*MAPS, attempt("map", 4, 10, 60)]),
        ("A slow reducer", "salt", [*MAPS, attempt("reduce", 0, 10, 30)]),
        ("Too many small splits", "--combine", [attempt("map", n, n, n + 0.01) for n in range(99)]),
        ("Repeated work", "logs", [*MAPS, attempt("map", 0, 0, 9, status="lost")]),
    ],
)
def test_each_bottleneck_is_named_alone_with_its_remedy(title, remedy, attempts):
    (finding,) = find_bottlenecks(result_of(attempts))
    assert finding.title == title
    assert remedy in finding.remedy


@pytest.mark.parametrize(
    ("kind", "earlier", "reason", "remedies"),
    [
        ("map", 0, "f changes seen", ["divide=True", "--max-split-size auto"]),
        ("map", 2, DIVIDE_IS_OFF, ["Leave out divide=False", "a lower max_split_size"]),
        ("map", 0, MOSTLY_READING, ["several files"]),
        ("reduce", 0, ONE_REDUCER, ["divide=True", "--reducers 2"]),
    ],
)
def test_idle_cores_beside_a_whole_task_get_its_reason_and_remedy(kind, earlier, reason, remedies):
    last = attempt(kind, earlier, 5 * earlier, 5 * earlier + 10, _why_whole=reason)
    (finding,) = find_bottlenecks(result_of([*waves(kind, earlier, 10), last]))
    assert "left whole" in finding.title
    assert f"the cluster was 50% idle. It was not divided, since {reason}." in finding.evidence
    assert all(remedy in finding.remedy for remedy in remedies)
    assert finding.seconds == 5


def test_a_whole_task_is_no_bottleneck_while_another_job_keeps_the_cores_busy():
    first, second = (attempt("map", n, 0, 10, _why_whole=DIVIDE_IS_OFF) for n in range(2))
    assert titles(result_of([second], _earlier=[result_of([first])])) == []


def test_one_task_that_was_divided_among_the_cores_gets_no_advice():
    pieces = divided("map", 0, 30, wait=1)
    result = result_of(pieces, tasks=pieces[:1])
    assert titles(result) == []
    assert "100%, went to the map phase" in overall_verdict(result).evidence


def test_skew_from_one_key_names_the_key_and_does_not_advise_more_reducers():
    (finding,) = find_bottlenecks(skewed(900))
    assert finding.title == "Skew"
    assert "'the' alone has 900 values" in finding.evidence
    assert "salt" in finding.remedy


def test_skew_from_many_keys_blames_the_partitioner_only_if_division_cannot_spread_them():
    skew, _ = find_bottlenecks(skewed(10, DIVIDE_IS_OFF))
    assert "partitioner" in skew.remedy
    assert "Skew" not in titles(skewed(10))


@pytest.mark.parametrize(("spilled", "expected"), [(100, []), (300, ["Spills"])])
def test_spills_count_only_beyond_the_one_write_that_a_shuffle_needs(spilled, expected):
    maps = [attempt("map", n, 0, 10, phases={"map": 4, "sort": 6}) for n in range(2)]
    counters = {"REDUCE_INPUT_RECORDS": 100, "SPILLED_RECORDS": spilled}
    assert titles(result_of(maps, counters)) == expected


def test_many_values_for_few_keys_suggest_a_combiner():
    counters = {"REDUCE_INPUT_RECORDS": 10**6, "REDUCE_INPUT_GROUPS": 5, "REDUCE_OUTPUT_RECORDS": 5}
    assert titles(result_of(MAPS + REDUCERS, counters)) == ["A large shuffle"]


def test_the_costliest_finding_comes_first_and_names_its_job_in_a_chain():
    first = result_of([attempt("map", 0, 0, 20)], name="parse")
    last = result_of([attempt("reduce", 0, 20, 80)], name="rank", _earlier=[first])
    assert titles(last) == ["A slow reducer in rank", "A slow map task in parse"]


def test_short_and_failed_runs_get_no_advice():
    assert titles(result_of([attempt("map", 0, 0, 0.3)])) == []
    assert titles(result_of([attempt("map", 0, 0, 30)], error="boom")) == []


def test_tasks_that_hardly_compute_are_said_to_wait():
    tasks = [attempt("map", index, 0, 10, cpu_seconds=1) for index in range(2)]
    assert "only 10% of their time" in overall_verdict(result_of(tasks)).evidence
