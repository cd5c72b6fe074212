"""Join two CSV tables: python -m mr_dask.examples.join CUSTOMERS ORDERS OUTPUT

Customers have the columns `id` and `name`; orders have `customer` and `item`. An order whose
customer is unknown is counted and left out.
"""

import sys
from collections.abc import Iterable, Iterator

from mr_dask import Job, task_context
from mr_dask.formats import CsvInputFormat, Join, TextOutputFormat


def item_by_customer(offset: int, row: dict[str, str]) -> Iterator[tuple[str, str]]:
    yield row["customer"], row["item"]


def name_by_id(offset: int, row: dict[str, str]) -> Iterator[tuple[str, str]]:
    yield row["id"], row["name"]


def pair_up(customer: str, matches: Iterable[tuple[str, str | None]]) -> Iterator[tuple[str, str]]:
    for item, name in matches:
        if name is None:
            task_context().increment("UNMATCHED_ORDERS")
        else:
            yield name, item


def join(customers: str, orders: str, output: str) -> Job:
    # One customer's names are held in memory, on the right, while the orders stream past.
    items = CsvInputFormat(orders), item_by_customer
    names = CsvInputFormat(customers), name_by_id
    return Job(Join(items, names, how="left"), reducer=pair_up, output=TextOutputFormat(output))


if __name__ == "__main__":
    join(*sys.argv[1:]).run()
