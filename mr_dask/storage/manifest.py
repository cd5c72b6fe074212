"""The `_SUCCESS` manifest, and the signs by which a reader knows an unfinished commit."""

import json
import posixpath
from collections.abc import Mapping, Sequence
from contextlib import suppress
from operator import index
from typing import Any

from mr_dask.core.errors import InputError
from mr_dask.storage.location import Location, unwrapped
from mr_dask.storage.stores import exists, parent_of, read_bytes, store_of

MANIFEST = "_SUCCESS"
# The work folder lies inside the output on an object store, and beside it elsewhere.
WORK_INSIDE = "_mr-dask"
_WORK_BESIDE_SUFFIX = ".mr-dask"
# In the work folder during a commit: the names in flux, or the old output between two renames.
JOURNAL = "journal.json"
REPLACED = "replaced"

_FORMAT = "mr-dask"
_VERSION = 1


class DamagedDocumentError(InputError):
    """As opposed to one of a later version."""


def work_folder(output: Location) -> Location:
    """Where the jobs that write to `output`, a resolved location, keep claims and staged files."""
    if store_of(output).has_folders:
        return parent_of(output) / f".{posixpath.basename(output.path)}{_WORK_BESIDE_SUFFIX}"
    return output / WORK_INSIDE


def write_document(file: Location, fields: Mapping[str, Any]) -> None:
    """Store JSON that is marked as ours, and versioned."""
    text = json.dumps({"format": _FORMAT, "version": _VERSION, **fields}, indent=1)
    file.fs.pipe_file(file.path, f"{text}\n".encode())


def read_document(file: Location) -> dict[str, Any] | None:
    """What `write_document` stored; None if the file is missing or is something else."""
    try:
        stored = read_bytes(file)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        return None
    try:
        document = json.loads(stored)
    except ValueError:
        if f'"format": "{_FORMAT}"'.encode() in stored:
            raise _damaged(file) from None
        return None
    if not isinstance(document, dict) or document.get("format") != _FORMAT:
        return None
    if document.get("version") != _VERSION:
        raise InputError(
            f"{file.url} has version {document.get('version')!r}, and this mr_dask reads version "
            f"{_VERSION}.\nUpgrade mr_dask."
        )
    return document


def write_listing(file: Location, sizes: Mapping[str, int], **fields: Any) -> None:
    """Store a manifest or a journal."""
    files = [{"path": path, "size": size} for path, size in sizes.items()]
    write_document(file, {"files": files, **fields})


def published_sizes(folder: Location) -> dict[str, int] | None:
    """The size of each file in the folder's manifest, by relative path; None if it has none."""
    return listed_sizes(folder / MANIFEST)


def listed_sizes(file: Location) -> dict[str, int] | None:
    """The `files` of a manifest or journal. None of their paths leads out of the folder."""
    if (document := read_document(file)) is None:
        return None
    with suppress(KeyError, TypeError, AttributeError):
        sizes = {entry["path"]: index(entry["size"]) for entry in document["files"]}
        if not any(path.startswith("/") or ".." in path.split("/") for path in sizes):
            return sizes
    raise _damaged(file)


def committed_sizes(folder: Location, names: Sequence[str]) -> dict[str, int] | None:
    """As `published_sizes`, for a reader that has listed `names` in `folder`.

    None if the folder is not an output of ours.
    """
    present = set(names)
    _check_no_subfolder_mid_commit(folder, present)
    if MANIFEST not in present and WORK_INSIDE not in present:
        return None
    # The journal outlasts the writing of the manifest, so looking in this order misses neither.
    unfinished = WORK_INSIDE in present and (
        len(present) == 1 or exists(folder / WORK_INSIDE / JOURNAL)
    )
    if (sizes := published_sizes(folder)) is None and unfinished:
        raise _incomplete_commit(folder)
    return sizes


def check_not_mid_commit(missing: Location) -> None:
    """Raise if `missing` is absent only because a commit has moved it aside."""
    store = store_of(stored := unwrapped(missing))
    if store.has_folders:
        replaced = work_folder(store.resolve(stored)) / REPLACED
        if replaced.fs.exists(replaced.path):
            raise _incomplete_commit(missing)


def _check_no_subfolder_mid_commit(folder: Location, present: set[str]) -> None:
    for name in present:
        if name.startswith(".") and name.endswith(_WORK_BESIDE_SUFFIX):
            output = name[1:].removesuffix(_WORK_BESIDE_SUFFIX)
            if output not in present:
                check_not_mid_commit(folder / output)


def _damaged(file: Location) -> InputError:
    return DamagedDocumentError(
        f"{file.url} is damaged.\nRestore it, or delete it to read what is there."
    )


def _incomplete_commit(folder: Location) -> InputError:
    return InputError(
        f"{folder.url}: incomplete commit: a job is writing here, or died while it did.\n"
        "Wait for that job, or run it again."
    )
