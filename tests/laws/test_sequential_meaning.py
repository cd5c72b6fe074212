"""Law 2: whatever the splits, spills and merges, a job gives what plain Python gives."""

import random
from collections import Counter
from datetime import UTC, date, datetime, timedelta, timezone
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.model import assert_same, grouped, listed, mapped, reduced, run_spilling

from mr_dask import Descending, Job, Max, Min, Sum, TotalOrderPartitioner
from mr_dask.formats import IterableInputFormat, MultipleInputs, TextInputFormat, TextOutputFormat

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
# Equal with different types, or nearly equal.
ALIKE = [
    *(0, 0.0, -0.0, False, 1, 1.0, True, 2**53 + 1, float(2**53), 2**53, float("nan")),
    *("", b"", "a", "a\0", b"a", "\ud800", "\uffff", "\U00010000", "prefix:1", "prefix:10"),
    *(NOON, NOON.astimezone(timezone(timedelta(hours=2))), datetime(2026, 3, 1), date(2026, 3, 1)),
]
scalars = st.sampled_from(ALIKE) | st.one_of(
    st.none(), st.integers(), st.floats(), st.text(max_size=9), st.binary(max_size=9), st.dates()
)
fields = scalars | scalars.map(Descending) | st.tuples(scalars, scalars)
any_keys = fields | st.lists(fields, max_size=3).map(tuple)
any_values = st.one_of(
    scalars,
    st.fractions(),
    st.dictionaries(st.integers(), st.lists(scalars, max_size=2), max_size=2),
    st.just("longer than the memory" * 100),
)
# Halves add up exactly, in any order.
halves = st.integers(-99, 99).map(lambda number: number / 2)
whole_numbers = st.integers(-9, 9) | st.integers(2**62, 2**64) | st.booleans()
splits = st.integers(1, 4)
reducers = st.integers(1, 4)
few = settings(max_examples=20)


@st.composite
def many_pairs(draw, keys=any_keys, values=any_values, filler=lambda number: number):
    """Repeats of a few drawn keys, among enough distinct ones that even a fold must spill."""
    chosen_keys = draw(st.lists(keys, min_size=3, max_size=12))
    chosen_values = draw(st.lists(values, min_size=3, max_size=8))
    chance = random.Random(draw(st.integers()))
    all_keys = [*chance.choices(chosen_keys, k=200), *map(filler, range(200))]
    chance.shuffle(all_keys)
    return [(key, chance.choice(chosen_values)) for key in all_keys]


def numbered(pairs, num_splits):
    return IterableInputFormat(list(enumerate(pairs)), num_splits)


def unwrap(number, pair):
    yield pair


def keep_with_number(number, pair):
    key, value = pair
    yield key, [(number, value)]


def concatenate(key, lists):
    yield key, [item for items in lists for item in items]


def none_one_or_two(number, pair):
    return [pair] * (number % 3) or None


def by_length(key, num_reducers):
    return len(key) % num_reducers if isinstance(key, str | bytes | tuple) else 0


@few
@given(many_pairs(), splits, reducers, st.sampled_from([None, listed]), st.booleans())
def test_a_job_groups_as_a_dict_sorts_and_keeps_values_in_order(
    pairs, num_splits, num_reducers, reducer, has_partitioner
):
    options = {"num_reducers": num_reducers, "partitioner": by_length if has_partitioner else None}
    result = run_spilling(Job(numbered(pairs, num_splits), none_one_or_two, reducer, **options))

    emitted = mapped(enumerate(pairs), none_one_or_two)
    assert_same(result.records, reduced(emitted, reducer, **options))
    counted = {
        "MAP_INPUT_RECORDS": len(pairs),
        "MAP_OUTPUT_RECORDS": len(emitted),
        "REDUCE_INPUT_RECORDS": len(emitted),
        "REDUCE_INPUT_GROUPS": len(grouped(emitted)),
        "REDUCE_OUTPUT_RECORDS": len(result.records),
    }
    assert {name: result.counters[name] for name in counted} == counted


@few
@given(many_pairs(), splits)
def test_a_job_with_no_reducers_keeps_the_mappers_order(pairs, num_splits):
    job = Job(numbered(pairs, num_splits), none_one_or_two, num_reducers=0)
    assert_same(job.run("synchronous").records, mapped(enumerate(pairs), none_one_or_two))


@few
@given(many_pairs(), splits, reducers)
def test_a_combiner_need_not_be_commutative(pairs, num_splits, num_reducers):
    source = numbered(pairs, num_splits)
    result = run_spilling(
        Job(source, keep_with_number, concatenate, combiner=concatenate, num_reducers=num_reducers)
    )
    emitted = mapped(enumerate(pairs), keep_with_number)
    assert_same(result.records, reduced(emitted, concatenate, num_reducers=num_reducers))
    assert result.counters["COMBINE_INPUT_RECORDS"] > 0


@pytest.mark.parametrize(("fold", "builtin"), [(Sum(), sum), (Min(), min), (Max(), max)])
@few
@given(
    many_pairs(values=whole_numbers | st.just(Fraction(1, 3)))
    | many_pairs(values=halves | st.integers(-2, 2)),
    splits,
    reducers,
    st.booleans(),
)
def test_the_folds_equal_pythons(fold, builtin, pairs, num_splits, num_reducers, combining):
    source, combiner = IterableInputFormat(pairs, num_splits), fold if combining else None
    result = run_spilling(Job(source, None, fold, combiner=combiner, num_reducers=num_reducers))
    expected = reduced(pairs, lambda key, xs: [(key, builtin(xs))], num_reducers=num_reducers)
    assert_same(result.records, expected)


def with_whole_keys(group, values):
    yield group, list(values.with_keys())


def first_only(group, values):
    yield group, next(values)


@few
@given(
    many_pairs(
        st.lists(st.sampled_from([1, 1.0, "a", Descending(2)]) | fields, max_size=3).map(tuple),
        filler=lambda number: (number % 5, Descending(number % 11), str(number)),
    ),
    splits,
    reducers,
    st.integers(1, 2),
    st.sampled_from([None, listed, with_whole_keys, first_only]),
)
def test_secondary_sort_orders_values_by_the_whole_key(
    pairs, num_splits, num_reducers, prefix, reducer
):
    options = {"num_reducers": num_reducers, "group_prefix": prefix}
    result = run_spilling(Job(IterableInputFormat(pairs, num_splits), None, reducer, **options))
    assert_same(result.records, reduced(pairs, reducer, **options))


@few
@given(many_pairs(st.tuples(scalars, scalars), halves, lambda n: (n % 5, Descending(n))), splits)
def test_in_a_secondary_sort_the_combiner_sees_whole_keys(pairs, num_splits):
    source = IterableInputFormat(pairs, num_splits)

    def totals(group, values):
        yield group, [(key, sum(xs)) for key, xs in reduced(list(values.with_keys()), listed)]

    for combiner in (Sum(), lambda key, values: [(key, sum(values))]):
        result = run_spilling(Job(source, None, totals, combiner=combiner, group_prefix=1))
        assert_same(result.records, reduced(pairs, totals, group_prefix=1))


@few
@given(many_pairs(), splits, st.integers(2, 5))
def test_total_order_sorts_across_the_parts(pairs, num_splits, num_reducers):
    source, partitioner = numbered(pairs, num_splits), TotalOrderPartitioner()
    job = Job(source, unwrap, partitioner=partitioner, num_reducers=num_reducers)
    result = run_spilling(job)
    assert_same(result.records, reduced(pairs))
    assert result.counters["MAP_INPUT_RECORDS"] == len(pairs)


@few
@given(many_pairs(st.tuples(scalars, fields), filler=lambda n: (n % 20, Descending(n))), splits)
def test_total_order_never_cuts_a_secondary_sorts_group(pairs, num_splits):
    source, partitioner = IterableInputFormat(pairs, num_splits), TotalOrderPartitioner()
    job = Job(source, None, listed, partitioner=partitioner, num_reducers=3, group_prefix=1)
    assert_same(run_spilling(job).records, reduced(pairs, listed, group_prefix=1))


@pytest.mark.parametrize("block_size", ["128MiB", "700KiB"])
@pytest.mark.parametrize("arrangement", ["sorted", "reversed", "shuffled"])
def test_total_order_balances_the_parts(tmp_path, arrangement, block_size):
    lines = [f"{number**2:039}\n" for number in range(60_000)]
    arranged = lines[::-1] if arrangement == "reversed" else lines[:]
    if arrangement == "shuffled":
        random.Random(0).shuffle(arranged)
    (tmp_path / "in").write_text("".join(arranged))
    Job(
        TextInputFormat(tmp_path / "in", block_size=block_size),
        lambda offset, line: [(line, None)],
        output=TextOutputFormat(tmp_path / "out"),
        partitioner=TotalOrderPartitioner(),
        num_reducers=5,
    ).run("synchronous")
    parts = [part.read_text().splitlines(True) for part in sorted(tmp_path.glob("out/part-*"))]
    assert [line for part in parts for line in part] == lines
    assert [len(part) for part in parts] == pytest.approx([12_000] * 5, rel=0.15)


def tagged(tag):
    return lambda key, value: [((key, tag), value)]


def inner_join(group, values):
    left = []
    for (_, tag), value in values.with_keys():
        if tag == "left":
            left.append(value)
        else:
            yield from ((None, (one, value)) for one in left)


@few
@given(*[many_pairs(st.integers(-3, 3), st.integers(), lambda n: n / 2)] * 2, splits, reducers)
def test_a_join_equals_two_nested_loops(left, right, num_splits, num_reducers):
    inputs = MultipleInputs(
        [
            (IterableInputFormat(right, num_splits), tagged("right")),
            (IterableInputFormat(left, 2), tagged("left")),
        ]
    )
    result = run_spilling(Job(inputs, None, inner_join, group_prefix=1, num_reducers=num_reducers))
    expected = [(one, other) for key, one in left for match, other in right if key == match]
    assert Counter(pair for _, pair in result.records) == Counter(expected)


def repartition(key, value):
    yield repr(value)[:20], key
    yield key, value


@few
@given(many_pairs(), splits, st.lists(reducers, min_size=2, max_size=3))
def test_a_chain_equals_its_jobs_in_turn(pairs, num_splits, reducer_counts):
    job, expected = IterableInputFormat(pairs, num_splits), pairs
    for count in reducer_counts:
        job = Job(job, repartition, first_only if count % 2 else listed, num_reducers=count)
        expected = reduced(mapped(expected, repartition), job.reducer, num_reducers=count)
    result = run_spilling(job)
    assert_same(result.records, expected)
    assert len(result.stages) == len(reducer_counts)


@few
@given(many_pairs(), many_pairs(), st.integers(0, 3), reducers)
def test_jobs_and_formats_join_with_their_values_in_the_order_listed(
    first, second, earlier_reducers, num_reducers
):
    earlier = Job(numbered(first, 3), unwrap, num_reducers=earlier_reducers)
    inputs = [(earlier, repartition), (numbered(second, 2), unwrap), (earlier, tagged("again"))]
    job = Job(MultipleInputs(inputs), None, listed, num_reducers=num_reducers)

    passed_on = reduced(first, num_reducers=earlier_reducers) if earlier_reducers else first
    emitted = mapped(passed_on, repartition) + second + mapped(passed_on, tagged("again"))
    result = job.run("synchronous")
    assert_same(result.records, reduced(emitted, listed, num_reducers=num_reducers))
