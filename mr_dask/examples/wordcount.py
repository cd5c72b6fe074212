"""Count words: python -m mr_dask.examples.wordcount INPUT OUTPUT"""

import sys
from collections.abc import Iterator

from mr_dask import Job, Sum
from mr_dask.formats import TextInputFormat, TextOutputFormat


def count_words(offset: int, line: str) -> Iterator[tuple[str, int]]:
    for word in line.split():
        yield word, 1


def word_count(text: str, output: str) -> Job:
    return Job(
        input=TextInputFormat(text),
        mapper=count_words,
        combiner=Sum(),
        reducer=Sum(),
        output=TextOutputFormat(output),
    )


if __name__ == "__main__":
    word_count(*sys.argv[1:]).run()
