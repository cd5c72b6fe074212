"""Each job for mr_dask, with no setting given."""

import sys
from dataclasses import replace
from pathlib import Path

from benchmarks.everyday import DAMPING, ROUNDS, count_sessions, fit, score, summarize
from mr_dask import Job, Sum
from mr_dask.formats import (
    CsvInputFormat,
    JsonLinesInputFormat,
    MultipleInputs,
    ParquetInputFormat,
    TextInputFormat,
    TextOutputFormat,
)


def wordcount(source):
    def words(_, line):
        for word in line.split():
            yield word, 1

    return Job(TextInputFormat(source), words, Sum(), combiner=Sum())


def mean(source):
    def by_columns(_, row):
        yield (row["country"], row["product"]), (int(row["cents"]), 1)

    def add(key, totals):
        cents, counts = zip(*totals, strict=True)
        yield key, (sum(cents), sum(counts))

    def divide(key, totals):
        [(_, (cents, count))] = add(key, totals)
        yield key, cents / count

    return Job(CsvInputFormat(source / "orders.csv"), by_columns, divide, combiner=add)


def sessions(source):
    def by_user_and_time(_, event):
        yield (event["user"], event["time"]), event["time"]

    def count(group, times):
        yield group[0], count_sessions(times)

    return Job(JsonLinesInputFormat(source), by_user_and_time, count, group_prefix=1)


def join(source):
    def user(_, row):
        yield row["user"], row["name"]

    def order(_, row):
        yield row["user"], (row["id"], row["cents"])

    def with_name(_, values):
        if isinstance(name := next(values), str):
            for number, cents in values:
                yield number, f"{name} {cents}"

    users, orders = CsvInputFormat(source / "users.csv"), CsvInputFormat(source / "orders.csv")
    return Job(MultipleInputs([(users, user), (orders, order)]), reducer=with_name)


def regroup(source):
    def by_user(_, row):
        yield row["user"], row

    def summary(user, orders):
        yield user, summarize(list(orders))

    return Job(ParquetInputFormat(source), by_user, summary)


def pagerank(source):
    def link(_, line):
        yield line.split()

    def gather(page, targets):
        yield page, (1.0, " ".join(targets))

    def share(page, state):
        rank, links = state
        yield page, links
        targets = links.split()
        part = rank / len(targets)
        for target in targets:
            yield target, part

    def add(page, values):
        received = 0.0
        for value in values:
            if type(value) is float:
                received += value
            else:
                links = value
        yield page, (1 - DAMPING + DAMPING * received, links)

    pages = Job(TextInputFormat(source), link, gather)
    for _ in range(ROUNDS):
        pages = Job(pages, share, add)
    return Job(pages, lambda page, state: [(page, f"{state[0]:.3f}")], num_reducers=0)


def costly_region(source):
    return Job(TextInputFormat(source), lambda _, line: [score(line)], Sum(), combiner=Sum())


def costly_groups(source):
    def by_group(_, line):
        number = int(line.split(" ", 2)[1])
        yield number % 2000, number

    return Job(TextInputFormat(source), by_group, lambda group, numbers: [(group, fit(numbers))])


if __name__ == "__main__":
    name, source, output = sys.argv[1:]
    replace(globals()[name](Path(source)), output=TextOutputFormat(output)).run()
