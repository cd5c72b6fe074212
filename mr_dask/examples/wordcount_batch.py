"""Count words in Arrow batches: python -m mr_dask.examples.wordcount_batch INPUT OUTPUT"""

import sys
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from mr_dask import Job, Sum, batch_mapper
from mr_dask.formats import TextInputFormat, TextOutputFormat


@batch_mapper
def count_words(batch: pa.RecordBatch) -> Iterator[tuple[pa.Array, int]]:
    # Unlike str.split, Arrow finds an empty word in a blank line, and outside a space at an end.
    lines = pc.utf8_trim_whitespace(batch["value"])
    lines = lines.filter(pc.not_equal(lines, ""))
    # Both give the same words where the only white space is " ", and ASCII's is faster.
    is_plain = pc.all(pc.ascii_is_printable(lines)).as_py()
    split = pc.ascii_split_whitespace if is_plain else pc.utf8_split_whitespace
    yield split(lines).flatten(), 1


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
