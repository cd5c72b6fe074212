"""Count words in Arrow batches: python -m mr_dask.examples.wordcount_batch INPUT OUTPUT"""

import sys
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mr_dask import Job, Sum, batch_mapper
from mr_dask.formats import TextInputFormat, TextOutputFormat


@batch_mapper
def count_words(batch: pa.RecordBatch) -> Iterator[tuple[pa.Array, int]]:
    # Unlike str.split, Arrow gives an empty word where a line starts or ends with a space.
    words = pc.utf8_split_whitespace(batch["value"]).flatten()
    yield without_empty(words), 1


def without_empty(words: pa.Array) -> pa.Array:
    """As `words.filter(pc.not_equal(words, ""))`, but it drops offsets and copies no text."""
    _, offsets, text = words.buffers()
    width = np.int64 if words.type == pa.large_string() else np.int32
    edges = np.frombuffer(offsets, width)[words.offset :][: len(words) + 1]
    edges = np.append(edges[:1], edges[1:].compress(edges[1:] != edges[:-1]))
    return pa.Array.from_buffers(words.type, len(edges) - 1, [None, pa.py_buffer(edges), text])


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
