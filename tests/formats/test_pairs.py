import datetime
import os
import sys
import types
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import dask.config
import numpy
import pytest
from support.outputs import write_parts
from support.reading import read_all

from mr_dask.core.errors import InputError, UsageError
from mr_dask.formats import PairsInputFormat, PairsOutputFormat
from mr_dask.formats.pairs import layout
from mr_dask.storage.codecs.compression import CODEC_NAMES
from mr_dask.testing import read_splits

pytestmark = pytest.mark.compatibility

PAIRS = [
    (None, {1: b"x", "set": {2.5}}),
    (True, 2**70),
    (("a", -0.0), [datetime.date(2026, 3, 1), Decimal("1.10")]),
    ("\ud800\n", Counter("aab")),
    (["a list"], None),
]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.mark.parametrize("codec", [None, *CODEC_NAMES])
def test_pairs_read_back_unchanged_with_each_codec_and_empty_parts(out, codec):
    write_parts(PairsOutputFormat(out, compression=codec), PAIRS, [], PAIRS)
    assert repr(read_all(PairsInputFormat(out))) == repr(PAIRS * 2)


def test_a_value_is_stored_as_it_was_when_written(out):
    def growing():
        seen = []
        for n in range(3):
            seen.append(n)
            yield n, seen

    write_parts(PairsOutputFormat(out), growing())
    assert read_all(PairsInputFormat(out)) == [(0, [0]), (1, [0, 1]), (2, [0, 1, 2])]


def test_arrays_functions_and_a_scripts_classes_survive_and_stay_small(out):
    @dataclass
    class Point:
        x: int

    points = [(n, Point(n)) for n in range(1000)]
    [file] = write_parts(PairsOutputFormat(out), [(numpy.arange(3), lambda: 7), *points])

    (array, function), *rest = read_all(PairsInputFormat(out))
    assert (array.tolist(), function(), rest) == ([0, 1, 2], 7, points)
    assert os.path.getsize(file) < 150 * len(points)


def test_every_split_size_gives_each_pair_once_though_values_hold_the_marker(out):
    traps = [layout.END_OF_BLOCK, layout._ESCAPED_MARKER, layout._MARKER * 2, layout._HEADER]
    pairs = list(enumerate(traps * 2))
    with dask.config.set({"mr-dask.max-record-size": 200}):
        [file] = write_parts(PairsOutputFormat(out), pairs)

    for size in range(5, os.path.getsize(file), 7):
        assert read_all(PairsInputFormat(out, block_size=size)) == pairs
    assert sum(map(bool, read_splits(PairsInputFormat(out, block_size=50)))) > 2


def test_equal_runs_write_equal_bytes(tmp_path):
    first, second = (write_parts(PairsOutputFormat(tmp_path / name), PAIRS)[0] for name in "ab")
    assert Path(first).read_bytes() == Path(second).read_bytes()


def test_a_cut_or_altered_file_is_refused_before_it_is_unpickled(out, tmp_path):
    [file] = write_parts(PairsOutputFormat(out), [("key", "value")])
    whole, damaged = Path(file).read_bytes(), tmp_path / "damaged.pairs"
    ends = range(1, len(whole) - len(layout.END_OF_BLOCK))
    cut = [whole[:end] for end in ends]
    altered = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole))]

    for data in cut + altered:
        damaged.write_bytes(data)
        with pytest.raises(InputError, match=r"damaged\.pairs, byte 0"):
            read_all(PairsInputFormat(damaged))


@pytest.mark.parametrize(
    ("data", "message"), [(b"a\t1\n", "not a pairs file"), (b"mr-dask pairs 2\n...", "Upgrade")]
)
def test_another_kind_of_file_is_named_as_such(out, data, message):
    out.write_bytes(data)
    with pytest.raises(InputError, match=message):
        read_all(PairsInputFormat(out))


def test_the_record_limit_holds_for_writing_and_reading(tmp_path):
    large = [("big", b"x" * 5000)]
    write_parts(PairsOutputFormat(tmp_path / "written"), large)
    with dask.config.set({"mr-dask.max-record-size": "4KiB"}):
        with pytest.raises(UsageError, match=r"'big'.* over 4 KiB"):
            write_parts(PairsOutputFormat(tmp_path / "refused"), large)
        with pytest.raises(InputError, match="4 KiB"):
            read_all(PairsInputFormat(tmp_path / "written"))


def test_a_class_that_is_gone_is_named(out, monkeypatch):
    module = types.ModuleType("shapes")
    module.Square = type("Square", (), {"__module__": "shapes"})
    with monkeypatch.context() as patched:
        patched.setitem(sys.modules, "shapes", module)
        write_parts(PairsOutputFormat(out), [(1, module.Square())])

    with pytest.raises(InputError, match="No module named 'shapes'"):
        read_all(PairsInputFormat(out))
