"""The input of an MRJob's first step, as mrjob's own runners read it."""

from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from mr_dask.core.context import TaskContext
from mr_dask.formats.text_input import TextInputFormat
from mr_dask.protocol.file_input import AUTO, FileInputFormat
from mr_dask.protocol.file_split import FileSplit
from mr_dask.storage.status import FileStatus


def input_of(
    first_step: Mapping[str, Any], paths: Sequence[str], options: Mapping[str, Any]
) -> FileInputFormat[Any, Any]:
    """Subfolders are read, only LF ends a line, and every core gets a split."""
    options = {"recursive": True, **options}
    if first_step.get("input_manifest"):
        options["compression"] = None
        return RawFiles(paths, **options)
    if options.keys().isdisjoint({"block_size", "max_split_size"}):
        options["max_split_size"] = AUTO
    return WholeLines(paths, delimiter="\n", encoding=None, **options)


class WholeLines(TextInputFormat):
    """A byte order mark stays in a file's first line."""

    def create_batch_reader(
        self, split: FileSplit, context: TaskContext
    ) -> Iterator[pa.RecordBatch]:
        for batch in super().create_batch_reader(split, context):
            if len(batch) and batch["key"][0].as_py() == 0 and _has_mark(split):
                first = pa.array([BOM_UTF8 + batch["value"][0].as_py()], batch["value"].type)
                batch = batch.set_column(1, "value", pa.concat_arrays([first, batch["value"][1:]]))
            yield batch


def _has_mark(split: FileSplit) -> bool:
    with replace(split, start=0, length=0, whole=False).open() as stream:
        return stream.read(len(BOM_UTF8)) == BOM_UTF8


class RawFiles(FileInputFormat[None, bytes]):
    """A task for each file, which its `mapper_raw` reads by itself."""

    def is_splittable(self, file: FileStatus) -> bool:
        return False

    def create_record_reader(self, split: FileSplit, context: TaskContext) -> Iterator[Any]:
        yield None, b""
