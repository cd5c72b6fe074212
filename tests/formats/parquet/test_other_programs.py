"""Spark, DuckDB and pyarrow read our partitioned Parquet, and we read Spark's."""

import datetime
import json
import os
import shutil
import subprocess
import sys
from decimal import Decimal
from operator import itemgetter
from pathlib import Path

import duckdb
import pyarrow.dataset
import pyarrow.parquet
import pytest
from support.outputs import write_parts
from support.requirements import JARS, require
from support.tables import values

from mr_dask.core.plain import MapItems
from mr_dask.formats import ParquetInputFormat, ParquetOutputFormat

KEYS = [
    "5€",
    "l\u2019été",
    "日本 🙂",
    "a/b",
    "a b+c",
    "100%",
    "a%2Fb",
    "x=y",
    "[1]*?",
    "..",
    "_x",
    None,
]
NOON = datetime.datetime(2026, 1, 1, 12, tzinfo=datetime.UTC)
CELLS = {"at": NOON, "price": Decimal("1.25"), "tags": MapItems([("a", 1)]), "in": {"x": [1]}}
ROWS = [{"n": n, **CELLS, "k": key} for n, key in enumerate(KEYS)]
SPARKS_QUERY = """
    SELECT timestamp'9999-12-31 23:59:59.999999' AS last, array(timestamp'1600-01-01') AS early,
        timestamp_ntz'2026-01-01 12:00' AS local, date'2026-01-01' AS day, 1.25BD AS price,
        map('a', 1) AS tags, named_struct('x', X'FF') AS nested, k, 2026 AS year
    FROM VALUES ('5€ a/b%:+'), (NULL) AS keys(k)
"""


def in_order(rows):
    return sorted(rows, key=itemgetter("n"))


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables") / "ours"
    write_parts(ParquetOutputFormat(folder, partition_by="k"), [(None, row) for row in ROWS], [])
    return folder


@pytest.fixture(scope="module")
def spark(ours):
    """Our rows as Spark reads them, in JSON, and a table that it wrote. One JVM does both."""
    home = JARS.resolve().parent
    py4j = list(home.glob("python/lib/py4j-*.zip"))
    require(
        shutil.which("java") and py4j,
        "Install Java (17 or later), and set MR_DASK_HADOOP_JARS to the jars folder of pyspark.",
    )
    theirs = ours.with_name("theirs")
    environment = {
        "PYTHONPATH": os.pathsep.join(map(str, [home.parent, *py4j])),
        "SPARK_HOME": str(home),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_SUBMIT_OPTS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        # Java spells file names as the locale does.
        "LC_ALL": "C.UTF-8",
    }
    script = Path(__file__).with_name("spark_script.py")
    command = [sys.executable, script, ours, theirs, SPARKS_QUERY]
    printed = subprocess.check_output(command, env=os.environ | environment, cwd=ours.parent)
    return json.loads(printed.splitlines()[-1]), theirs


def test_pyarrow_reads_our_table(ours):
    table = pyarrow.dataset.dataset(ours, partitioning="hive").to_table()
    assert in_order(table.to_pylist()) == in_order(values(ParquetInputFormat(ours))) == ROWS


def test_duckdb_reads_our_table(ours):
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        found = database.read_parquet(f"{ours}/*/*.parquet", hive_partitioning=True)
        assert in_order(found.to_arrow_table().to_pylist()) == ROWS


def test_spark_reads_our_table_and_we_read_sparks(spark):
    rows, theirs = spark
    cells = {"at": "2026-01-01T12:00:00.000Z", "price": 1.25, "tags": {"a": 1}}
    assert in_order({"k": None} | row for row in rows) == [row | cells for row in ROWS]

    stored = pyarrow.parquet.read_metadata(next(theirs.rglob("*.parquet"))).schema
    assert stored.column(0).physical_type == "INT96"
    row = {
        "last": datetime.datetime.max,
        "early": [datetime.datetime(1600, 1, 1)],
        "local": NOON.replace(tzinfo=None),
        "day": NOON.date(),
        "price": Decimal("1.25"),
        "tags": [("a", 1)],
        "nested": {"x": b"\xff"},
    }
    expected = [row | {"k": key, "year": 2026} for key in ("5€ a/b%:+", None)]
    assert repr(values(ParquetInputFormat(theirs))) == repr(expected)
