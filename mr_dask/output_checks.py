"""Refuses, as a job is made, outputs that would overwrite each other or be read as input."""

import itertools
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from mr_dask.core.errors import UsageError
from mr_dask.formats.combine_file_input import CombineFileInputFormat
from mr_dask.protocol.file_input import FileInputFormat
from mr_dask.protocol.file_output import FileOutputFormat
from mr_dask.storage.location import redact


class Folder(NamedTuple):
    """`side_output` is None for a job's own output."""

    path: str
    side_output: str | None

    def __str__(self) -> str:
        role = "output" if self.side_output is None else f"side output {self.side_output!r} at"
        return f"the {role} {self.path}"


@dataclass(frozen=True)
class Places:
    """All that a chain reads and writes. Folders are known by their job's id and their name."""

    inputs: frozenset[str]
    folders: Mapping[tuple[int, str | None], Folder]


def places_of(
    job: object, outputs: Mapping[str | None, Any], formats: Iterable[Any], earlier: list[Places]
) -> Places:
    """No store is asked, since the job may be for another machine to run."""
    readers = (f.format if isinstance(f, CombineFileInputFormat) else f for f in formats)
    paths = (path for f in readers if isinstance(f, FileInputFormat) for path in f.paths)
    inputs = frozenset(map(redact, paths)).union(*(each.inputs for each in earlier))
    folders = {key: folder for each in earlier for key, folder in each.folders.items()}
    for name, output in outputs.items():
        if isinstance(output, FileOutputFormat):
            folders[id(job), name] = Folder(output.path, name)
    return Places(inputs, folders)


def check_apart(places: Places) -> None:
    ordered = sorted(places.folders.values(), key=lambda folder: _plain(folder.path).parts)
    for outer, inner in itertools.pairwise(ordered):
        if _plain(inner.path).is_relative_to(_plain(outer.path)):
            raise UsageError(
                f"This job would write {outer} and {inner} in one folder.\n"
                "Give each a folder of its own, outside the other."
            )
    for folder in (each for each in ordered if each.side_output is not None):
        path = _plain(folder.path)
        for given in sorted(places.inputs):
            read = _plain(given)
            if any(each == read or each.match(str(read)) for each in (path, *path.parents)):
                raise UsageError(
                    f"This job would write {folder} inside its input {given}, where the next run "
                    "would read it.\nGive it a folder outside the input."
                )


def _plain(path: str) -> PurePosixPath:
    scheme, _, rest = path.rpartition("://")
    if scheme in ("", "file"):
        return PurePosixPath(os.path.realpath(os.path.expanduser(rest)))
    return PurePosixPath(f"/{scheme}:", rest.lstrip("/"))
