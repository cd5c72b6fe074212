import functools
import threading
from dataclasses import dataclass

import pytest

from mr_dask import UsageError
from mr_dask.tasks.shipping.pickling import pack, unpack

pytestmark = pytest.mark.compatibility


def test_a_value_refers_to_the_jobs_class_and_does_not_carry_it():
    @dataclass
    class Point:
        x: int

    packed, on_client, _ = pack(lambda: Point(1))
    mapper, on_worker = unpack(packed)
    pickled = on_worker.dumps(mapper())
    assert len(pickled) < 150 < len(packed)
    assert on_client.loads(pickled) == Point(1)


def test_a_cached_function_travels_by_value():
    @functools.cache
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    arrived, _ = unpack(pack(fibonacci)[0])
    assert arrived(80) == 23416728348467685
    assert arrived.__wrapped__.__code__.co_filename == __file__


def test_a_value_that_cannot_be_pickled_is_named():
    with pytest.raises(UsageError, match=r"lock.* cannot be pickled"):
        pack(None)[1].dumps(threading.Lock())
