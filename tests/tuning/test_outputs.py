import numpy as np
import pytest

from mr_dask.tuning.outputs import spelled


class Plain:
    def __init__(self, number):
        self.number = number


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (0.1 + 0.2 + 0.3, 0.3 + 0.2 + 0.1),
        ({"a": 1, "b": [0.1 + 0.2]}, {"b": [0.3], "a": 1}),
        ({0, 8}, {8, 0}),
        (Plain(1), Plain(1)),
    ],
)
def test_values_that_mean_the_same_are_spelled_alike(one, other):
    assert repr(one) != repr(other)
    assert spelled(one) == spelled(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (1, "1"),
        (1.001, 1.002),
        ([1, 2], [2, 1]),
        (Plain(1), Plain(2)),
        (np.zeros(5000), np.eye(1, 5000, 2500)[0]),
    ],
)
def test_values_that_differ_are_spelled_apart(one, other):
    assert spelled(one) != spelled(other)
