"""List the files that hold each word: python -m mr_dask.examples.inverted_index INPUT OUTPUT"""

import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from mr_dask import Job, task_context
from mr_dask.formats import TextInputFormat, TextOutputFormat


def locate_words(offset: int, line: str) -> Iterator[tuple[str, str]]:
    file = PurePosixPath(task_context().split.path).name
    for word in re.findall(r"\w+", line.lower()):
        yield word, file


def drop_repeats(word: str, files: Iterable[str]) -> Iterator[tuple[str, str]]:
    for file in dict.fromkeys(files):
        yield word, file


def list_files(word: str, files: Iterable[str]) -> Iterator[tuple[str, str]]:
    yield word, ",".join(dict.fromkeys(files))


def inverted_index(text: str, output: str) -> Job:
    return Job(
        input=TextInputFormat(text),
        mapper=locate_words,
        combiner=drop_repeats,
        reducer=list_files,
        output=TextOutputFormat(output),
    )


if __name__ == "__main__":
    inverted_index(*sys.argv[1:]).run()
