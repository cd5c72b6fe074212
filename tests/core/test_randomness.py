import subprocess
import sys

import pytest

# A process of its own, since pytest's plugins may have seeded this one.
DRAW_TWICE = """
from mr_dask import Mapper
import random, numpy
{prepare}
from mr_dask.tasks.shipping.pickling import pack, unpack
from mr_dask.tasks.steps import set_up

class Drawing(Mapper):
    def __init__(self):
        self.draw = draw
    def map(self, key, value):
        return self.draw()

def same(functions):
    return len({{function(0, 0) for function in functions}}) == 1

function, instance = pack(lambda *_: draw())[0], Drawing()
arrived = unpack(pack(instance)[0])[0]
print(
    same(unpack(function)[0] for _ in "workers"),
    same(set_up(arrived)[0] for _ in "attempts"),
    same(set_up(instance)[0] for _ in "attempts"),
)
"""


@pytest.mark.parametrize(
    ("prepare", "expected"),
    [
        ("draw = random.random", "False False False"),
        ("draw = random.gauss; random.randbytes(3_000_001)", "False False False"),
        ("draw = numpy.random.rand; draw(1000)", "False False False"),
        ("draw = random.gauss; random.seed(1); draw()", "True True True"),
        ("draw = numpy.random.rand; numpy.random.seed(1)", "True True True"),
        ("draw = random.Random().gauss", "True True True"),
        ("draw = numpy.random.RandomState().rand", "True True True"),
    ],
)
def test_only_a_generator_that_was_seeded_or_made_repeats_its_numbers(prepare, expected):
    command = [sys.executable, "-c", DRAW_TWICE.format(prepare=prepare)]
    assert subprocess.check_output(command, text=True).strip() == expected
