"""Random rows through every output format and back: the same outcome at any number of splits."""

import datetime
import json
import random
import uuid
from collections import Counter
from decimal import Decimal
from itertools import pairwise

import msgspec
import numpy
import pandas
import pytest
from support.outputs import write_parts
from support.tables import read

from mr_dask import formats
from mr_dask.core.errors import MapReduceError
from mr_dask.core.plain import MapItems, plain

CASES = 30
NOON = datetime.datetime(2026, 1, 1, 12)
ZONES = [datetime.timezone(datetime.timedelta(hours=hours)) for hours in (0, 1, -2)]
# The values of a family can share a column, in one format at least.
FAMILIES = [
    [True, False, numpy.True_],
    [0, -1, 2**53 + 1, -(2**63), numpy.int8(3), numpy.int64(4)],
    [0, 2**63, 2**64 - 1],
    [0, 7, 0.1, -1e300, numpy.float32(0.1), numpy.float16(2)],
    [0, -1000, Decimal("1.25"), Decimal("-0.001"), Decimal("1E+30")],
    ["", "7", "é,\"'", "2026-01-01", numpy.str_("n")],
    [b"", b"ab", bytearray(b"c")],
    [datetime.date.min, datetime.date.max, numpy.datetime64("2026-01-01")],
    [datetime.datetime.max, NOON, pandas.Timestamp(NOON), numpy.datetime64(NOON, "ns"), pandas.NaT],
    [NOON, pandas.Timestamp("2026-01-01 00:00:00.000000001")],
    [NOON.replace(tzinfo=zone) for zone in ZONES],
    [datetime.time.min, datetime.time.max],
    [datetime.timedelta(-1, 1, 1), numpy.timedelta64(5, "s")],
    [uuid.UUID(int=5)],
    [numpy.ones(2, "f4"), numpy.arange(3), [0.5], ()],
]


def random_column(chance, depth=0):
    """A function that makes the column's values."""
    form = chance.choice(["flat"] * 3 + ["list", "dict", "map"]) if depth < 2 else "flat"
    if form == "flat":
        family = chance.choice(FAMILIES)
        return lambda: chance.choice([*family, None])
    a, b = random_column(chance, depth + 1), random_column(chance, depth + 1)

    def make():
        size = chance.randrange(3)
        if form == "dict":
            return {name: field() for name, field in chance.sample([("a", a), ("b", b)], size)}
        items = [a() for _ in range(size)]
        return items if form == "list" else MapItems(zip("xy", items, strict=False))

    return make


def random_rows(chance):
    columns = {name: random_column(chance) for name in "pq"}
    rows = [{name: make() for name, make in columns.items()} for _ in range(6)]
    if chance.random() < 0.3:
        chance.choice(rows)["p"] = chance.choice([*chance.choice(FAMILIES), object])
    for row in rows[1:]:
        if (moved := row.pop("p")) is not None:
            row["p"] = moved
    return [(None, row) for row in rows]


def random_pairs(chance):
    keys, values = (chance.choice([["", "é"], [1, -5], [0.5], [b"a"], [True]]) for _ in range(2))
    pairs = [(chance.choice(keys), chance.choice(values)) for _ in range(6)]
    return [*pairs, (keys[0], [])] if chance.random() < 0.3 else pairs


def comparable(value):
    """Without nulls, which a table adds, and with a map as a dict, which Avro makes of it."""
    if isinstance(value, dict | MapItems):
        fields = dict(value).items()
        return {name: comparable(field) for name, field in fields if field is not None}
    return list(map(comparable, value)) if isinstance(value, list | tuple) else value


def holds_the_values(pairs, found):
    return [comparable(row) for _, row in found] == [comparable(plain(row)) for _, row in pairs]


def holds_their_json(pairs, found):
    def iso(time):
        return time.isoformat()

    spelt = [json.loads(msgspec.json.encode(plain(row), enc_hook=iso)) for _, row in pairs]
    return [row for _, row in found] == spelt


def holds_their_cells(pairs, found):
    scalars = [
        (row[name], cells[name])
        for (_, row), (_, cells) in zip(pairs, found, strict=True)
        for name in row
        if isinstance(row[name], str | int | float | Decimal | datetime.date)
    ]
    return all(str(value) == cell for value, cell in scalars)


def holds_their_lines(pairs, found):
    def spelt(value):
        return value.decode() if isinstance(value, bytes) else str(value)

    return [line for _, line in found] == ["\t".join(map(spelt, pair)) for pair in pairs]


def holds_the_pairs(pairs, found):
    return repr(found) == repr(pairs)


@pytest.mark.parametrize(
    ("name", "make", "is_right", "may_refuse"),
    [
        ("Parquet", random_rows, holds_the_values, True),
        ("Avro", random_rows, holds_the_values, True),
        ("JsonLines", random_rows, holds_their_json, True),
        ("Csv", random_rows, holds_their_cells, False),
        ("Pairs", random_rows, holds_the_pairs, False),
        ("SequenceFile", random_pairs, holds_the_pairs, True),
        ("Text", random_pairs, holds_their_lines, False),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_the_number_of_splits_changes_no_value_and_no_error(
    tmp_path, name, make, is_right, may_refuse
):
    def outcome(pairs, count, folder):
        cuts = [len(pairs) * n // count for n in range(count + 1)]
        parts = [pairs[start:end] for start, end in pairwise(cuts)]
        try:
            write_parts(getattr(formats, f"{name}OutputFormat")(folder), *parts)
        except MapReduceError as error:
            # Of several faults, the one that is met first is named.
            return type(error).__name__
        options = {"delimiter": ","} if name == "Csv" else {}
        found = read(getattr(formats, f"{name}InputFormat")(folder, **options))
        assert is_right(pairs, found), (pairs, found)
        return repr([value for _, value in found])

    refused = Counter()
    for seed in range(CASES):
        pairs = make(random.Random(seed))
        whole, *cut = (outcome(pairs, count, tmp_path / f"{seed}-{count}") for count in (1, 2, 6))
        assert cut == [whole] * 2, pairs
        refused[not whole.startswith("[")] += 1
    assert refused[False] > CASES / 3
    assert may_refuse or not refused[True]
