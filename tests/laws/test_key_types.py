"""Keys of the rarer types, through whole jobs."""

import csv
import enum
import json
import random
from datetime import datetime, time, timedelta
from decimal import Decimal
from http import HTTPMethod, HTTPStatus
from typing import NamedTuple
from uuid import UUID

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.dividing import divide_at_random
from support.model import assert_same, listed, run_spilling

from mr_dask import (
    Count,
    Descending,
    Job,
    JobFailedError,
    Sum,
    TotalOrderPartitioner,
    batch_mapper,
)
from mr_dask.formats import (
    CsvOutputFormat,
    IterableInputFormat,
    JsonLinesOutputFormat,
    ParquetInputFormat,
    ParquetOutputFormat,
)

pytestmark = pytest.mark.compatibility


class Place(NamedTuple):
    country: object
    city: object


NOON = datetime(2026, 1, 1, 12)
FAMILIES = {
    "numbers": [0.1, Decimal("0.1"), Decimal("0.50"), 0.5, 200, HTTPStatus.OK, Decimal("-1e30")],
    "text": [*HTTPMethod, "GET", "a"],
    "moments": [NOON, *(pd.Timestamp(NOON) + pd.Timedelta(n, "ns") for n in (-1, 0, 1, 1000))],
    "lengths": [timedelta(-1), timedelta(0), pd.Timedelta(0), pd.Timedelta(-1), timedelta.max],
    "times": [time(), time(0, 0, 0, 1), time(fold=1), time.max],
    "ids": [UUID(int=number) for number in (0, 1, 2**64, 2**128 - 1)],
    "tuples": [Place("fr", 2), ("fr", 2), Place("de", Decimal(9)), ("fr",)],
}


def in_a_dict(pairs):
    groups = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return sorted(groups.items())


@pytest.mark.parametrize("family", FAMILIES)
def test_keys_group_as_in_a_dict_and_sort_as_in_python(family):
    draw, choices = random.Random(family), FAMILIES[family]
    for make in (lambda a, b: a, lambda a, b: (Descending(a), b)):
        pairs = [(make(*draw.choices(choices, k=2)), n) for n in range(600)]
        source, expected = IterableInputFormat(pairs, 3), in_a_dict(pairs)
        job = Job(source, None, listed, partitioner=TotalOrderPartitioner(), num_reducers=2)
        assert_same(run_spilling(job).records, expected)
        counts = Job(source, None, Count(), num_reducers=3).run("synchronous").records
        assert_same(sorted(counts), [(key, len(values)) for key, values in expected])


def test_a_scripts_own_types_reach_the_reducer_and_the_client(threads, monkeypatch, tmp_path):
    Side = enum.Enum("Side", "RIGHT LEFT")  # noqa: N806
    Seat = NamedTuple("Seat", [("side", Side), ("row", int)])  # noqa: UP014

    def seats(number, _):
        yield Seat(Side(1 + number % 2), number % 3), 1

    def only_left(seat, ones):
        if type(seat) is Seat and seat.side is Side.LEFT:
            yield seat, sum(ones)

    divide_at_random(monkeypatch, 0)
    job = Job(IterableInputFormat(enumerate(range(120)), 2), seats, only_left, combiner=Sum())
    for _ in range(2):
        result = job.run(threads, checkpoint=tmp_path / "kept")
        assert result.records == [((Side.LEFT, row), 20) for row in range(3)]
        assert {type(seat) for seat, _ in result.records} == {Seat}
    assert result.counters["REUSED_TASKS"] > 0


def test_two_enums_of_one_name_are_refused():
    twins = [enum.Enum("Side", "LEFT").LEFT for _ in range(2)]
    job = Job(IterableInputFormat([(0, 0), (1, 0)]), lambda n, _: [(twins[n], 1)], Sum())
    with pytest.raises(JobFailedError, match="two enums named Side"):
        job.run("synchronous")


COLUMNS = {
    "price": pa.array([Decimal("0.10"), Decimal("-2.25")]),
    "at": pa.array([1, 2000], pa.timestamp("ns", "UTC")),
    "took": pa.array([1, 2000], pa.duration("ns")),
    "clock": pa.array([time(1), time(0, 0, 1)]),
    "id": pa.array([UUID(int=2).bytes, UUID(int=1).bytes], pa.uuid()),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_what_parquet_gives_is_a_key_that_parquet_takes(tmp_path, name):
    pq.write_table(pa.table(COLUMNS).take([0, 1, 0]), tmp_path / "in.parquet")
    source = ParquetInputFormat(tmp_path / "in.parquet")
    by_row = Job(source, lambda _, row: [(row[name], 1)], Count())
    by_batch = Job(source, batch_mapper(lambda batch: [(batch[name], 1)]), Count())
    expected = sorted(zip(COLUMNS[name].to_pylist(), (2, 1), strict=True))
    assert by_row.run("synchronous").records == expected
    assert_same(by_batch.run("synchronous").records, by_row.run("synchronous").records)
    Job(by_row, output=ParquetOutputFormat(tmp_path / "out")).run("synchronous")
    assert pq.read_table(tmp_path / "out")["key"].to_pylist() == [key for key, _ in expected]


@pytest.mark.parametrize(
    "mapper",
    [
        lambda key, value: [(Place(key, value), 1)],
        batch_mapper(lambda batch: [(Place(batch["key"], batch["value"]), 1)]),
    ],
)
@pytest.mark.parametrize(
    ("output", "read"),
    [
        (ParquetOutputFormat, lambda part: pq.read_table(part).to_pylist()[0]),
        (JsonLinesOutputFormat, lambda part: json.loads(part.read_text())),
        (CsvOutputFormat, lambda part: next(csv.DictReader(part.read_text().splitlines()))),
    ],
)
def test_a_named_tuples_fields_name_its_columns(tmp_path, mapper, output, read):
    source = IterableInputFormat([("fr", "Lyon")] * 2)
    Job(source, mapper, Count(), output(tmp_path / "out")).run("synchronous")
    [part] = (tmp_path / "out").glob("part-*")
    row = {name: str(cell) for name, cell in read(part).items()}
    assert row == {"country": "fr", "city": "Lyon", "value": "2"}


@pytest.mark.parametrize("partition_by", [None, ["country"]])
def test_a_table_holds_an_enums_value(tmp_path, partition_by):
    Code = enum.Enum("Code", {"FRANCE": 33, "LYON": "69"})  # noqa: N806
    source = IterableInputFormat([(Place(Code.FRANCE, Code.LYON), 0)])
    output = ParquetOutputFormat(tmp_path / "out", partition_by=partition_by)
    Job(source, None, Count(), output).run("synchronous")
    assert pq.read_table(tmp_path / "out").to_pylist() == [
        {"country": 33, "city": "69", "value": 1}
    ]
