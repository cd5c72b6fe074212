"""Writes Avro container files."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain
from typing import Any, BinaryIO, Unpack

from mr_dask.core.attempt import Attempt
from mr_dask.core.context import TaskContext, attempt_of
from mr_dask.core.errors import OutputError, UsageError
from mr_dask.core.sizes import KIB
from mr_dask.formats.avro.fitting import Fitter
from mr_dask.formats.avro.input import AVRO_CODECS, import_fastavro
from mr_dask.formats.avro.schema import fields_to_fit, schema_of
from mr_dask.formats.common.row_buffer import Chunk, RowBuffer
from mr_dask.formats.common.rows import pair_to_row
from mr_dask.formats.common.shapes import NULL, Shape, shape_of, widest, widest_of
from mr_dask.protocol.commit.committer import Rewrite
from mr_dask.protocol.file_output import FileOutputFormat, FileOutputOptions
from mr_dask.protocol.output import RecordWriter
from mr_dask.storage.location import PathLike
from mr_dask.storage.scratch import Spool

_BLOCK_SIZE = 64 * KIB
_MISFITS = TypeError, ValueError, ArithmeticError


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
        return writer.shape if isinstance(writer, _InferringWriter) else NULL

    def _reconcile(self, summaries: Sequence[Shape]) -> Mapping[int, Rewrite]:
        with _explaining_misfits():
            schema = schema_of(shared := widest_of(summaries))

        def rewrite(part: Shape, old: BinaryIO, new: BinaryIO) -> None:
            writer = _Writer(new, schema, self.compression)
            unfitted = {*fields_to_fit(part), *fields_to_fit(shared)}
            writer.write_inferred(import_fastavro().reader(old), unfitted)

        return {
            index: partial(rewrite, part)
            for index, part in enumerate(summaries)
            if schema_of(part) != schema
        }


class _Writer(RecordWriter[Any, Any]):
    def __init__(self, stream: BinaryIO, schema: Any, codec: str | None) -> None:
        fastavro = import_fastavro()
        self._misfits = *_MISFITS, fastavro.validation.ValidationError
        named: dict[str, Any] = {}
        parsed = fastavro.parse_schema(schema, named)
        self._validate = partial(
            fastavro.validation.validate, schema=parsed, disable_tuple_notation=True
        )
        self._fitter = Fitter(parsed, named)
        self._fields_with_times = self._fitter.fields_with_times()
        # By default, fastavro drops the fields that the schema lacks.
        options = {"strict_allow_default": True, "disable_tuple_notation": True}
        self._file = fastavro.write.Writer(
            stream, schema, AVRO_CODECS[codec], _BLOCK_SIZE, options=options
        )

    def write(self, key: Any, value: Any) -> None:
        row = pair_to_row(key, value)
        try:
            if self._fields_with_times:
                row = self._fitter.fitted(row, self._fields_with_times)
            # Unchecked, an int overflows in silence. The check that explains is ten times slower.
            if not self._validate(row, raise_errors=False):
                row = self._fitter.fitted(row, row)
                if not self._validate(row, raise_errors=False):
                    self._validate(row)
            self._file.write(row)
        except self._misfits as error:
            raise _misfit(error) from None

    def write_inferred(self, rows: Iterable[dict[str, Any]], unfitted: Iterable[str]) -> None:
        """All the rows that the schema was inferred from, which need no check."""
        if unfitted:
            rows = (self._fitter.fitted(row, unfitted) for row in rows)
        with _explaining_misfits():
            for row in rows:
                self._file.write(row)
        self.close()

    def close(self) -> None:
        self._file.flush()


class _InferringWriter(RecordWriter[Any, Any]):
    """Sets rows aside, since the schema comes first and a later row may widen it."""

    def __init__(self, stream: BinaryIO, codec: str | None, attempt: Attempt) -> None:
        self.shape = NULL
        self._stream = stream
        self._codec = codec
        self._rows = RowBuffer(attempt.memory_budget)
        self._chunks = Spool[Chunk](attempt, attempt.memory_budget // 16)

    def write(self, key: Any, value: Any) -> None:
        if self._rows.add(pair_to_row(key, value)):
            self._set_aside()

    def close(self) -> None:
        with closing(self._chunks):
            self._set_aside()
            writer = _Writer(self._stream, schema_of(self.shape), self._codec)
            rows = chain.from_iterable(map(Chunk.rows, self._chunks))
            writer.write_inferred(rows, fields_to_fit(self.shape))

    def _set_aside(self) -> None:
        chunk = self._rows.take()
        with _explaining_misfits():
            self.shape = widest(self.shape, shape_of(chunk.rows()))
            schema_of(self.shape)  # What Avro cannot hold fails now, and not after the last row.
        self._chunks.add(chunk)


def _check_schema(schema: Any) -> None:
    try:
        if import_fastavro().parse_schema(schema)["type"] != "record":
            raise ValueError("its type is not record")
    except Exception as error:  # fastavro raises whatever a malformed dict happens to cause.
        raise UsageError(
            f"The Avro schema is not valid: {error!r}.\n"
            'Give a dict like {"type": "record", "name": "Row", "fields": [...]}.'
        ) from None


@contextmanager
def _explaining_misfits() -> Iterator[None]:
    try:
        yield
    except _MISFITS as error:
        raise _misfit(error) from None


def _misfit(error: Exception) -> OutputError:
    return OutputError(
        f"The rows cannot be written as Avro: {textwrap.shorten(str(error), 400)}.\n"
        "Yield one type in each field, or give the types with AvroOutputFormat(schema=...)."
    )
