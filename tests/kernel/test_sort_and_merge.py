import pickle
import random
from collections import defaultdict

import pytest

from mr_dask import Max, Min, Sum
from mr_dask.kernel.calls import Calls, Pulse
from mr_dask.kernel.collector import Collector
from mr_dask.kernel.groups import Groups
from mr_dask.kernel.merge import Merger
from mr_dask.kernel.routing import Router


def shuffled(pairs, budget, combiner=None):
    """The groups of one partition, and how many spills they came from."""
    collector = Collector(Router(1), combiner, pickle, budget, 1 << 20)
    calls, runs, ended = Calls(pairs, None, "mapper", Pulse()), [], False
    while not ended:
        ended = collector.add_pairs(calls)
        runs.append([block for _, block in collector.spill().blocks(256)])
    groups = Groups(Merger(runs), 0, pickle, Pulse())
    return [(key, list(values)) for key, values in groups], len(runs)


def grouped(pairs):
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return sorted(groups.items())


KEYS = {
    "few": lambda draw: draw.randrange(20),
    "wide numbers": lambda draw: draw.getrandbits(70) - 2**69,
    "long shared prefixes": lambda draw: "x" * draw.choice([5, 6, 7, 13, 40]) + str(draw.random()),
    "prefixes of each other": lambda draw: b"\0" * draw.randrange(30),
    "tuples": lambda draw: (draw.choice("ab"), draw.randrange(300) / 4),
}


@pytest.mark.parametrize("budget", [2_000, 50_000, 1 << 24])
@pytest.mark.parametrize("make_key", KEYS.values(), ids=KEYS)
def test_groups_equal_a_sorted_dict(make_key, budget):
    draw = random.Random(budget)
    pairs = [(make_key(draw), number) for number in range(8_000)]
    groups, spills = shuffled(pairs, budget)
    assert groups == grouped(pairs)
    assert (spills > 1) == (budget < 1 << 24)


def test_values_stay_in_order_after_hashing_is_given_up():
    pairs = [(number, "first") for number in range(140_000)] + [(7, n) for n in range(100)]
    assert shuffled(pairs, 1 << 26) == (grouped(pairs), 1)


@pytest.mark.parametrize(("fold", "function"), [(Sum(), sum), (Min(), min), (Max(), max)])
def test_folding_mixed_numbers_changes_no_answer(fold, function):
    draw = random.Random(1)
    choices = [1, -5, True, 2**62, -(2**63), 2**80]
    pairs = [(draw.randrange(9), draw.choice(choices)) for _ in range(3_000)]
    pairs += [(10, 0.25 * number) for number in range(100)]
    groups, _ = shuffled(pairs, 1 << 20, fold)
    assert sum(len(values) for _, values in groups) < len(pairs)
    folded = [pair for key, values in groups for pair in fold(key, values)]
    assert folded == [(key, function(values)) for key, values in grouped(pairs)]
