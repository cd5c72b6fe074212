"""Writes Avro container files."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from functools import partial, reduce
from itertools import chain
from typing import Any, BinaryIO, Unpack

from mr_dask.core.attempt import Attempt
from mr_dask.core.context import TaskContext, attempt_of
from mr_dask.core.errors import OutputError, UsageError
from mr_dask.core.sizes import KIB
from mr_dask.formats.avro.input import AVRO_CODECS, import_fastavro
from mr_dask.formats.avro.schema import Shape, schema_of, shape_of, widest
from mr_dask.formats.common.rows import pair_to_row
from mr_dask.protocol.commit.committer import Rewrite
from mr_dask.protocol.file_output import FileOutputFormat, FileOutputOptions
from mr_dask.protocol.output import RecordWriter
from mr_dask.protocol.pickled_blocks import PickleBuffer, unpickle_block
from mr_dask.storage.location import PathLike
from mr_dask.storage.scratch import Spool

_BLOCK_SIZE = 64 * KIB


class AvroOutputFormat(FileOutputFormat[Any, Any]):
    """Writes each pair as one record: the key's fields, then the value's.

    It takes FileOutputFormat's arguments, and:

    Args:
        schema: An Avro record schema. By default, the narrowest that holds the rows of all parts.
        compression: The codec inside the files: deflate, snappy, zstd, bz2, xz or None.
    """

    suffix = ".avro"
    _inner_codecs = tuple(filter(None, AVRO_CODECS))

    def __init__(
        self,
        path: PathLike,
        *,
        schema: dict[str, Any] | None = None,
        **options: Unpack[FileOutputOptions],
    ) -> None:
        super().__init__(path, **options)
        import_fastavro()
        if schema is not None:
            _check_schema(schema)
        self.schema = schema

    def create_writer(self, stream: BinaryIO, context: TaskContext) -> RecordWriter[Any, Any]:
        if self.schema is None:
            return _InferringWriter(stream, self.compression, attempt_of(context))
        return _Writer(stream, self.schema, self.compression)

    def _summarize(self, writer: Any) -> Shape:
        return writer.shape if isinstance(writer, _InferringWriter) else None

    def _reconcile(self, summaries: Sequence[Shape]) -> Mapping[int, Rewrite]:
        try:
            shared = reduce(widest, summaries, None)
        except TypeError as error:
            raise _misfit(error) from None

        def rewrite(old: BinaryIO, new: BinaryIO) -> None:
            _write_rows(import_fastavro().reader(old), new, shared, self.compression)

        schema = schema_of(shared)
        return {n: rewrite for n, shape in enumerate(summaries) if schema_of(shape) != schema}


class _Writer(RecordWriter[Any, Any]):
    def __init__(self, stream: BinaryIO, schema: Any, codec: str | None) -> None:
        fastavro = import_fastavro()
        self._misfits = TypeError, ValueError, ArithmeticError, fastavro.validation.ValidationError
        self._validate = fastavro.validation.validate
        self._schema = fastavro.parse_schema(schema)
        # By default, fastavro drops the fields that the schema lacks.
        options = {"strict_allow_default": True, "disable_tuple_notation": True}
        self._file = fastavro.write.Writer(
            stream, schema, AVRO_CODECS[codec], _BLOCK_SIZE, options=options
        )

    def write(self, key: Any, value: Any) -> None:
        row = pair_to_row(key, value)
        check = partial(self._validate, row, self._schema, disable_tuple_notation=True)
        try:
            # Unchecked, an int overflows in silence. The check that explains is ten times slower.
            if not check(raise_errors=False):
                check()
            self._file.write(row)
        except self._misfits as error:
            raise _misfit(error) from None

    def write_fitting(self, rows: Iterable[dict[str, Any]]) -> None:
        """Rows that the schema was inferred from, which need no check."""
        try:
            for row in rows:
                self._file.write(row)
        except self._misfits as error:
            raise _misfit(error) from None

    def close(self) -> None:
        self._file.flush()


class _InferringWriter(RecordWriter[Any, Any]):
    """Sets rows aside, since the schema comes first and a later row may widen it."""

    def __init__(self, stream: BinaryIO, codec: str | None, attempt: Attempt) -> None:
        self.shape: Shape = None
        self._stream = stream
        self._codec = codec
        self._rows = PickleBuffer()
        self._blocks = Spool[bytes](attempt)

    def write(self, key: Any, value: Any) -> None:
        row = pair_to_row(key, value)
        try:
            self.shape = widest(self.shape, shape_of(row))
        except TypeError as error:
            raise _misfit(error) from None
        if self._rows.add(row) >= _BLOCK_SIZE:
            self._blocks.add(self._rows.take())

    def close(self) -> None:
        with closing(self._blocks):
            blocks = chain(self._blocks, [self._rows.take()])
            rows = chain.from_iterable(map(unpickle_block, blocks))
            _write_rows(rows, self._stream, self.shape, self._codec)


def _check_schema(schema: Any) -> None:
    try:
        if import_fastavro().parse_schema(schema)["type"] != "record":
            raise ValueError("its type is not record")
    except Exception as error:  # fastavro raises whatever a malformed dict happens to cause.
        raise UsageError(
            f"The Avro schema is not valid: {error!r}.\n"
            'Give a dict like {"type": "record", "name": "Row", "fields": [...]}.'
        ) from None


def _write_rows(rows: Iterable[Any], stream: BinaryIO, shape: Shape, codec: str | None) -> None:
    writer = _Writer(stream, schema_of(shape), codec)
    writer.write_fitting(rows)
    writer.close()


def _misfit(error: Exception) -> OutputError:
    return OutputError(
        f"The rows cannot be written as Avro: {textwrap.shorten(str(error), 400)}.\n"
        "Yield one type in each field, or give the types with AvroOutputFormat(schema=...)."
    )
