import io
import pickle
import random
from datetime import UTC, date, datetime

import pytest

from mr_dask import Descending, MapReduceError
from mr_dask.kernel.calls import Calls, Pulse
from mr_dask.kernel.collector import Collector
from mr_dask.kernel.groups import Groups
from mr_dask.kernel.merge import Merger
from mr_dask.kernel.routing import Router
from mr_dask.kernel.runs import CorruptRun, Run, RunWriter

FIELDS = [None, "é\0", b"\1", -2.5, 2**90, date.min, datetime(2026, 1, 1, tzinfo=UTC), (1, (2,))]
PAIRS = [((field, Descending(field)), [field, {"n": n}]) for field in FIELDS for n in range(2)]


class NoPickles:
    """Unpickling altered bytes would test pickle, which the checksum is there to protect."""

    dumps = staticmethod(pickle.dumps)
    loads = staticmethod(bytes)


@pytest.fixture(scope="module")
def block():
    collector = Collector(Router(1), None, NoPickles, 1 << 20, 1 << 20)
    collector.add_pairs(Calls(PAIRS, None, "mapper", Pulse()))
    [(_, block)] = collector.spill().blocks(1 << 20)
    return block


def decode(block, group_prefix=0):
    return list(Groups(Merger([[block]]), group_prefix, NoPickles, Pulse()).pairs())


def read_stored(stored, length):
    return list(Run(0, None, lambda size, at: stored[at : at + size], 0, length, 0, Pulse()))


def test_the_checksum_catches_every_cut_and_every_changed_byte(block):
    file = io.BytesIO()
    RunWriter(file.write, None, Pulse()).add([(0, block)])
    stored = file.getvalue()
    assert read_stored(stored, len(stored)) == [block]
    for at in range(len(stored)):
        for damaged in (stored[:at], stored[:at] + bytes([stored[at] ^ 1]) + stored[at + 1 :]):
            with pytest.raises(CorruptRun):
                read_stored(damaged, len(stored))


def test_a_cut_block_is_refused_unless_it_ends_between_segments(block):
    whole, accepted = decode(block), 0
    assert len(whole) == len(PAIRS)
    for length in range(len(block)):
        try:
            pairs = decode(block[:length])
        except ValueError:
            continue
        assert pairs == whole[: len(pairs)]
        accepted += 1
    assert accepted <= len(PAIRS)


@pytest.mark.parametrize("group_prefix", [0, 1])
def test_altered_bytes_that_got_past_the_checksum_crash_nothing(block, group_prefix):
    draw, refused = random.Random(group_prefix), 0
    for _ in range(10_000):
        altered = bytearray(block)
        for _ in range(draw.randint(1, 3)):
            altered[draw.randrange(len(altered))] = draw.choice(
                [0, 0x7F, 0xFF, draw.randrange(256)]
            )
        try:
            decode(bytes(altered), group_prefix)
        except (ValueError, OverflowError, TypeError, LookupError, MapReduceError):
            refused += 1
    assert refused > 3_000
