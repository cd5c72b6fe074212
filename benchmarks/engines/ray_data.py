"""Ray Data. Its functions take batches, which is how Ray advises that it be used."""

import os
import uuid
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

import pyarrow
import ray
from ray.data.aggregate import CountDistinct, Sum

from benchmarks.engines import Order


def lines(order: Order) -> ray.data.Dataset:
    return ray.data.read_text(str(order.input))


def in_batches(rows: ray.data.Dataset, function: Callable) -> ray.data.Dataset:
    return rows.map_batches(function, batch_format="pyarrow", batch_size=None)


def totals(order: Order, count: Callable[[list[str]], Counter[str]]) -> Iterable[pyarrow.Table]:
    def counted(batch: pyarrow.Table) -> pyarrow.Table:
        counts = count(batch["text"].to_pylist())
        return pyarrow.table({"word": list(counts), "n": list(counts.values())})

    return batches(
        in_batches(lines(order), counted).groupby("word", order.cores).aggregate(Sum("n"))
    )


def batches(rows: ray.data.Dataset) -> Iterable[pyarrow.Table]:
    return rows.iter_batches(batch_format="pyarrow", batch_size=None)


def wordcount(order: Order) -> Iterable[pyarrow.Table]:
    return totals(order, lambda texts: Counter(word for line in texts for word in line.split()))


def index(order: Order) -> Iterable[pyarrow.Table]:
    # It has no byte offsets. Any number that is unique to its line gives the same answer.
    def words_and_lines(batch: pyarrow.Table) -> pyarrow.Table:
        numbered = enumerate(batch["text"].to_pylist(), uuid.uuid4().int % 2**62)
        pairs = [(word, place) for place, line in numbered for word in line.split()]
        return pyarrow.table(list(zip(*pairs, strict=True)), names=["word", "line"])

    groups = in_batches(lines(order), words_and_lines).groupby("word", order.cores)
    return batches(groups.aggregate(CountDistinct("line")))


def sort(order: Order) -> Iterable[pyarrow.Table]:
    return batches(lines(order).sort("text"))


def write(tables: Iterable[pyarrow.Table], output: Path) -> None:
    output.mkdir()
    with (output / "part-0").open("w") as file:
        for table in tables:
            rows = zip(*(map(str, column.to_pylist()) for column in table.columns), strict=True)
            file.writelines("\t".join(row) + "\n" for row in rows)


if __name__ == "__main__":
    order = Order.from_command_line()
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    job = {"wordcount": wordcount, "index": index, "sort": sort}[order.job]
    options = {"include_dashboard": False, "log_to_driver": False, "_node_ip_address": "127.0.0.1"}
    with ray.init("local", num_cpus=order.cores, **options):
        ray.data.DataContext.get_current().enable_progress_bars = False
        order.time_each(lambda output: write(job(order), output))
