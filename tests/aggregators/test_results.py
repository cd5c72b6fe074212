"""Each built-in aggregator against plain Python, however its values are shared out."""

import math
import pickle
import random
from datetime import timedelta
from decimal import Decimal, localcontext
from fractions import Fraction

import dask
import numpy as np
import pandas
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.model import assert_same, grouped

from mr_dask import (
    Aggregate,
    Aggregator,
    Count,
    CountDistinct,
    Job,
    Max,
    Mean,
    Min,
    Quantiles,
    Sum,
    TopK,
    batch_mapper,
)
from mr_dask.formats import IterableInputFormat

pytestmark = pytest.mark.compatibility


class Listed(Aggregator):
    def start(self):
        return []

    def add(self, state, value):
        state.append(value["row"])
        return state

    def merge(self, state, later_state):
        return state + later_state


EVERYTHING = Aggregate(
    rows=Count(),
    n=Count("x"),
    total=Sum("x"),
    mean=Mean("x"),
    ends=Aggregate(least=Min("x"), greatest=Max("x")),
    top=TopK(3, "x"),
    distinct=CountDistinct("x"),
    about=CountDistinct("x", approximate=True),
    listed=Listed(),
    quantiles=Quantiles([0, 0.3, 0.5, 1], "x"),
)


def in_plain_python(rows):
    known = [row for row in rows if row["x"] is not None]
    xs = [row["x"] for row in known]
    total = sum(map(Fraction, xs))
    total = int(total) if all(isinstance(x, int) for x in xs) else float(total)
    return {
        "rows": len(rows),
        "n": len(xs),
        "total": total if xs else None,
        "mean": total / len(xs) if xs else None,
        "ends": {"least": min(xs, default=None), "greatest": max(xs, default=None)},
        "top": sorted(known, key=lambda row: row["x"], reverse=True)[:3],
        "distinct": len(set(xs)),
        "about": len(set(xs)),
        "listed": [row["row"] for row in rows],
    }


def check(records, pairs):
    groups = [(key, [value for _, value in members]) for key, members in grouped(pairs)]
    for (_, found), (_, rows) in zip(records, groups, strict=True):
        xs = sorted(float(row["x"]) for row in rows if row["x"] is not None)
        true = [xs[int(share * (len(xs) - 1))] for share in (0, 0.3, 0.5, 1) if xs]
        assert found["quantiles"] == (pytest.approx(true, rel=0.01, abs=0) if xs else [None] * 4)
    exact = [(key, {n: found[n] for n in found if n != "quantiles"}) for key, found in records]
    assert_same(exact, [(key, in_plain_python(rows)) for key, rows in groups])


def run(pairs, aggregator, per_split=1000, mapper=None, memory="64MiB"):
    source = IterableInputFormat(pairs, math.ceil(len(pairs) / per_split))
    with dask.config.set({"mr-dask.task-memory": memory}):
        return Job(source, mapper, aggregator, num_reducers=1).run("synchronous").records


def result(aggregator, values):
    """The same in one split, in a split for each value, and by the aggregator's own methods."""
    pairs = [("k", value) for value in values]
    [(_, whole)] = run(pairs, Aggregate(it=aggregator))
    [(_, apart)] = run(pairs, Aggregate(it=aggregator), 1)
    state = aggregator.start()
    for value in values:
        own = pickle.loads(pickle.dumps(aggregator.add(aggregator.start(), value)))
        state = aggregator.merge(state, own)
    assert repr(whole["it"]) == repr(apart["it"]) == repr(aggregator.finish(state))
    return whole["it"]


@batch_mapper
def as_columns(batch):
    yield batch["key"], batch["value"]


small = st.integers(-3, 3)
reals = st.floats(-1e300, 1e300) | st.floats(-1e3, 1e3) | small.map(float)
integers = small | st.integers(-(2**63), 2**63 - 1)
anything = reals | integers | st.integers(-(2**70), 2**70) | st.booleans()


def tables(keys, numbers):
    pairs = st.lists(st.tuples(keys, numbers | st.none()), min_size=1, max_size=40)
    return pairs.map(lambda found: [(k, {"row": n, "x": x}) for n, (k, x) in enumerate(found)])


@settings(max_examples=40)
@given(tables(st.sampled_from([1, 1.0, "a", None]), anything), st.integers(3, 20))
def test_every_aggregator_gives_the_same_at_any_split_size_and_memory(pairs, per_split):
    whole = run(pairs, EVERYTHING)
    check(whole, pairs)
    assert_same(run(pairs, EVERYTHING, per_split), whole)
    assert_same(run(pairs, EVERYTHING, memory="8KiB"), whole)


@settings(max_examples=25)
@given(
    tables(st.sampled_from(["a", "é", None]), reals) | tables(small, integers), st.integers(5, 40)
)
def test_columns_give_the_same_as_pairs(pairs, per_split):
    found = run(pairs, EVERYTHING, per_split, as_columns, "16KiB")
    assert_same(found, run(pairs, EVERYTHING))


@pytest.mark.parametrize(
    ("values", "field"),
    [
        (lambda x: x, None),
        (lambda x: x.to_pylist(), None),
        (lambda x: (0, x), 1),
        (lambda x: (x, 0), -2),
        (lambda x: pa.record_batch({"y": x.cast("string"), "x": x}), "x"),
        (lambda x: [{"x": item} for item in x.to_pylist()], "x"),
    ],
)
def test_a_field_is_found_in_any_form_of_columns(values, field):
    pairs = [(n % 700, None if n % 9 == 0 else n / 7) for n in range(3000)]
    mapper = batch_mapper(lambda batch: [(batch["key"], values(batch["value"]))])
    found = run(pairs, Aggregate(total=Sum(field), n=CountDistinct(field)), mapper=mapper)
    known = [[x for _, x in pairs[key::700] if x is not None] for key in range(700)]
    assert found == [(k, {"total": math.fsum(xs), "n": len(xs)}) for k, xs in enumerate(known)]


def test_columns_of_several_types_with_the_same_bits_stay_apart():
    kinds = ["int64", "bool", "date32", "timestamp[us]"]
    ones = pa.array([1, 1], "int32")
    columns = [ones.cast("int64" if "[" in kind else "int32").cast(kind) for kind in kinds]
    mapper = batch_mapper(lambda batch: [(column, 0) for column in columns])
    assert [count for _, count in run([(0, 0)], Count(), mapper=mapper)] == [4, 2, 2]


@settings(max_examples=200)
@given(st.lists(reals | st.floats(-1e-300, 1e-300), min_size=1), st.data())
def test_floats_add_up_as_in_fsum(numbers, data):
    numbers += [-number for number in data.draw(st.lists(st.sampled_from(numbers)))]
    rows = [(number,) for number in numbers]
    assert Sum(0)("k", rows) == [("k", math.fsum(numbers))]
    assert Mean(0)("k", rows) == [("k", math.fsum(numbers) / len(numbers))]


def test_many_floats_of_all_sizes_add_up_as_in_fsum():
    draw = random.Random(1)
    numbers = [draw.gauss(0, 1) * 10.0 ** draw.randint(-40, 40) for _ in range(20_000)]
    numbers += [-number for number in numbers if abs(number) > 1e-30]
    assert run([(0, (x,)) for x in numbers], Sum(0), 9000) == [(0, math.fsum(numbers))]


@pytest.mark.parametrize(
    ("aggregator", "values", "expected"),
    [
        (Sum(), [1e308, 1e308, -1e308], 1e308),
        (Sum(), [1e308, 1e308], math.inf),
        (Mean(), [1e308, 1e308], 1e308),
        (Sum(), [math.inf, 1.0, -math.inf], math.nan),
        (Sum(), [2**63 - 1, 2**63 - 1, True], 2**64 - 1),
        (Sum(), [np.int8(100), np.int8(100), None], 200),
        (Sum(), [np.float32(0.5), 1], 1.5),
        (Sum(), [Decimal("1e40"), Decimal("0.10"), Decimal("-1e40"), 1], Decimal("1.10")),
        (Mean(), [Decimal(1), Decimal(0), 0], Decimal(1) / 3),
        (Mean(), [Fraction(1, 3), 1], Fraction(2, 3)),
        (Mean(), [timedelta(1), timedelta(2)], timedelta(1.5)),
        (Count(), [None, 0], 2),
        (Count(0), [(None,), (0,)], 1),
        (Min(), [math.nan, 2.0, 1, 1.0], 1),
        (Max(), [2.0, math.nan, 3.0], math.nan),
        (Max(), ["a", None, "b"], "b"),
        (Max(), [[1], [1, 0]], [1, 0]),
        (TopK(3), [1, math.nan, 1.0, True, 0, None, 1, 1], [math.nan, 1, 1.0]),
        (CountDistinct(), [1, 1.0, True, math.nan, float("nan"), "1", ("1",), None], 4),
        (Quantiles([0, 0.5, 1]), [0.123, 100, 7777.7], [0.123, 100.0, 7777.7]),
        (Quantiles([0, 0.5, 1]), [-math.inf, math.nan, math.inf], [-math.inf, math.inf, math.nan]),
        (Quantiles([0.5]), [0, 5e-324, 1], [5e-324]),
        (Quantiles([0.5]), [Decimal(2), np.int8(3), 10**30], [3.0]),
    ],
)
def test_unusual_values(aggregator, values, expected):
    assert repr(result(aggregator, values)) == repr(expected)


def test_decimals_are_exact_whatever_the_threads_precision():
    with localcontext(prec=2):
        assert result(Sum(), [Decimal("1234.5"), Decimal("0.01")]) == Decimal("1234.51")


def test_a_bare_sum_still_adds_in_turn():
    pairs = [(0, number) for number in (1e16, 1.0, 1.0)]
    assert run(pairs, Sum(), 1) == [(0, 1e16)]
    assert run(pairs, Aggregate(total=Sum()), 1) == [(0, {"total": 1e16 + 2})]


@pytest.mark.parametrize("count", [1_500, 1_700, 40_000, 200_000])
def test_sketches_meet_their_error_on_skewed_values(count):
    draw = np.random.default_rng(count)
    columns = {"user": draw.zipf(1.05, count), "ms": draw.pareto(0.7, count) - 0.2}
    shares = [0.001, 0.1, 0.5, 0.99, 0.9999]
    sketches = Aggregate(users=CountDistinct("user", True), ms=Quantiles(shares, "ms"))
    table = pa.record_batch(columns)

    @batch_mapper
    def tenths(batch):
        for tenth in batch["key"].to_pylist():
            rows = table.slice(tenth * count // 10, count // 10)
            yield np.zeros(len(rows), int), rows

    places = [(tenth, 0) for tenth in range(10)]
    [(_, found)] = run(places, sketches, 10, tenths)
    assert found["users"] == pytest.approx(len(set(columns["user"])), rel=0.02)
    true = np.quantile(columns["ms"], shares, method="lower")
    assert found["ms"] == pytest.approx(list(true), rel=0.01, abs=0)
    assert run(places, sketches, 3, tenths) == [(0, found)]


def test_a_sketchs_state_does_not_grow_with_its_values():
    sketches = Aggregate(users=CountDistinct(approximate=True), ms=Quantiles([0.5]))
    state = sketches.start()
    for number in range(100_000):
        state = sketches.add(state, number)
    assert len(pickle.dumps(state)) < 75_000


def test_what_pandas_has_for_none_is_skipped_and_a_decimal_nan_is_greatest():
    def of(*items):
        all_of = Aggregate(n=Count("x"), least=Min("x"), most=Max("x"), top=TopK(1, "x"))
        source = IterableInputFormat([(0, {"x": item}) for item in items], num_splits=2)
        return Job(source, None, all_of).run("synchronous").records[0][1]

    day = pandas.Timestamp("2026-01-01")
    assert of(pandas.NaT, day, pandas.NaT) == of(day)
    assert of(pandas.NA, 1, pandas.NA) == of(1)
    found = of(Decimal(2), Decimal("NaN"), Decimal(1))
    assert (found["least"], str(found["most"])) == (1, "NaN")
