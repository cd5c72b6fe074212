"""The batches of one Parquet file's row groups."""

from collections.abc import Iterator, Sequence
from typing import BinaryIO

import pyarrow
import pyarrow.compute
import pyarrow.parquet

from mr_dask.formats.common.arrow_types import leaves

# What 64 bits of nanoseconds can count, in microseconds either side of 1970.
_RANGE_OF_NANOSECONDS = 2**63 // 1000


class GroupReader:
    """Reads INT96 times, as Spark and Hive write them, with their right dates.

    Arrow reads them as nanoseconds by default, which wrap round outside the years 1677 to 2262.
    So they are read as microseconds, and once more for any nanoseconds, which Spark never has.
    """

    def __init__(self, stream: BinaryIO, metadata: pyarrow.parquet.FileMetaData) -> None:
        self._file = _open(stream, metadata, "us")
        self.schema = self._file.schema_arrow
        self._fine_columns: list[str] = []
        if b"org.apache.spark.version" not in (metadata.metadata or ()):
            stored = zip(self._file.reader.column_paths, self._file.schema, strict=True)
            names = (path[0] for path, column in stored if column.physical_type == "INT96")
            self._fine_columns = list(dict.fromkeys(names))
        self._fine_file = _open(stream, metadata, "ns") if self._fine_columns else self._file

    def batches(
        self, group: int, columns: Sequence[str] | None, size: int
    ) -> Iterator[pyarrow.RecordBatch]:
        batches = self._file.iter_batches(size, [group], columns, use_threads=False)
        names = [name for name in self._fine_columns if columns is None or name in columns]
        if not names:
            yield from batches
            return
        fine_batches = self._fine_file.iter_batches(size, [group], names, use_threads=False)
        fine = pyarrow.table({})
        for batch in batches:
            # Long text can end a batch early, so the two readings are not always in step.
            while len(fine) < len(batch):
                more = pyarrow.table(next(fine_batches))
                fine = pyarrow.concat_tables([fine, more]) if len(fine) else more
            yield from _with_nanoseconds(batch, fine[: len(batch)])
            fine = fine[len(batch) :]


def read_schema(stream: BinaryIO) -> pyarrow.Schema:
    return _open(stream, None, "us").schema_arrow


def _open(
    stream: BinaryIO, metadata: pyarrow.parquet.FileMetaData | None, int96_unit: str
) -> pyarrow.parquet.ParquetFile:
    return pyarrow.parquet.ParquetFile(
        stream,
        metadata=metadata,
        pre_buffer=False,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit=int96_unit,
    )


def _with_nanoseconds(
    batch: pyarrow.RecordBatch, fine: pyarrow.Table
) -> Iterator[pyarrow.RecordBatch]:
    """A column has one unit, so rows that need nanoseconds are parted from the far dates."""
    mended = batch
    for name, chunks in zip(fine.schema.names, fine.columns, strict=True):
        if not _has_nanoseconds(batch[name], column := chunks.combine_chunks()):
            continue
        try:
            batch[name].cast(column.type)
        except pyarrow.ArrowInvalid:
            if not (half := len(batch) // 2):
                raise
            yield from _with_nanoseconds(batch[:half], fine[:half])
            yield from _with_nanoseconds(batch[half:], fine[half:])
            return
        mended = mended.set_column(batch.schema.get_field_index(name), name, column)
    yield mended


def _has_nanoseconds(coarse: pyarrow.Array, fine: pyarrow.Array) -> bool:
    compute = pyarrow.compute
    for micros, nanos in zip(leaves(coarse), leaves(fine), strict=True):
        if micros.type != nanos.type:
            micros, nanos = micros.cast("int64"), nanos.cast("int64")
            differs = compute.not_equal(compute.multiply(micros, 1000), nanos)
            fits = compute.less(compute.abs(micros), _RANGE_OF_NANOSECONDS)
            if compute.any(compute.and_(differs, fits)).as_py():
                return True
    return False
