"""Prepare a corpus: python -m mr_dask.examples.corpus DOCUMENTS OUTPUT

DOCUMENTS is JSON Lines, with a unique `id` and a `text`. Short documents are removed, then exact
copies, then near copies by MinHash. OUTPUT gets `kept`, `removed`, `statistics` and a checkpoint.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from hashlib import sha256
from typing import Any

import numpy
from xxhash import xxh3_64_intdigest as hash64

from mr_dask import Aggregate, Count, Job, JobResult, Mean, Sum, task_context
from mr_dask.formats import Join, JsonLinesInputFormat, JsonLinesOutputFormat, NullOutputFormat

MIN_WORDS, SHINGLE_WORDS = 20, 5
# Two texts are likely to agree on a whole band once they share about 70 % of their shingles.
BANDS, ROWS = 16, 8
MULTIPLIERS = numpy.array([hash64(b"%d" % n) | 1 for n in range(BANDS * ROWS)], numpy.uint64)

Document = dict[str, Any]
Node = tuple[Any, list[Any]]  # The least id that it has heard of, and its neighbours.


def by_content(offset: int, document: Document) -> Iterator[tuple[bytes, Document]]:
    yield sha256(" ".join(document["text"].lower().split()).encode()).digest(), document


def judge(digest: bytes, copies: Iterator[Document]) -> Iterator[tuple[Any, tuple[str, Document]]]:
    for place, document in enumerate(copies):
        is_short = len(document["text"].split()) < MIN_WORDS
        yield document["id"], ("short" if is_short else "copy" if place else "kept", document)


def bands_of(text: str) -> list[tuple[int, bytes]]:
    words = text.lower().split()
    starts = range(len(words) - SHINGLE_WORDS + 1)
    shingles = [hash64(" ".join(words[at : at + SHINGLE_WORDS]).encode()) for at in starts]
    signature = numpy.outer(numpy.array(shingles, numpy.uint64), MULTIPLIERS).min(axis=0)
    return [(band, rows.tobytes()) for band, rows in enumerate(signature.reshape(BANDS, ROWS))]


def by_band(id: Any, judged: tuple[str, Document]) -> list[tuple[tuple[int, bytes], Any]]:
    verdict, document = judged
    return [(band, id) for band in bands_of(document["text"])] if verdict == "kept" else []


def link(band: tuple[int, bytes], ids: Iterator[Any]) -> Iterator[tuple[Any, Node]]:
    first = next(ids)
    for other in ids:
        yield from [(first, (first, [other])), (other, (other, [first]))]


def tell_neighbours(id: Any, node: Node) -> list[tuple[Any, Node]]:
    least, neighbours = node
    return [(id, node), *((neighbour, (least, [])) for neighbour in neighbours)]


def take_least(id: Any, nodes: Iterator[Node]) -> Iterator[tuple[Any, Node]]:
    heard = list(nodes)
    least = min(each for each, _ in heard)
    task_context().increment("CHANGED", any(least < each for each, is_own in heard if is_own))
    yield id, (least, sorted({id for _, neighbours in heard for id in neighbours}))


def sort_out(id: Any, match: tuple[tuple[str, Document], Node | None]) -> Iterator[tuple[str, int]]:
    (verdict, document), node = match
    verdict = "near copy" if node and node[0] != id else verdict
    if verdict == "kept":
        task_context().write("kept", None, document)
    else:
        task_context().write("removed", None, document | {"reason": verdict})
    yield verdict, len(document["text"].split())


def prepare(documents: str, output: str, scheduler: Any = None) -> JobResult:
    def folder(name: str) -> JsonLinesOutputFormat:
        return JsonLinesOutputFormat(f"{output}/{name}")

    judged = Job(JsonLinesInputFormat(documents), by_content, judge, name="copies")
    graph = Job(judged, by_band, link, name="minhash")
    checkpoint, changed = f"{output}/checkpoint", 1
    # Each run finds the earlier rounds in the checkpoint, and so adds only one.
    while changed:
        graph = Job(graph, tell_neighbours, take_least, name="round")
        result = replace(graph, output=NullOutputFormat()).run(scheduler, checkpoint=checkpoint)
        changed = result.counters["CHANGED"]
    totals = Aggregate(documents=Count(), words=Sum(), mean_words=Mean())
    sides = {"kept": folder("kept"), "removed": folder("removed")}
    matched = Join(judged, graph, how="left")
    job = Job(matched, sort_out, totals, folder("statistics"), side_outputs=sides)
    return job.run(scheduler, checkpoint=checkpoint)


if __name__ == "__main__":
    prepare(*sys.argv[1:])
