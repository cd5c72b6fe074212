"""Why tasks were not found in the checkpoint, in the user's terms. Nothing here decides reuse."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mr_dask.protocol.file_split import file_splits
from mr_dask.protocol.split import InputSplit
from mr_dask.tasks.checkpoint.fingerprints import RUNTIME, StageFingerprint, file_identity

UNFINISHED = "they had not finished before"


def describe_stage(
    fingerprint: StageFingerprint, inputs: Sequence[Sequence[InputSplit]]
) -> dict[str, Any]:
    """For the next run to compare its own with. `inputs` are each task's splits."""
    files = _files_of(split for splits in inputs for split in splits)
    return {"parts": list(map(list, fingerprint.parts)), "files": files, "tasks": len(inputs)}


class Changes:
    """How one stage differs from the one that had its place in the run before."""

    def __init__(self, before: Mapping[str, Any] | None, now: Mapping[str, Any]) -> None:
        self._of_stage = ["the checkpoint had nothing for them"]
        if before:
            self._of_stage = _changed_parts(before["parts"], now["parts"])
        self._has_other_count = bool(before and before["tasks"] != now["tasks"])
        old = before["files"] if before else {}
        new = now["files"].keys() - old.keys()
        changed = {name for name, state in now["files"].items() if old.get(name, state) != state}
        self._of_files = {
            **dict.fromkeys(new, _counted(len(new), "file is new", "files are new")),
            **dict.fromkeys(changed, _counted(len(changed), "file changed", "files changed")),
        }
        gone = len(old.keys() - now["files"].keys())
        self.of_lost_files = [_counted(gone, "file is gone", "files are gone")] if gone else []

    def explain_map(self, splits: Sequence[InputSplit]) -> list[str]:
        reasons = [self._of_files[name] for name in _files_of(splits) if name in self._of_files]
        return self._of_stage or reasons or self.of_lost_files or [UNFINISHED]

    def explain_reducer(self) -> list[str]:
        return self._of_stage or ["the number of reducers changed"] * self._has_other_count


def _files_of(splits: Iterable[InputSplit]) -> dict[str, str]:
    return dict(filter(None, (file_identity(split.file) for split in file_splits(splits))))


def _changed_parts(before: Sequence[list[str]], now: Sequence[list[str]]) -> list[str]:
    if [name for name, _ in before] != [name for name, _ in now]:
        return ["the job changed"]
    names = [new[0] for old, new in zip(before, now, strict=True) if old != new]
    # Every fingerprint covers the runtime's versions.
    return [f"{name} changed" for name in ([RUNTIME] if RUNTIME in names else names)]


def _counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"
