"""Rows of a table that is already in memory."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from mr_dask.core.context import TaskContext
from mr_dask.core.errors import UsageError
from mr_dask.core.sizes import MIB
from mr_dask.protocol.input import InputFormat
from mr_dask.protocol.planning.context import PlanContext
from mr_dask.protocol.planning.splitting import check_split_count, parse_count
from mr_dask.protocol.reading import ChainedReader
from mr_dask.protocol.split import InputSplit

if TYPE_CHECKING:
    import pyarrow

_MAX_DEFAULT_SPLIT_BYTES = 64 * MIB


@dataclass(frozen=True)
class TableSplit(InputSplit):
    rows: range
    length: int

    def _describe(self) -> str:
        return f"rows {self.rows.start:,} to {self.rows.stop:,}"


class TableInputFormat(InputFormat[int, dict[str, Any]]):
    """Each row is a record: its number, from 0, and a dict.

    Args:
        data: A pandas or Polars DataFrame, or whatever else offers Arrow's stream interface. It is
            copied now. The named levels of a pandas index become columns.
        num_splits: By default, one for each core, and none of more than 64 MiB.
    """

    def __init__(self, data: Any, num_splits: int | None = None) -> None:
        import pyarrow

        from mr_dask.formats.common.tables import as_table

        if not hasattr(type(data), "__arrow_c_stream__"):
            raise UsageError(
                f"TableInputFormat cannot read a {type(data).__name__}.\nGive a pandas or Polars "
                "DataFrame, or an Arrow table. DaskInputFormat reads Dask's collections."
            )
        self.num_splits = None if num_splits is None else parse_count(num_splits, "num_splits")
        check_split_count(self.num_splits or 1, "Lower num_splits")
        table, sink = as_table(data), pyarrow.BufferOutputStream()
        # As bytes, it shares no memory with the caller's table, and has a fingerprint.
        with pyarrow.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        self._stream: bytes = sink.getvalue().to_pybytes()

    def get_splits(self, context: PlanContext) -> Sequence[InputSplit]:
        rows, size = len(self._table()), len(self._stream)
        wanted = max(context.parallelism, math.ceil(size / _MAX_DEFAULT_SPLIT_BYTES))
        count = self.num_splits or max(min(wanted, rows), 1)
        cuts = [rows * number // count for number in range(count + 1)]
        return [
            TableSplit(range(start, end), size * (end - start) // max(rows, 1))
            for start, end in pairwise(cuts)
        ]

    def create_record_reader(
        self, split: TableSplit, context: TaskContext
    ) -> Iterable[tuple[int, dict[str, Any]]]:
        from mr_dask.formats.common.tables import runs_of_table

        return ChainedReader(runs_of_table(self._table(), split.rows, "the table", context))

    def create_batch_reader(
        self, split: TableSplit, context: TaskContext
    ) -> Iterator[pyarrow.RecordBatch]:
        from mr_dask.formats.common.tables import batches_of_table

        return batches_of_table(self._table(), split.rows, context)

    def _table(self) -> pyarrow.Table:
        """Nothing is copied."""
        import pyarrow

        return pyarrow.ipc.open_stream(self._stream).read_all()
