"""Aggregators: against their mapper alone, against DuckDB, and the sketches' errors."""

import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.csv
import pyarrow.parquet
from distributed import Client

from benchmarks import answers, data
from benchmarks.harness import Bench, Trial
from benchmarks.limits import small_workers
from mr_dask import Aggregate, Count, CountDistinct, Job, Mean, Quantiles, batch_mapper
from mr_dask.formats import CsvInputFormat, NullOutputFormat, ParquetInputFormat

ROWS = 3_000_000
PAGES = 1_000
SHARES = [0.01, 0.5, 0.9, 0.99, 0.9999]
COUNT_AND_MEAN = Aggregate(n=Count(), ms=Mean())


def _requests(count: int) -> pyarrow.Table:
    """Pages, users and times are all skewed."""
    draw = np.random.default_rng(seed=0)
    pages = pyarrow.array([f"/page/{number}" for number in range(PAGES)])
    columns = {
        "page": pages.take(draw.zipf(1.2, count) % PAGES),
        "user": draw.zipf(1.05, count),
        "ms": np.round(draw.lognormal(4, 1.5, count), 3),
    }
    return pyarrow.table(columns)


def _csv(count: int) -> Path:
    plain = pyarrow.csv.WriteOptions(quoting_style="none")
    return data.kept(
        f"pages-{count}.csv", lambda path: pyarrow.csv.write_csv(_requests(count), path, plain)
    )


def _parquet(count: int) -> Path:
    def write(path: Path) -> None:
        pyarrow.parquet.write_table(_requests(count), path, row_group_size=250_000)

    return data.kept(f"pages-{count}.parquet", write)


def _means(count: int) -> dict[str, dict[str, float]]:
    groups = _requests(count).group_by("page").aggregate([("ms", "list")])
    times = (found.values.to_numpy() for found in groups["ms_list"])
    return {
        page: {"n": len(ms), "ms": math.fsum(ms) / len(ms)}
        for page, ms in zip(groups["page"].to_pylist(), times, strict=True)
    }


def page_and_time(offset: int, row: dict[str, str]) -> Iterator[tuple[str, float]]:
    yield row["page"], float(row["ms"])


@batch_mapper
def pages_and_times(batch: pyarrow.RecordBatch) -> Iterator[tuple[Any, Any]]:
    yield batch["page"], batch["ms"]


@batch_mapper
def under_one_key(batch: pyarrow.RecordBatch) -> Iterator[tuple[Any, Any]]:
    yield np.zeros(len(batch), int), batch


def _trial(client: Client, job: Job, expected: dict[str, Any] | None = None) -> Trial:
    def run() -> float:
        began = time.perf_counter()
        records = job.run(client).records
        seconds = time.perf_counter() - began
        if expected:
            answers.expect(dict(records) == expected, True, "Whether every mean is exact")
        return seconds

    return run


def aggregate_rows(bench: Bench) -> None:
    """A count and a mean of 3 million CSV rows, against reading them and calling the mapper."""
    count = bench.count(ROWS)
    source = CsvInputFormat(_csv(count), max_split_size="auto")
    dropping = Job(source, page_and_time, output=NullOutputFormat(), num_reducers=0)
    with bench.cluster() as client:
        job = _trial(client, Job(source, page_and_time, COUNT_AND_MEAN), _means(count))
        floor, ours = bench.compare(
            {"reading and mapping": _trial(client, dropping), "the job": job}
        )
    bench.target("Aggregate: time against reading and mapping", ours / floor, at_most=1.15)


def aggregate_batches(bench: Bench) -> None:
    """A count and a mean of 3 and 30 million Parquet rows by a batch mapper, against DuckDB."""
    import duckdb

    settings = {"threads": bench.workers, "autoinstall_known_extensions": False}
    with bench.cluster() as client, duckdb.connect(config=settings) as database:
        for millions in (3, 30):
            count = bench.count(millions * 1_000_000)
            path = _parquet(count)

            def query(path: Path = path, count: int = count) -> float:
                began = time.perf_counter()
                sql = "SELECT page, count(*), avg(ms) FROM read_parquet(?) GROUP BY page"
                rows = database.execute(sql, [str(path)]).fetchall()
                seconds = time.perf_counter() - began
                answers.expect(sum(row[1] for row in rows), count, "DuckDB's count")
                return seconds

            source = ParquetInputFormat(path, columns=["page", "ms"], max_split_size="auto")
            job = _trial(client, Job(source, pages_and_times, COUNT_AND_MEAN), _means(count))
            job()  # The workers import Arrow.
            rows = f"{millions} million rows"
            theirs, ours = bench.compare({f"DuckDB, {rows}": query, f"the job, {rows}": job})
            bench.target(f"Aggregate of {rows}: time against DuckDB", ours / theirs, at_most=2)


def sketches(bench: Bench) -> None:
    """Distinct users and quantiles of one key's 10 million skewed values, in workers of 512 MiB."""
    count = bench.count(10_000_000)
    source = ParquetInputFormat(_parquet(count), columns=["user", "ms"], max_split_size="auto")
    both = Aggregate(users=CountDistinct("user", approximate=True), ms=Quantiles(SHARES, "ms"))
    with small_workers(bench, "Sketching 10 million values") as client:
        result = Job(source, under_one_key, both).run(client)
    [(_, found)], table = result.records, _requests(count)
    users = len(table["user"].unique())
    true = np.quantile(table["ms"].to_numpy(), SHARES, method="lower")
    bench.figure("distinct users", f"{users:,}")
    bench.figure("bytes shuffled", f"{result.counters['MAP_OUTPUT_BYTES']:,}")
    error = 100 * abs(found["users"] / users - 1)
    bench.target("Approximate CountDistinct: error", error, at_most=2, unit="%")
    error = 100 * float(max(abs(found["ms"] / true - 1)))
    bench.target("Quantiles: greatest error", error, at_most=1, unit="%")
