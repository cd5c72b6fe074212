"""Text of few distinct values, which is read as indices and spelled out by the kernel.

Arrow takes several times as long to spell it out as it reads.
"""

from collections.abc import Iterator, Sequence

import pyarrow
import pyarrow.parquet

from mr_dask.kernel.columns import Column, Kind, take_strings

# In a smaller batch, the calls would cost what is saved.
MIN_ROWS = 16_384
# A value that is not an index takes at least four bytes, and Arrow would have to hash it.
_MAX_BYTES_PER_VALUE = 2
# Arrow copies the dictionary for each batch.
_MAX_DICTIONARY_BYTES = 65_536
_READ_AS_INDICES = {"PLAIN", "PLAIN_DICTIONARY", "RLE_DICTIONARY", "RLE", "BIT_PACKED"}


def is_mostly_indices(chunk: pyarrow.parquet.ColumnChunkMetaData) -> bool:
    return bool(
        chunk.has_dictionary_page
        and chunk.num_values >= MIN_ROWS
        and chunk.total_uncompressed_size <= _MAX_BYTES_PER_VALUE * chunk.num_values
        and chunk.data_page_offset - chunk.dictionary_page_offset <= _MAX_DICTIONARY_BYTES
        and _READ_AS_INDICES.issuperset(chunk.encodings)
    )


def spelled_out(
    batch: pyarrow.RecordBatch, fields: Sequence[pyarrow.Field]
) -> Iterator[pyarrow.RecordBatch]:
    """With these fields in place of its dictionaries. Too much text for one batch makes several."""
    whole = batch
    for field in fields:
        if (strings := _strings(batch[field.name])) is None:
            yield from spelled_out(batch[: len(batch) // 2], fields)
            yield from spelled_out(batch[len(batch) // 2 :], fields)
            return
        whole = whole.set_column(batch.schema.get_field_index(field.name), field, strings)
    yield whole


def _strings(array: pyarrow.DictionaryArray) -> pyarrow.StringArray | None:
    words, indices = array.dictionary.cast("large_string"), array.indices.cast("int64")
    try:
        buffers = take_strings(
            Column(Kind.STRINGS, words, len(words)),
            Column(Kind.INTEGERS, indices, len(indices)),
            pyarrow.allocate_buffer,
        )
    except IndexError as error:
        raise pyarrow.ArrowInvalid(str(error)) from None
    if buffers is None:
        return None
    validity = indices.is_valid().buffers()[1] if indices.null_count else None
    return pyarrow.StringArray.from_buffers(len(array), *buffers, validity, indices.null_count)
