"""Each job on PySpark's RDDs, which get a partition for each core."""

import csv
import json
import operator
import os
import sys
import tempfile
from pathlib import Path

from pyspark.sql import SparkSession

from benchmarks.everyday import DAMPING, ROUNDS, count_sessions, fit, score, summarize


def lines_of(path):
    return spark.sparkContext.textFile(str(path), os.cpu_count())


def rows_of(path):
    with path.open() as file:
        header = file.readline().strip()
    body = lines_of(path).filter(lambda line: line != header)
    return body.mapPartitions(lambda lines: csv.DictReader(lines, header.split(",")))


def wordcount(source):
    pairs = lines_of(source).flatMap(lambda line: [(word, 1) for word in line.split()])
    return pairs.reduceByKey(operator.add)


def mean(source):
    rows = rows_of(source / "orders.csv")
    pairs = rows.map(lambda row: ((row["country"], row["product"]), (int(row["cents"]), 1)))
    totals = pairs.reduceByKey(lambda a, b: (a[0] + b[0], a[1] + b[1]))
    return totals.mapValues(lambda total: total[0] / total[1])


def sessions(source):
    pairs = lines_of(source).map(json.loads).map(lambda event: (event["user"], event["time"]))
    return pairs.groupByKey().mapValues(lambda times: count_sessions(sorted(times)))


def join(source):
    users = rows_of(source / "users.csv").map(lambda row: (row["user"], row["name"]))
    orders = rows_of(source / "orders.csv").map(
        lambda row: (row["user"], (row["id"], row["cents"]))
    )
    return orders.join(users).values().map(lambda both: (both[0][0], f"{both[1]} {both[0][1]}"))


def regroup(source):
    pairs = spark.read.parquet(str(source)).rdd.map(lambda row: (row["user"], row.asDict()))
    return pairs.groupByKey().mapValues(lambda orders: summarize(list(orders)))


def pagerank(source):
    def shares(item):
        page, (targets, rank) = item
        return [(page, 0.0), *((target, rank / len(targets)) for target in targets)]

    links = lines_of(source).map(str.split).groupByKey().mapValues(list).cache()
    ranks = links.mapValues(lambda _: 1.0)
    for _ in range(ROUNDS):
        received = (
            links.join(ranks).flatMap(shares).reduceByKey(operator.add, links.getNumPartitions())
        )
        ranks = received.mapValues(lambda total: 1 - DAMPING + DAMPING * total)
    return ranks.mapValues(lambda rank: f"{rank:.3f}")


def costly_region(source):
    return lines_of(source).map(score).reduceByKey(operator.add)


def costly_groups(source):
    numbers = lines_of(source).map(lambda line: int(line.split(" ", 2)[1]))
    return numbers.groupBy(lambda number: number % 2000).mapValues(fit)


if __name__ == "__main__":
    name, source, output = sys.argv[1:]
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    settings = {
        "spark.driver.memory": "4g",
        "spark.python.worker.memory": "2g",
        "spark.local.dir": tempfile.gettempdir(),
        "spark.ui.enabled": "false",
    }
    with SparkSession.builder.master("local[*]").config(map=settings).getOrCreate() as spark:
        pairs = globals()[name](Path(source))
        pairs.map(lambda pair: f"{pair[0]}\t{pair[1]}").saveAsTextFile(output)
