"""Each job as a plain loop on one core, with all its data in memory."""

import csv
import json
import sys
from collections import Counter, defaultdict
from pathlib import Path

from benchmarks.everyday import DAMPING, ROUNDS, count_sessions, fit, score, summarize


def wordcount(source):
    counts = Counter()
    with open(source) as lines:
        for line in lines:
            counts.update(line.split())
    return sorted(counts.items())


def mean(source):
    totals = defaultdict(lambda: [0, 0])
    with open(source / "orders.csv", newline="") as file:
        for row in csv.DictReader(file):
            total = totals[row["country"], row["product"]]
            total[0] += int(row["cents"])
            total[1] += 1
    return [(key, cents / count) for key, (cents, count) in sorted(totals.items())]


def sessions(source):
    times = defaultdict(list)
    with open(source) as lines:
        for event in map(json.loads, lines):
            times[event["user"]].append(event["time"])
    return [(user, count_sessions(sorted(times[user]))) for user in sorted(times)]


def join(source):
    with open(source / "users.csv", newline="") as file:
        names = {row["user"]: row["name"] for row in csv.DictReader(file)}
    with open(source / "orders.csv", newline="") as file:
        for row in csv.DictReader(file):
            if row["user"] in names:
                yield row["id"], f"{names[row['user']]} {row['cents']}"


def regroup(source):
    import pyarrow.parquet

    orders = defaultdict(list)
    for batch in pyarrow.parquet.ParquetFile(source).iter_batches():
        for row in batch.to_pylist():
            orders[row["user"]].append(row)
    return [(user, summarize(orders[user])) for user in sorted(orders)]


def pagerank(source):
    links = defaultdict(list)
    with open(source) as lines:
        for page, target in map(str.split, lines):
            links[page].append(target)
    ranks = dict.fromkeys(links, 1.0)
    for _ in range(ROUNDS):
        received = dict.fromkeys(links, 0.0)
        for page, targets in links.items():
            share = ranks[page] / len(targets)
            for target in targets:
                received[target] += share
        ranks = {page: 1 - DAMPING + DAMPING * total for page, total in received.items()}
    return [(page, f"{rank:.3f}") for page, rank in sorted(ranks.items())]


def costly_region(source):
    totals = Counter()
    with open(source) as lines:
        for kind, points in map(score, lines):
            totals[kind] += points
    return sorted(totals.items())


def costly_groups(source):
    numbers = defaultdict(list)
    with open(source) as lines:
        for line in lines:
            number = int(line.split(" ", 2)[1])
            numbers[number % 2000].append(number)
    return [(group, fit(numbers[group])) for group in sorted(numbers)]


if __name__ == "__main__":
    name, source, output = sys.argv[1:]
    Path(output).mkdir()
    with Path(output, "part-0").open("w") as part:
        part.writelines(f"{key}\t{value}\n" for key, value in globals()[name](Path(source)))
