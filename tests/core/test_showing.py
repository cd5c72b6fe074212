import tracemalloc

import pytest

from mr_dask import Descending, HadoopPartitioner, Job, JobFailedError, Sum
from mr_dask.core.showing import brief
from mr_dask.formats import IterableInputFormat

HUGE = 10**5000


@pytest.mark.parametrize("key", [HUGE, ("a", -HUGE), Descending(HUGE)], ids=brief)
def test_a_key_that_python_will_not_print_is_reduced_like_any_other(key):
    result = Job(IterableInputFormat([(key, 1), (key, 2)]), None, Sum()).run("synchronous")
    assert result.records == [(key, 3)]
    [(shown, _)] = result.tasks[-1].heaviest_keys
    assert "10**5000" in shown


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"reducer": lambda *_: 1 / 0}, "ZeroDivisionError"),
        ({"combiner": lambda *_: 1 / 0}, "ZeroDivisionError"),
        ({"mapper": lambda key, _: [key]}, "pairs belong"),
        ({"mapper": lambda key, _: [([key], 1)]}, "cannot be of type list"),
        ({"partitioner": HadoopPartitioner("LongWritable")}, "does not fit"),
    ],
)
def test_an_error_at_such_a_key_names_its_own_cause(options, cause):
    with pytest.raises(JobFailedError, match=cause) as failure:
        Job(IterableInputFormat([(HUGE, 1)]), **options, max_attempts=1).run("synchronous")
    assert "<int near 10**5000>" in str(failure.value)


def test_a_type_that_reprlib_mistakes_for_another_is_shown_by_name():
    assert brief([1, type("array", (), {})()]) == "[1, <array>]"


def test_long_bytes_are_not_spelled_out_first():
    data = b"a" + bytes(10**6) + b"z"
    tracemalloc.start()
    try:
        shown, (_, peak) = brief(data), tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (shown[:3], shown[-2:]) == ("b'a", "z'")
    assert peak < 10**5
