"""The mr_dask jobs that are measured. Each takes its output last."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from mr_dask import InputFormat, Job, Sum, TotalOrderPartitioner
from mr_dask.examples.wordcount import count_words
from mr_dask.formats import KeyValueTextInputFormat, TextInputFormat, TextOutputFormat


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


def sort(
    path: Path, output: Path, *, block_size: int | None = None, reducers: int | None = None
) -> Job:
    return Job(
        KeyValueTextInputFormat(path, block_size=block_size),
        output=TextOutputFormat(output),
        partitioner=TotalOrderPartitioner(),
        num_reducers=reducers,
    )
