"""Plans a file that does not exist, to compare ways of cutting it."""

import math
from collections.abc import Sequence
from typing import NoReturn, Unpack

from mr_dask.core.context import TaskContext
from mr_dask.core.errors import UsageError
from mr_dask.core.sizes import Size, parse_size
from mr_dask.protocol.file_input import FileInputFormat, FileOptions
from mr_dask.protocol.file_split import FileSplit
from mr_dask.protocol.planning.context import PlanContext
from mr_dask.protocol.planning.plan import Plan, make_plan
from mr_dask.protocol.planning.splitting import DEFAULT_BLOCK_SIZE, check_split_count
from mr_dask.storage.block_locations import BlockLocation
from mr_dask.storage.status import FileStatus


def plan_hypothetical(
    length: Size,
    *,
    nodes: int = 3,
    replicas: int = 1,
    even_parts: int | None = None,
    parallelism: int | None = None,
    **options: Unpack[FileOptions],
) -> Plan:
    """The plan for a file whose blocks are dealt out in turn to node1, node2 and so on.

    With `even_parts` it is cut into that many equal splits, wherever its blocks end.
    """
    if not 1 <= replicas <= nodes or (even_parts is not None and even_parts < 1):
        raise UsageError(
            "The numbers of nodes, replicas and parts must be positive.\n"
            "Give at least as many nodes as replicas."
        )
    hypothetical = _Hypothetical(parse_size(length, "The file's size"), nodes, replicas, **options)
    context = PlanContext(parallelism or nodes, estimate=True)
    if even_parts is None:
        return make_plan(hypothetical, context)
    check_split_count(even_parts, "Ask for fewer parts")
    (layout,) = hypothetical._lay_out(context)
    size = layout.file.length
    layout.split_size, layout.size_reason = math.ceil(size / even_parts), "even parts"
    cuts = [size * part // even_parts for part in range(even_parts + 1)]
    return Plan(list(map(layout.split, cuts, cuts[1:])), context.parallelism, [layout])


class _Hypothetical(FileInputFormat[None, None]):
    def __init__(
        self, length: int, nodes: int, replicas: int, **options: Unpack[FileOptions]
    ) -> None:
        super().__init__("imagined file", **options)
        self.length, self.nodes, self.replicas = length, nodes, replicas

    def list_files(self) -> Sequence[FileStatus]:
        return [FileStatus(self.paths[0], self.length)]

    def block_locations(self, file: FileStatus) -> Sequence[BlockLocation]:
        size = self.block_size or DEFAULT_BLOCK_SIZE
        offsets = range(0, self.length, size)
        check_split_count(
            len(offsets), "Give a larger block size, with its unit (--block-size 128MiB)"
        )
        return [
            BlockLocation(
                offset,
                min(size, self.length - offset),
                tuple(f"node{(number + copy) % self.nodes + 1}" for copy in range(self.replicas)),
            )
            for number, offset in enumerate(offsets)
        ]

    def create_record_reader(self, split: FileSplit, context: TaskContext) -> NoReturn:
        raise UsageError("An imagined file cannot be read.\nPlan a real one.")
