"""Plans an input as an earlier run cut it, where the cuts depend on the cores or on other files."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from mr_dask.formats.combine_file_input import CombinedSplit, CombineFileInputFormat
from mr_dask.protocol.input import InputFormat
from mr_dask.protocol.planning.context import PlanContext
from mr_dask.protocol.planning.plan import make_plan
from mr_dask.protocol.split import InputSplit
from mr_dask.storage.status import FileStatus
from mr_dask.tasks.checkpoint.fingerprints import digest_text, file_identity, split_identity


def plan_as_before(
    input_format: InputFormat[Any, Any], context: PlanContext, before: Mapping[str, Any]
) -> tuple[Sequence[InputSplit], dict[str, Any]]:
    """The splits, and what to give as `before` the next time."""
    sizes = before.get("sizes", {})
    plan = make_plan(input_format, replace(context, _kept_size=lambda file: sizes.get(_id(file))))
    splits, groups = plan.splits, []
    if type(input_format) is CombineFileInputFormat:
        splits = list(_regrouped(splits, before.get("groups", ())))
        groups = [list(map(split_identity, split._members())) for split in splits]
    cut = {
        _id(layout.file): layout.split_size if layout.split_count > 1 else 0
        for layout in plan._layouts
        if file_identity(layout.file)
    }
    return splits, {"sizes": cut, "groups": [group for group in groups if all(group)]}


def _id(file: FileStatus) -> str:
    return digest_text(file_identity(file))


def _regrouped(
    planned: Sequence[InputSplit], groups: Sequence[list[str]]
) -> Iterator[CombinedSplit]:
    """Members keep their order. Those of no earlier group that is still whole stay as planned."""
    members = [member for split in planned for member in split._members()]
    labels = [("planned", n) for n, split in enumerate(planned) for _ in split._members()]
    identities, by_first = list(map(split_identity, members)), {each[0]: each for each in groups}
    place = 0
    while place < len(members):
        group = by_first.get(identities[place] or "", [])
        if group and identities[place : place + len(group)] == group:
            labels[place : place + len(group)] = [("kept", place)] * len(group)
            place += len(group)
        else:
            place += 1
    for _, run in itertools.groupby(zip(labels, members, strict=True), lambda pair: pair[0]):
        yield CombinedSplit.of([member for _, member in run])
