"""Items of a dask.bag, or rows of a dask.dataframe."""

from __future__ import annotations

import logging
import sys
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any

from mr_dask.core.context import TaskContext, attempt_of
from mr_dask.core.errors import UsageError
from mr_dask.core.randomness import deep_copy
from mr_dask.protocol.input import InputFormat
from mr_dask.protocol.planning.context import PlanContext
from mr_dask.protocol.reading import ChainedReader
from mr_dask.protocol.split import InputSplit

if TYPE_CHECKING:
    import pyarrow

# With a warning if the partitions, each computed alone, run the graph's tasks so many times over.
_WASTEFUL_REPEATS = 2

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class PartitionSplit(InputSplit):
    number: int

    def _describe(self) -> str:
        return f"partition {self.number:,} of the collection"


class DaskInputFormat(InputFormat[tuple[int, int], Any]):
    """Each partition is a split. A key is `(partition, place in it)`; a DataFrame's row is a dict.

    A task computes its own partition in its own thread, so it waits for no other. Work that
    partitions share, as in a shuffle, is repeated by each, unless the collection is persisted.
    """

    def __init__(self, collection: Any) -> None:
        import dask.bag
        from dask.task_spec import TaskRef

        frames = sys.modules.get("dask.dataframe")
        self._is_frame = bool(frames and isinstance(collection, frames.DataFrame))
        if not (self._is_frame or isinstance(collection, dask.bag.Bag)):
            raise UsageError(
                f"DaskInputFormat cannot read a {type(collection).__name__}.\n"
                "Give a dask.bag, or a dask.dataframe's DataFrame (a Series has to_frame)."
            )
        # The other methods need the scheduler, or put rows in another order each time.
        with dask.config.set({"dataframe.shuffle.method": "tasks"}):
            partitions = collection.to_delayed()
        self._keys = [partition.key for partition in partitions]
        self._graph = dict(partitions[0].dask) if partitions else {}
        # The keys of futures: a persisted collection's, which its graph has or only refers to.
        used = chain(self._keys, *(getattr(n, "dependencies", ()) for n in self._graph.values()))
        self._futures = {key: key for key in used if key not in self._graph}
        self._futures |= {k: n.key for k, n in self._graph.items() if isinstance(n, TaskRef)}
        self._graph |= dict.fromkeys(self._futures)
        # Dask keeps their values for only as long as this lives.
        self._collection = collection
        if self._repeats_work():
            logger.warning(
                "The partitions of this collection share work, which each will do again.\n"
                "To do it once, give DaskInputFormat(collection.persist())."
            )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_collection": None}

    def get_splits(self, context: PlanContext) -> Sequence[InputSplit]:
        return [PartitionSplit(number) for number in range(len(self._keys))]

    def create_record_reader(
        self, split: PartitionSplit, context: TaskContext
    ) -> Iterable[tuple[tuple[int, int], Any]]:
        return ChainedReader(self._runs(split, context))

    def create_batch_reader(
        self, split: PartitionSplit, context: TaskContext
    ) -> Iterator[pyarrow.RecordBatch] | None:
        return self._batches(split, context) if self._is_frame else None

    def _runs(
        self, split: PartitionSplit, context: TaskContext
    ) -> Generator[Iterable[tuple[tuple[int, int], Any]], None, None]:
        runs: Iterable[Iterable[tuple[int, Any]]]
        if self._is_frame:
            from mr_dask.formats.common.tables import as_table, runs_of_table

            table = as_table(self._compute(split, context))
            runs = runs_of_table(table, range(len(table)), split._describe(), context)
        else:
            items = list(self._compute(split, context))
            attempt_of(context).record_count, runs = len(items), [enumerate(items)]
        for run in runs:
            yield (((split.number, place), item) for place, item in run)

    def _batches(
        self, split: PartitionSplit, context: TaskContext
    ) -> Iterator[pyarrow.RecordBatch]:
        from mr_dask.formats.common.tables import as_table, batches_of_table

        table = as_table(self._compute(split, context))
        yield from batches_of_table(table, range(len(table)), context)

    def _compute(self, split: PartitionSplit, context: TaskContext) -> Any:
        from dask.local import get_sync
        from dask.task_spec import DataNode

        attempt, key = attempt_of(context), self._keys[split.number]
        graph = dict(self._graph_of(key))
        for held in graph.keys() & self._futures:
            graph[held] = DataNode(held, (attempt.gather or _gather_here)(self._futures[held]))

        def beat(*_: Any) -> None:
            attempt.signs_of_life += 1
            attempt.stop_if_cancelled()

        # A mapper may change a bag's items, and no other attempt may see that.
        graph = graph if self._is_frame else deep_copy(graph)
        return get_sync(graph, key, callbacks=[(None, None, beat, None, None)])

    def _graph_of(self, key: Any) -> Mapping[Any, Any]:
        from dask.optimization import cull

        graph: Mapping[Any, Any] = cull(self._graph, [key])[0]
        return graph

    def _repeats_work(self) -> bool:
        tasks = 0
        for key in self._keys:
            if (tasks := tasks + len(self._graph_of(key))) > _WASTEFUL_REPEATS * len(self._graph):
                return True
        return False


def _gather_here(key: Any) -> Any:
    from dask.base import get_scheduler

    try:
        get = get_scheduler(scheduler="distributed")
    except RuntimeError:
        raise UsageError(
            "The collection is persisted on a cluster, and this process has no current client.\n"
            "Run the job on that cluster, or inside `with client.as_current():`."
        ) from None
    return get({}, key)
