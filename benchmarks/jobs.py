"""The mr_dask jobs that are measured. Each takes its output last."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import xxhash

from mr_dask import InputFormat, Job, Sum, TotalOrderPartitioner
from mr_dask.examples.wordcount import count_words
from mr_dask.formats import KeyValueTextInputFormat, TextInputFormat, TextOutputFormat

NEEDLE = "horse"


def lines(path: Path | str, **options: Any) -> InputFormat:
    return TextInputFormat(str(path), **options)


def word_count(
    source: InputFormat,
    output: Path,
    *,
    mapper: Any = count_words,
    add: Any = None,
    reducers: int | None = None,
) -> Job:
    add = add or Sum()
    return Job(source, mapper, add, TextOutputFormat(output), combiner=add, num_reducers=reducers)


def count_words_in_row(offset: int, row: dict[str, str]) -> Iterator[tuple[str, int]]:
    for word in row["text"].split():
        yield word, 1


def count_matches(offset: int, line: str) -> list[tuple[str, int]] | None:
    return [(NEEDLE, 1)] if NEEDLE in line else None


def add_in_python(word: str, counts: Iterable[int]) -> Iterator[tuple[str, int]]:
    yield word, sum(counts)


def batch_word_count(source: InputFormat, output: Path, *, reducers: int | None = None) -> Job:
    # Imported here so that the other jobs' processes do not pay for Arrow.
    from mr_dask.examples.wordcount_batch import count_words

    return word_count(source, output, mapper=count_words, reducers=reducers)


def words_and_offsets(offset: int, line: str) -> Iterator[tuple[str, int]]:
    for word in line.split():
        yield word, offset


def count_distinct(word: str, offsets: Iterable[int]) -> Iterator[tuple[str, int]]:
    yield word, len(set(offsets))


def index(source: InputFormat, output: Path, *, reducers: int | None = None) -> Job:
    return Job(
        source, words_and_offsets, count_distinct, TextOutputFormat(output), num_reducers=reducers
    )


def under_one_key(offset: int, line: bytes) -> Iterator[tuple[str, bytes]]:
    yield "all", line


def digest_lines(key: str, values: Iterable[bytes]) -> Iterator[tuple[str, str]]:
    digest = xxhash.xxh3_64()
    for line in values:
        digest.update(line + b"\n")
    yield key, digest.hexdigest()


def one_key(source: InputFormat, output: Path) -> Job:
    return Job(source, under_one_key, digest_lines, TextOutputFormat(output))


def sort(
    path: Path, output: Path, *, block_size: int | None = None, reducers: int | None = None
) -> Job:
    return Job(
        KeyValueTextInputFormat(path, block_size=block_size),
        output=TextOutputFormat(output),
        partitioner=TotalOrderPartitioner(),
        num_reducers=reducers,
    )
