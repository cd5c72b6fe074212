import pickle
import random
from collections import Counter
from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from mr_dask import Aggregate, Count, CountDistinct, Mean, Quantiles, TopK, UsageError
from mr_dask.aggregators.sides import MapSide, ReduceSide
from mr_dask.kernel.calls import Calls, Pulse
from mr_dask.tasks.batches import ColumnPairs

EVERYTHING = Aggregate(
    n=Count(), mean=Mean(), top=TopK(1), about=CountDistinct(approximate=True), q=Quantiles([1])
)
KEYS = {
    "text": lambda n: "k" * (n % 40),
    "short text": lambda n: f"{n % 7}{n:015}"[: n % 17].replace("1", "\0"),
    "long text": lambda n: "k" * (n % 3 * 20_000),
    "text and nulls": lambda n: str(n) if n else None,
    "one key": lambda n: 0,
    "numbers": lambda n: n * 2**40,
    "moments": lambda n: datetime(1 + n, 1, 1),
    "decimals": lambda n: Decimal(n) / 10,
}


@pytest.mark.parametrize("budget", [50_000, 1 << 26])
@pytest.mark.parametrize("kind", KEYS)
def test_each_row_reaches_its_keys_states_however_often_the_table_drains(kind, budget):
    draw = random.Random(0)
    keys = [KEYS[kind](draw.randrange(200)) for _ in range(2_000)]
    columns = ColumnPairs(pa.array(keys)[3:], pa.array(range(2_000))[3:]).columns()
    table, rows, done = MapSide(EVERYTHING).new_table(pickle, budget, 1 << 28), {}, 0
    while done < 1_997:
        done = table.add_columns(*columns, done)
        for key, row in table.drain():
            rows.setdefault(key, []).append(row)
    found = dict(pair for key in rows for pair in ReduceSide(EVERYTHING)(key, rows[key]))
    assert {key: found[key]["n"] for key in found} == Counter(keys[3:])
    last = {key: [place] for place, key in enumerate(keys) if place >= 3}
    assert {key: found[key]["top"] for key in found} == last
    assert (table.drained > len(found)) == (budget == 50_000)


@pytest.mark.parametrize("pair", [("k" * 100_000, 1), ("k", ["v" * 1_000] * 100)])
def test_a_pair_past_the_limit_is_refused(pair):
    table = MapSide(TopK(1)).new_table(pickle, 1 << 20, 10_000)
    with pytest.raises(UsageError, match="max-record-size"):
        table.add_pairs(Calls([pair], None, "mapper", Pulse()))
