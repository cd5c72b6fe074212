"""Reads Avro container files. fastavro decodes the records; we find and expand the blocks."""

from __future__ import annotations

import io
import json
import zlib
from collections.abc import Iterator
from itertools import groupby, islice
from typing import TYPE_CHECKING, Any, Unpack

from mr_dask.core.context import TaskContext, attempt_of
from mr_dask.core.errors import UsageError
from mr_dask.formats.common.container import MARKER_SIZE, Container, open_container
from mr_dask.protocol.file_input import FileInputFormat, FileOptions, Paths
from mr_dask.protocol.file_split import FileSplit
from mr_dask.storage.codecs import decoders
from mr_dask.storage.codecs.compression import decompress
from mr_dask.storage.codecs.decoders import DecodeError

if TYPE_CHECKING:
    import pyarrow

# Avro's names for our codecs.
AVRO_CODECS = {
    None: "null",
    "deflate": "deflate",
    "snappy": "snappy",
    "zstd": "zstandard",
    "bz2": "bzip2",
    "xz": "xz",
}
_OUR_CODECS = {theirs: ours for ours, theirs in AVRO_CODECS.items()}
_ROWS_PER_BATCH = 8192
_MAGIC = b"Obj\x01"
_METADATA = {"type": "map", "values": "bytes"}


def import_fastavro() -> Any:
    try:
        import fastavro
    except ImportError:
        raise UsageError(
            'Avro needs the fastavro package.\nInstall it with: pip install "mr-dask[avro]"'
        ) from None
    return fastavro


class AvroInputFormat(FileInputFormat[tuple[int, int], Any]):
    """Each record as a dict. Its key is the offset of its block, and its index in the block."""

    _starts_anywhere = True

    def __init__(self, paths: Paths, **options: Unpack[FileOptions]) -> None:
        import_fastavro()
        super().__init__(paths, **options)

    def create_record_reader(
        self, split: FileSplit, context: TaskContext
    ) -> Iterator[tuple[tuple[int, int], Any]]:
        with open_container(split, "Avro", attempt_of(context)) as file:
            if not (magic := file.begin(len(_MAGIC))):
                return
            if magic != _MAGIC:
                raise DecodeError(f"it begins with {magic!r}, not {_MAGIC!r}")
            metadata = _read_value(file, _METADATA)
            marker = file.read(MARKER_SIZE)
            decoder = _BlockDecoder(metadata, file.limit, context)
            if not file.find(marker, file.offset - MARKER_SIZE):
                return
            file.expect(marker)
            while file.owns(file.offset - MARKER_SIZE) and not file.at_end():
                count = _read_value(file, "long")
                data = file.read(_read_value(file, "long"))
                file.expect(marker)
                for index, record in decoder.records(count, data):
                    yield (file.place, index), record

    def create_batch_reader(
        self, split: FileSplit, context: TaskContext
    ) -> Iterator[pyarrow.RecordBatch]:
        """A column for each field. A batch stays within a block, which bounds its size."""
        from mr_dask.formats.common.record_batches import batches_of_records

        pairs = self.create_record_reader(split, context)
        for offset, block in groupby(pairs, lambda pair: pair[0][0]):
            while records := [(offset, record) for _, record in islice(block, _ROWS_PER_BATCH)]:
                yield from batches_of_records(records, context)


def _read_value(file: Container, schema: Any) -> Any:
    try:
        return import_fastavro().schemaless_reader(file, schema)
    except (ValueError, OverflowError) as error:
        raise DecodeError(str(error)) from None


class _BlockDecoder:
    """Relays expanded blocks to fastavro, which would expand them with no limit or checksum."""

    def __init__(self, metadata: dict[str, bytes], limit: int, context: TaskContext) -> None:
        name = metadata.get("avro.codec", b"null").decode(errors="replace")
        if name not in _OUR_CODECS:
            raise DecodeError(f"there is no codec for {name[:100]!r}")
        self._codec = _OUR_CODECS[name]
        self._limit = limit
        self._fastavro = import_fastavro()
        self._relay = io.BytesIO()
        self._context = context
        # Other metadata may be any bytes, and fastavro would decode it as text.
        self._schema_text = metadata.get("avro.schema", b"")
        self._put(_MAGIC, (_METADATA, {"avro.schema": self._schema_text}))
        try:
            self._blocks = self._fastavro.block_reader(self._relay)
        except Exception as error:  # fastavro has no class of error for bad data.
            raise DecodeError(f"its schema is not valid ({error!r})") from None

    def records(self, count: int, data: bytes) -> Iterator[tuple[int, Any]]:
        """Each record, after its index in the block."""
        self._put(b"", ("long", count), ("bytes", self._expand(data)))
        index = -1
        try:
            block = next(self._blocks)
            for index, record in enumerate(block):
                yield index, record
        except (ValueError, ArithmeticError):
            block.bytes_.seek(0)
            yield from self._one_by_one(block.bytes_, count, first=index + 1)
        except Exception as error:
            raise _mismatch(error) from None
        if block.bytes_.read(1):
            raise DecodeError("a block holds more than its records")

    def _one_by_one(self, block: io.BytesIO, count: int, first: int) -> Iterator[tuple[int, Any]]:
        """A record that reads without its logical types is intact, though Python has no value."""
        read = self._fastavro.schemaless_reader
        schemas = (json.loads(self._schema_text, object_hook=hook) for hook in (dict, _physical))
        logical, physical = map(self._fastavro.parse_schema, schemas)
        for index in range(count):
            start = block.tell()
            try:
                read(block, physical)
            except Exception as error:
                raise _mismatch(error) from None
            if index < first:
                continue
            end = block.tell()
            block.seek(start)
            try:
                yield index, read(block, logical)
            except (ValueError, ArithmeticError) as error:
                block.seek(end)
                self._context.bad_record(
                    f"record {index:,} of this block has no Python value: {error}.\n"
                    "Mend it, or skip such records with max_bad_records (--max-bad-records)."
                )

    def _put(self, prefix: bytes, *values: tuple[Any, Any]) -> None:
        self._relay.seek(0)
        self._relay.write(prefix)
        for schema, value in values:
            self._fastavro.schemaless_writer(self._relay, schema, value)
        self._relay.write(bytes(MARKER_SIZE))
        self._relay.seek(0)

    def _expand(self, data: bytes) -> bytes:
        if self._codec == "deflate":
            source = decoders.Source(io.BytesIO(data), self._limit)
            return decoders.join_within(decoders.decode_bare_deflate(source), self._limit)
        if self._codec == "snappy":
            plain = decoders.expand_snappy(data[:-4], self._limit)
            if zlib.crc32(plain).to_bytes(4) != data[-4:]:
                raise DecodeError("a block's checksum is wrong")
            return plain
        return decompress(data, self._codec, self._limit) if self._codec else data


def _physical(schema: dict[str, Any]) -> dict[str, Any]:
    return {name: part for name, part in schema.items() if name != "logicalType"}


def _mismatch(error: Exception) -> DecodeError:
    return DecodeError(f"a record does not match the schema ({error!r})")
