"""No output at all."""

from collections import deque
from collections.abc import Iterable
from typing import Any

from mr_dask.core.context import TaskContext
from mr_dask.protocol.output import OutputFormat, RecordWriter


class NullOutputFormat(OutputFormat[Any, Any]):
    """Drops every pair, for a job that is run for its counters or its side effects."""

    _keeps_nothing = True

    def create_record_writer(self, context: TaskContext) -> RecordWriter[Any, Any]:
        return _NullWriter()


class _NullWriter(RecordWriter[Any, Any]):
    def write(self, key: Any, value: Any) -> None:
        pass

    def _write_all(self, pairs: Iterable[tuple[Any, Any]]) -> None:
        deque(pairs, maxlen=0)
