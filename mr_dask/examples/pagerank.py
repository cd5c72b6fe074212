"""Rank pages, as a chain of jobs: python -m mr_dask.examples.pagerank LINKS OUTPUT

Each line of LINKS is a source and a target. As in the original formula, ranks start at 1, and a
page without links passes nothing on.
"""

import sys
from collections.abc import Iterable, Iterator

from mr_dask import Descending, Job
from mr_dask.formats import TextInputFormat, TextOutputFormat

DAMPING = 0.85
ROUNDS = 10

Page = tuple[float, list[str]]  # Its rank and its links.


def read_link(offset: int, line: str) -> Iterator[tuple[str, list[str]]]:
    source, target = line.split()
    yield source, [target]
    yield target, []


def gather_links(url: str, links: Iterable[list[str]]) -> Iterator[tuple[str, Page]]:
    yield url, (1.0, [target for targets in links for target in targets])


def share_rank(url: str, page: Page) -> Iterator[tuple[str, Page]]:
    rank, links = page
    yield url, (0.0, links)
    for target in links:
        yield target, (rank / len(links), [])


def add_shares(url: str, shares: Iterable[Page]) -> Iterator[tuple[str, Page]]:
    received, links = 0.0, []
    for share, targets in shares:
        received += share
        links += targets
    yield url, (1 - DAMPING + DAMPING * received, links)


def best_first(url: str, page: Page) -> Iterator[tuple[tuple[Descending, str], float]]:
    rank, _ = page
    yield (Descending(rank), url), rank


def show(key: tuple[Descending, str], ranks: Iterator[float]) -> Iterator[tuple[str, str]]:
    _, url = key
    yield url, f"{next(ranks):.4f}"


def pagerank(links: str, output: str) -> Job:
    pages = Job(TextInputFormat(links), read_link, gather_links, name="links")
    for number in range(1, ROUNDS + 1):
        pages = Job(pages, share_rank, add_shares, name=f"round {number}")
    return Job(pages, best_first, show, TextOutputFormat(output), num_reducers=1, name="ranking")


if __name__ == "__main__":
    pagerank(*sys.argv[1:]).run()
