"""Aggregators beside the rest of a job, and what they say when they are misused."""

import pickle
from collections import namedtuple
from dataclasses import dataclass

import dask
import pyarrow.parquet
import pytest
from support.dividing import divide_at_random

from mr_dask import (
    Aggregate,
    Aggregator,
    Count,
    CountDistinct,
    Descending,
    Job,
    JobFailedError,
    Max,
    Mean,
    Min,
    Quantiles,
    Sum,
    TopK,
    TotalOrderPartitioner,
    UsageError,
    batch_mapper,
)
from mr_dask.formats import IterableInputFormat, Join, ParquetOutputFormat, TextInputFormat

ROWS = [(number % 7, {"ms": number / 10, "user": number % 11}) for number in range(400)]
SUMMARY = Aggregate(n=Count(), ms=Mean("ms"), top=TopK(2, "user"), p=Quantiles([0.5], "ms"))
Visit = namedtuple("Visit", "count ms")


@dataclass
class Timing:
    ms: float


class Joined(Aggregator):
    def start(self):
        return []

    def add(self, state, value):
        return [*state, value]

    def merge(self, state, later_state):
        return state + later_state


def source(pairs, per_split=100):
    return IterableInputFormat(pairs, max(1, len(pairs) // per_split))


def records(*arguments, **options):
    return Job(*arguments, **options).run("synchronous").records


def test_each_map_sends_one_state_for_each_key():
    counters = Job(source(ROWS), reducer=SUMMARY).run("synchronous").counters
    assert (counters["COMBINE_INPUT_RECORDS"], counters["COMBINE_OUTPUT_RECORDS"]) == (400, 28)
    assert (counters["REDUCE_INPUT_RECORDS"], counters["REDUCE_OUTPUT_RECORDS"]) == (28, 7)


@pytest.mark.parametrize("aggregator", [Count(), CountDistinct(), Joined()])
def test_a_map_sends_on_its_states_when_they_fill_its_memory(aggregator):
    keys = 500 if isinstance(aggregator, Count) else 1
    job = Job(source([(n % keys, n) for n in range(1000)], 1000), reducer=aggregator)
    with dask.config.set({"mr-dask.task-memory": "16KiB"}):
        result = job.run("synchronous")
    assert result.counters["COMBINE_OUTPUT_RECORDS"] > keys
    assert result.records == job.run("synchronous").records


@pytest.mark.parametrize(
    ("value", "field"),
    [(Visit(0, 5), "ms"), (Visit(5, 0), "count"), (Timing(5), "ms"), ([0, 5], -1), ({1: 5}, 1)],
)
def test_a_field_is_a_name_or_an_index(value, field):
    assert records(source([("k", value)] * 2), reducer=Sum(field)) == [("k", 10)]


def test_a_value_is_kept_as_it_was_when_yielded():
    def reuse(key, value):
        row = [0]
        for row[0] in (1, 3, 2):
            yield key, row

    kept = Aggregate(top=TopK(2, 0), greatest=Max(), all=Joined())
    expected = {"top": [[3], [2]], "greatest": [3], "all": [[1], [3], [2]]}
    assert records(source([(0, 0)]), reuse, kept) == [(0, expected)]


def test_with_a_group_prefix_states_merge_in_the_order_of_whole_keys():
    pairs = [(("a", Descending(n % 3)), n) for n in range(6)]
    assert records(source(pairs, 2), reducer=Joined(), group_prefix=1) == [
        (("a",), [2, 5, 1, 4, 0, 3])
    ]


def test_a_chain_can_aggregate_twice_and_in_total_order():
    counts = Job(source(ROWS), reducer=Count(), partitioner=TotalOrderPartitioner(), num_reducers=3)
    assert counts.run("synchronous").records == [(0, 58), *((key, 57) for key in range(1, 7))]
    found = records(counts, lambda key, n: [(None, (key, n))], TopK(2, 1))
    assert found == [(None, [(0, 58), (1, 57)])]


def test_a_join_is_aggregated_from_threads_in_a_preview_and_into_a_data_frame():
    joined = Join(source(ROWS), source([(key, "odd" if key % 2 else "even") for key in range(7)]))
    job = Job(joined, lambda _, both: [both[::-1]], Aggregate(n=Count("ms")), mapper_threads=2)
    table = job.run("synchronous").to_pandas()
    assert table.to_dict("list") == {"key": ["even", "odd"], "n": [229, 171]}
    assert job.preview().records == [("even", {"n": 229}), ("odd", {"n": 171})]


def test_a_skipped_record_adds_nothing():
    def parse(key, text):
        yield "all", 100
        yield "all", int(text)

    lines = source([(0, "1"), (1, "two"), (2, "3")])
    assert records(lines, parse, Mean(), max_bad_records=1) == [("all", 51)]


def test_results_become_the_columns_of_a_table(tmp_path):
    pairs = [("none", {"ms": None, "user": None}), ("some", {"ms": 2, "user": 1})]
    output = ParquetOutputFormat(tmp_path / "out")
    Job(source(pairs), None, SUMMARY, output).run("synchronous")
    assert pyarrow.parquet.read_table(tmp_path / "out").to_pylist() == [
        {"key": "none", "n": 1, "ms": None, "top": [], "p": [None]},
        {"key": "some", "n": 1, "ms": 2, "top": [{"ms": 2, "user": 1}], "p": [2]},
    ]


def test_tasks_with_aggregators_divide_by_default(threads, monkeypatch):
    divide_at_random(monkeypatch, 1)
    both = Aggregate(built_in=SUMMARY, own=Joined(), total=Sum("ms"))
    job = Job(source(ROWS, 200), reducer=both)
    result = job.run(threads)
    assert result.counters["TASK_DIVISIONS"] > 0
    assert result.records == job.run("synchronous").records


def test_a_checkpoint_tells_aggregators_apart_by_their_arguments(tmp_path):
    def reused(aggregator):
        job = Job(source(ROWS), reducer=aggregator)
        result = job.run("synchronous", checkpoint=tmp_path / "kept")
        assert repr(result.records) == repr(job.run("synchronous").records)
        return result.counters["REUSED_TASKS"]

    assert reused(Aggregate(a=Sum("ms"), b=TopK(1, "ms"), c=Joined())) == 0
    assert reused(Aggregate(a=Sum("ms"), b=TopK(1, "ms"), c=Joined())) >= 4
    assert reused(Aggregate(a=Sum("user"), b=TopK(1, "ms"), c=Joined())) == 0
    assert reused(Aggregate(a=Sum("user"), b=TopK(2, "ms"), c=Joined())) == 0
    assert reused(Aggregate(a=Count(), b=Count())) == 0
    # Only the reducer knows the names.
    assert reused(Aggregate(b=Count(), a=Count())) == 4


def test_a_subclass_may_change_a_step_of_a_built_in():
    class Rounded(Sum):
        def finish(self, state):
            return round(super().finish(state))

    class MeanLength(Mean):
        def add(self, state, value):
            return super().add(state, len(value))

    assert records(source([(0, 1.2), (0, 1.2)], 1), reducer=Rounded()) == [(0, 2)]
    assert records(source([(0, "a"), (0, "abc")], 1), reducer=MeanLength()) == [(0, 2)]


@pytest.mark.parametrize("aggregator", [Sum(), Min("a"), SUMMARY, CountDistinct(0, True)])
def test_an_aggregator_pickles_with_its_arguments(aggregator):
    assert isinstance(aggregator, Aggregator)
    assert repr(pickle.loads(pickle.dumps(aggregator))) == repr(aggregator)


def test_a_released_pickle_of_sum_still_loads():
    assert pickle.loads(b"cmr_dask.kernel.folds\nSum\n)R.")("k", [1, 2]) == (("k", 3),)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Mean(1.5), "field cannot be 1.5.\nGive a name or an index"),
        (lambda: Max(len), "compute that in the mapper"),
        (lambda: TopK("ms"), r"k cannot be 'ms'.\n.*TopK\(10"),
        (lambda: TopK(0), "at least 1"),
        (lambda: Quantiles(0.5), "Give a list"),
        (lambda: Quantiles([50, 99]), "from 0 to 1"),
        (lambda: Quantiles("ms"), "Give a list"),
        (lambda: CountDistinct("a", "b"), "yield them as a tuple"),
        (lambda: Aggregate(), "by name"),
        (lambda: Aggregate(Count()), "by name"),
        (lambda: Aggregate(n=Count), r"an instance, not the class: Count\(\)"),
        (lambda: Aggregate(n=len), "Give an aggregator"),
        (lambda: Job(source([]), Count()), "mapper cannot be Count"),
        (lambda: Job(source([]), None, Sum(), combiner=Sum("a")), "as the reducer alone"),
        (lambda: Job(source([]), combiner=Joined()), r"cannot be Joined\(\)"),
        (lambda: Job(source([]), None, Mean(), combiner=Sum()), "Leave the combiner out"),
    ],
)
def test_a_wrong_argument_is_refused_with_a_remedy(make, message):
    with pytest.raises(UsageError, match=message):
        make()


class Forgetful(Joined):
    def add(self, state, value):
        state.append(value)


@pytest.mark.parametrize(
    ("aggregator", "values", "message"),
    [
        (Mean("sm"), [{"ms": 1, "n": 2}], r"Mean\('sm'\) found no field 'sm' in .*\n.*'ms', 'n'"),
        (Count("count"), [(1, 2)], "an index from 0 to 1"),
        (Max(0), ["text"], "Leave the field out"),
        (Mean(), [{"ms": 1}], "needs numbers.*\nGive one of its fields: 'ms'"),
        (Sum(0), [("12",)], r"got '12'.\nThat is text"),
        (Quantiles([0.5]), ["12"], "That is text"),
        (Min(0), [(1,), ("a",)], "cannot compare 'a' with 1"),
        (TopK(5), [{"a": 1}, {"a": 2}], "Give a field"),
        (CountDistinct(), [[1]], r"as keys.* list: \[1\].\nUse"),
        (Forgetful(), [1], "Forgetful.add returned None"),
    ],
)
def test_a_value_that_does_not_fit_fails_the_job_at_once(aggregator, values, message):
    job = Job(source([(0, value) for value in values]), reducer=aggregator, max_bad_records=5)
    with pytest.raises(JobFailedError, match=message) as caught:
        job.run("synchronous")
    assert all(attempt.attempt == 0 for attempt in caught.value.result.attempts)


@pytest.mark.parametrize(
    ("mapper", "place"),
    [
        (lambda offset, line: [(0, {"value": line})], "long.txt, byte 0"),
        (batch_mapper(lambda batch: [(batch["key"], batch)]), "long.txt"),
    ],
)
def test_an_unknown_field_shows_the_place_and_the_value_cut_short(tmp_path, mapper, place):
    (tmp_path / "long.txt").write_text("x" * 10_000)
    with pytest.raises(JobFailedError, match=rf"{place}: Mean.*'xxx+\.\.\.x+'") as caught:
        records(TextInputFormat(tmp_path / "long.txt"), mapper, Mean("ms"))
    assert len(str(caught.value)) < 1000


def test_an_error_in_ones_own_aggregator_shows_the_value_and_offers_no_skipping():
    class Inverse(Joined):
        def add(self, state, value):
            return [1 / value["n"]]

    with pytest.raises(JobFailedError, match=r"The value was \{'n': 0\}") as caught:
        records(source([(0, {"n": 0})]), reducer=Inverse(), max_attempts=1)
    assert "max_bad_records" not in str(caught.value)
