import random

import pytest
from support.dividing import divide_at_random

from mr_dask import Job, Mapper, UsageError, batch_mapper
from mr_dask.description import rewrite_chain
from mr_dask.formats import IterableInputFormat, Join, MultipleInputs

DRAW = random.Random(0)
LEFT = [(DRAW.randrange(60), DRAW.choice([None, (0, "x"), n])) for n in range(150)]
RIGHT = [(DRAW.randrange(30, 90), DRAW.choice([None, (1, "y"), -n])) for n in range(100)]


def source(pairs, splits=3):
    return IterableInputFormat(pairs, num_splits=splits)


def nested_loops(left, right, how):
    rows = []
    for key in sorted({key for key, _ in left + right}):
        lefts, rights = ([v for k, v in side if k == key] for side in (left, right))
        lefts = lefts or [None] * (how in ("right", "outer"))
        rights = rights or [None] * (how in ("left", "outer"))
        rows += [(key, (one, other)) for one in lefts for other in rights]
    return rows


def records(joined, scheduler="synchronous", **options):
    return Job(joined, num_reducers=0, **options).run(scheduler).records


@pytest.mark.parametrize("how", ["inner", "left", "right", "outer"])
@pytest.mark.parametrize("splits", [1, 7])
def test_it_gives_what_nested_loops_give(how, splits):
    joined = Join(source(LEFT, splits), source(RIGHT, splits), how)
    assert records(joined) == nested_loops(LEFT, RIGHT, how)


def test_a_side_is_a_job_or_has_a_mapper_of_any_form():
    class Flip(Mapper):
        def map(self, key, value):
            yield value, key

    @batch_mapper
    def flip(batch):
        yield batch["value"], batch["key"]

    flipped = source([("a", 1), ("b", 2)])
    three = Join(Join((flipped, Flip()), (flipped, flip)), Job(flipped, Flip()))
    expected = [(1, (("a", "a"), "a")), (2, (("b", "b"), "b"))]
    assert records(three) == records(MultipleInputs([(three, None)])) == expected
    assert rewrite_chain(Job(three), lambda job: job).run("synchronous").records == expected


def test_one_job_may_be_both_sides():
    job = Job(source(LEFT), num_reducers=2)
    assert records(Join(job, job)) == nested_loops(LEFT, LEFT, "inner")


def test_the_readers_allowance_of_bad_records_covers_the_sides():
    numbers = source([(0, "1"), (0, "two")]), lambda _, text: [(int(text), text)]
    result = Job(Join(numbers, source([(1, "one")])), max_bad_records=1).run("synchronous")
    assert result.records == [(1, ("1", "one"))]
    assert [len(stage.bad_records) for stage in result.stages] == [1, 0]


def test_division_changes_nothing(threads, monkeypatch):
    divide_at_random(monkeypatch, 0)
    result = Job(Join(source(LEFT, 1), source(RIGHT, 1), "outer"), num_reducers=0).run(threads)
    assert result.records == nested_loops(LEFT, RIGHT, "outer")
    assert result.stages[0].counters["TASK_DIVISIONS"]


def test_a_checkpoint_tells_one_kind_of_join_from_another(tmp_path):
    for how in ("inner", "left"):
        job = Job(Join(source(LEFT), source(RIGHT), how), num_reducers=0)
        result = job.run("synchronous", checkpoint=tmp_path)
        assert result.records == nested_loops(LEFT, RIGHT, how)
    assert result.stages[0].counters["REUSED_TASKS"] == 6


def test_wrong_arguments_are_refused_as_the_job_is_made():
    with pytest.raises(UsageError, match="inner, left, right, outer"):
        Join(source(LEFT), source(RIGHT), "full")
    with pytest.raises(UsageError, match=r"input cannot be 'users\.csv'"):
        Job(Join(source(LEFT), "users.csv"))
    with pytest.raises(UsageError, match="mapper cannot be"):
        Job(Join(source(LEFT), (source(RIGHT), lambda row: row)))
