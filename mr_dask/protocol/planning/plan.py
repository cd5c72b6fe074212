"""A job's splits, and what the driver and the views ask about them."""

import json
import math
import os
import socket
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Protocol

from mr_dask.core.errors import ClusterError, UsageError
from mr_dask.protocol.file_split import FileSplit, file_splits
from mr_dask.protocol.planning.context import PlanContext
from mr_dask.protocol.planning.splitting import FileLayout, check_split_count, parse_count
from mr_dask.protocol.split import InputSplit
from mr_dask.storage.location import Location, describe_failure, unwrapped
from mr_dask.storage.status import info_of

_JSON_VERSION = 1
_FOLDERS_CHECKED = 8


@dataclass(frozen=True, repr=False)
class Plan:
    """How an input is cut into map tasks.

    Attributes:
        splits: In input order.
        parallelism: The number of cores that it was planned for.
    """

    splits: Sequence[InputSplit]
    parallelism: int = 1
    # How each file was cut, and why.
    _layouts: Sequence[FileLayout] = field(default=(), compare=False)
    # A clause, if the job shows that its maps will not be divided.
    _why_whole: str | None = field(default=None, compare=False)

    @property
    def launch_order(self) -> list[InputSplit]:
        """The splits, largest first."""
        return sorted(self.splits, key=lambda split: -split.length)

    @property
    def remote_bytes(self) -> int | None:
        """What lies off each split's best host; None if no locations are known."""
        known = [count for count in map(remote_bytes_of, self.splits) if count is not None]
        return sum(known) if known else None

    @property
    def estimated(self) -> bool:
        """Whether a run, which scans the files, may cut them differently."""
        return any(split.estimated for split in self.splits)

    @property
    def waves(self) -> int:
        return math.ceil(len(self.splits) / self.parallelism)

    @cached_property
    def _splits_by_path(self) -> Mapping[str, Sequence[FileSplit]]:
        by_path = defaultdict(list)
        for split in file_splits(self.splits):
            by_path[split.path].append(split)
        return dict(by_path)

    def to_json(self) -> str:
        """A versioned document, which holds no credentials."""
        places = range(len(self.splits))
        return json.dumps(
            {
                "version": _JSON_VERSION,
                "parallelism": self.parallelism,
                "waves": self.waves,
                "estimated": self.estimated,
                "remote_bytes": self.remote_bytes,
                "splits": list(map(_split_fields, self.splits)),
                "launch_order": sorted(places, key=lambda place: -self.splits[place].length),
                "files": list(map(_file_fields, self._layouts)),
            }
        )


class Splittable(Protocol):
    """As much of an InputFormat as planning needs."""

    def get_splits(self, context: PlanContext) -> Sequence[InputSplit]: ...


def make_plan(input_format: Splittable, context: PlanContext) -> Plan:
    parse_count(context.parallelism, "parallelism")
    context = replace(context, _layouts=[])
    splits = list(input_format.get_splits(context))
    check_split_count(len(splits), "Pack small files with CombineFileInputFormat (--combine)")
    for split in splits:
        if not isinstance(split, InputSplit):
            raise UsageError(
                f"{type(input_format).__name__}.get_splits gave a {type(split).__name__}.\n"
                "Give instances of a subclass of InputSplit."
            )
    return Plan(splits, context.parallelism, context._layouts)


def stored_bytes(splits: Sequence[InputSplit]) -> int:
    """The input's size as stored, which is the same however it was split."""
    files = {split.path: split.file.length for split in file_splits(splits)}
    return sum(files.values()) + sum(split.length for split in splits if not file_splits([split]))


def describe_split(split: InputSplit) -> str:
    return split._describe()


def bytes_on_hosts(split: InputSplit) -> Mapping[str, int]:
    return split._host_bytes()


def visibility_check(splits: Sequence[InputSplit]) -> Callable[[], None] | None:
    """A call that raises on a worker that cannot see the input. It tries a few folders."""
    by_filesystem: dict[int, dict[str, Location]] = defaultdict(dict)
    for split in file_splits(splits):
        location = split.file._location
        if len(folders := by_filesystem[id(location.fs)]) < _FOLDERS_CHECKED:
            folders.setdefault(location.path.rpartition("/")[0], location)
    sample = [location for folders in by_filesystem.values() for location in folders.values()]
    return partial(_check_visible, sample, this_process()) if sample else None


def _check_visible(locations: Sequence[Location], planner: tuple[str, int]) -> None:
    for location in locations:
        if "memory" in unwrapped(location).protocols and planner != this_process():
            raise ClusterError(
                f"A worker cannot see {location.url}: memory:// is private to one process.\n"
                'Put the input in files, or run with scheduler="synchronous" '
                "(--scheduler synchronous)."
            )
        try:
            info_of(location)
        except (FileNotFoundError, PermissionError) as error:
            raise ClusterError(
                f"A worker on {socket.gethostname()} cannot see {location.url} "
                f"({describe_failure(error).partition(':')[0]}).\n"
                "Put the input where every worker can read it: a shared folder, S3 or HDFS."
            ) from None
        except Exception:
            continue  # It may pass. The tasks retry, and report it if it does not.


def this_process() -> tuple[str, int]:
    return socket.gethostname(), os.getpid()


def remote_bytes_of(split: InputSplit) -> int | None:
    return split.length - max(held.values()) if (held := split._host_bytes()) else None


def _split_fields(split: InputSplit) -> dict[str, Any]:
    parts = [
        {"path": part.path, "start": part.start, "length": part.length}
        for part in file_splits([split])
    ]
    return {
        **(parts[0] if len(parts) == 1 else {"parts": parts}),
        "length": split.length,
        "hosts": list(split.hosts),
        "remote_bytes": remote_bytes_of(split),
        "estimated": split.estimated,
    }


def _file_fields(layout: FileLayout) -> dict[str, Any]:
    return {
        "path": layout.file.path,
        "length": layout.file.length,
        "compression": layout.file.compression,
        "block_size": layout.block_size,
        "split_size": layout.split_size,
        "size_reason": layout.size_reason,
        "whole_reason": layout.whole_reason,
        "blocks": [{**vars(block), "hosts": list(block.hosts)} for block in layout.blocks],
    }
