"""dask.bag, on the same LocalCluster as mr_dask."""

import operator
from collections.abc import Iterator
from pathlib import Path

import dask.bag
from dask.bytes import read_bytes

from benchmarks.engines import Order


def lines(order: Order) -> dask.bag.Bag:
    return dask.bag.read_text(str(order.input), blocksize=order.block_size, encoding="utf-8")


def write(pairs: dask.bag.Bag, output: Path) -> None:
    rows = pairs.starmap(lambda key, value: f"{key}\t{value}")
    rows.to_textfiles(str(output / "part-*"), last_endline=True)


def wordcount(order: Order, output: Path) -> None:
    write(lines(order).map(str.split).flatten().frequencies(), output)


def index(order: Order, output: Path) -> None:
    # A bag has no byte offsets. Any number that is unique to its line gives the same answer.
    def words_and_lines(number: int, block: bytes) -> list[tuple[str, int]]:
        numbered = enumerate(block.decode().split("\n"), number << 32)
        return [(word, place) for place, line in numbered for word in line.split()]

    _, (blocks,) = read_bytes(str(order.input), b"\n", blocksize=order.block_size, sample=False)
    mapper = dask.delayed(words_and_lines)
    pairs = dask.bag.from_delayed([mapper(number, block) for number, block in enumerate(blocks)])
    groups = pairs.groupby(operator.itemgetter(0), shuffle="disk", npartitions=order.cores)
    write(groups.starmap(lambda word, found: (word, len({at for _, at in found}))), output)


def sort(order: Order, output: Path) -> None:
    # A bag cannot sort. Grouping by the first character makes ranges that can be sorted apart.
    def write_sorted(groups: Iterator[tuple[str, list[str]]]) -> list[None]:
        for first, group in groups:
            (output / f"part-{ord(first):03}").write_text("".join(sorted(group)))
        return []

    output.mkdir()
    groups = lines(order).groupby(operator.itemgetter(0), shuffle="disk", npartitions=order.cores)
    groups.map_partitions(write_sorted).compute()


if __name__ == "__main__":
    from mr_dask.cluster.client.local import local_cluster

    order = Order.from_command_line()
    job = {"wordcount": wordcount, "index": index, "sort": sort}[order.job]
    with local_cluster(order.cores):
        order.time_each(lambda output: job(order, output))
