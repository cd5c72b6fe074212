"""Keys and values that an earlier run stored unchanged."""

from collections.abc import Iterator
from typing import Any

from mr_dask.core.context import TaskContext
from mr_dask.core.errors import InputError, describe_place
from mr_dask.formats.pairs.layout import END_OF_BLOCK, checked_block
from mr_dask.protocol.file_input import FileInputFormat
from mr_dask.protocol.file_split import FileSplit
from mr_dask.protocol.pickled_blocks import unpickle_block


class PairsInputFormat(FileInputFormat[Any, Any]):
    """Reads what PairsOutputFormat wrote. Loading a pickle can run code: read only your own."""

    def create_record_reader(
        self, split: FileSplit, context: TaskContext
    ) -> Iterator[tuple[Any, Any]]:
        for offset, stored in split.records(END_OF_BLOCK):
            place = describe_place(split.path, offset)
            block = checked_block(stored, place)
            try:
                yield from unpickle_block(block)
            except (ImportError, AttributeError) as error:
                raise InputError(
                    f"{place}: a pair cannot be unpickled ({error}).\n"
                    "Make the modules that define its classes importable."
                ) from error
