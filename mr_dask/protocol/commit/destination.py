"""What may be written over, and what may not."""

import os
import posixpath
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from mr_dask.core.errors import OutputError
from mr_dask.protocol.commit.claim import RunFolder
from mr_dask.storage.location import Location, describe_failure, stored_file
from mr_dask.storage.manifest import MANIFEST, WORK_INSIDE, published_sizes
from mr_dask.storage.stores import exists, names_in, store_of, type_of


def check_can_commit(output: Location) -> None:
    if not store_of(output).can_transfer(output):
        raise OutputError(
            f"{output.url}: output cannot be committed on a filesystem of this kind "
            f"({output.protocols[0]}).\n"
            "Write to a local disk, WebHDFS or an object store, and copy the folder from there."
        )


def check_can_rename(run: RunFolder) -> None:
    try:
        run.store.try_out(run.location)
    except OSError as error:
        raise OutputError(
            f"{run.output.url}: files and folders cannot be renamed here, as the commit needs "
            f"({describe_failure(error)}).\n"
            "If this is a mounted bucket, give the bucket's own URL, such as s3://bucket/folder."
        ) from None


def check_can_be_folder(output: Location) -> None:
    if type_of(output) == "file":
        raise OutputError(f"{output.url} is a file.\nGive the name of a new folder as the output.")
    is_fixed = output.path == "/" or (
        output.is_local and (os.path.ismount(output.path) or output.path == os.getcwd())
    )
    if is_fixed:
        raise OutputError(
            f"{output.url} is a mount point or the current folder, which a commit cannot replace.\n"
            "Give a new folder inside it as the output."
        )


def check_replaceable(output: Location, overwrite: bool) -> None:
    if not set(names_in(output)) - {WORK_INSIDE}:
        return
    if published_sizes(output) is None:
        raise OutputError(
            f"{output.url} already exists, and has no {MANIFEST} manifest of mr_dask's, so it is "
            "never overwritten.\nChoose another output, or remove the folder yourself."
        )
    if not overwrite:
        raise OutputError(
            f"{output.url} already exists.\n"
            "Choose another output, or replace it with overwrite=True (--overwrite)."
        )


def check_holds_no_input(run: RunFolder, inputs: Sequence[Location]) -> None:
    output = run.output
    if not exists(output):
        return

    @cache
    def lies_within(local_folder: str) -> bool:
        parent = os.path.dirname(local_folder)
        if os.path.exists(local_folder) and os.path.samefile(local_folder, output.path):
            return True
        return parent != local_folder and lies_within(parent)

    @cache
    def leads_within(local_folder: str) -> bool:
        return lies_within(local_folder) or lies_within(os.path.realpath(local_folder))

    def holds(given: Location) -> bool:
        file = stored_file(given)
        if file.is_local and output.is_local:
            is_plain_file = os.path.isfile(file.path) and not os.path.islink(file.path)
            return leads_within(os.path.dirname(file.path) if is_plain_file else file.path)
        # A server has many names. It is the same one if it has this run's folder.
        is_below = f"{_plain(file.path)}/".startswith(f"{_plain(output.path)}/")
        return is_below and exists(replace(file, path=run.location.path))

    for file in filter(holds, inputs):
        raise OutputError(
            f"{output.url} holds the input {file.url}, which writing there would destroy.\n"
            "Choose an output outside the input."
        )


def _plain(path: str) -> str:
    return posixpath.normpath(path).lstrip("/")
