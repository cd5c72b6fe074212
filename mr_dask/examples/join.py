"""Join two CSV tables: python -m mr_dask.examples.join CUSTOMERS ORDERS OUTPUT

Customers have the columns `id` and `name`; orders have `customer` and `item`. An order whose
customer is unknown is counted and left out.
"""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

from mr_dask import Job, task_context
from mr_dask.formats import CsvInputFormat, MultipleInputs, TextOutputFormat

# Customers sort first, so the reducer holds one customer's names while the orders stream past.
CUSTOMER, ORDER = 0, 1


def tag_customer(offset: int, row: dict[str, str]) -> Iterator[tuple[tuple[str, int], str]]:
    yield (row["id"], CUSTOMER), row["name"]


def tag_order(offset: int, row: dict[str, str]) -> Iterator[tuple[tuple[str, int], str]]:
    yield (row["customer"], ORDER), row["item"]


def pair_up(group: tuple[str], values: Any) -> Iterable[tuple[str, str]]:
    names = []
    for (_, table), value in values.with_keys():
        if table == CUSTOMER:
            names.append(value)
        elif names:
            yield from ((name, value) for name in names)
        else:
            task_context().increment("UNMATCHED_ORDERS")


def join(customers: str, orders: str, output: str) -> Job:
    return Job(
        input=MultipleInputs(
            [(CsvInputFormat(customers), tag_customer), (CsvInputFormat(orders), tag_order)]
        ),
        group_prefix=1,
        reducer=pair_up,
        output=TextOutputFormat(output),
    )


if __name__ == "__main__":
    join(*sys.argv[1:]).run()
