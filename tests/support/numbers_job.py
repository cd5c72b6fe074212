"""A small job whose answer shows any record that is lost, repeated or out of order."""

from mr_dask import Job, task_context
from mr_dask.formats import IterableInputFormat

RECORDS = 240
KEYS = 12
ANSWER = [(key, list(range(key, RECORDS, KEYS))) for key in range(KEYS)]


def numbers_job(in_map=None, in_reduce=None, *, maps=6, num_reducers=4, **options):
    """`in_map` and `in_reduce` are called with the task's context, for each record or key."""

    def mapper(number, _):
        task_context().increment("mapped")
        if in_map:
            in_map(task_context())
        yield number % KEYS, number

    def reducer(key, numbers):
        if in_reduce:
            in_reduce(task_context())
        yield key, list(numbers)

    source = IterableInputFormat([(number, None) for number in range(RECORDS)], maps)
    return Job(source, mapper, reducer, num_reducers=num_reducers, **options)


def assert_right(result):
    assert sorted(result.records) == ANSWER
    assert result.counters["mapped"] == result.counters["REDUCE_INPUT_RECORDS"] == RECORDS


def attempts(result, kind, status=None):
    return [each for each in result.attempts if each.kind == kind and status in (None, each.status)]
