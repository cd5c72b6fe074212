"""A job's `files`: read on the client, and written out once on each worker."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from mr_dask.core.errors import InputError
from mr_dask.core.sizes import GIB, format_size
from mr_dask.storage.location import Location, locate

# They pass through the memory of the client, the scheduler and every worker.
MAX_BYTES = GIB


@dataclass(frozen=True)
class SideFile:
    name: str
    mode: int
    # None for a folder.
    contents: bytes | None


def read_side_files(paths: Sequence[str]) -> list[SideFile]:
    found = [entry for path in paths for entry in _walk(locate(path))]
    if (total := sum(size or 0 for _, _, _, size in found)) > MAX_BYTES:
        raise InputError(
            f"The job's files hold {format_size(total)}, and the limit is "
            f"{format_size(MAX_BYTES)}.\nPut large data where the workers can read it, and load it "
            "with task_context().cached."
        )
    return [
        SideFile(name, mode, None if size is None else file.fs.cat_file(file.path))
        for file, name, mode, size in found
    ]


def write_side_files(files: Sequence[SideFile], folder: Path) -> dict[str, str]:
    """Returns the path of each of the job's files or folders, by base name."""
    for file in files:
        path = folder / file.name
        path.parent.mkdir(parents=True, exist_ok=True)
        if file.contents is None:
            path.mkdir(exist_ok=True)
        else:
            path.write_bytes(file.contents)
            path.chmod(file.mode)
    names = {file.name.partition("/")[0] for file in files}
    return {name: os.fspath(folder / name) for name in names}


def _walk(top: Location) -> Iterator[tuple[Location, str, int, int | None]]:
    """Each file, with its name below the folder that holds `top`, its mode and its size."""
    if not top.fs.exists(top.path):
        raise InputError(f"{top.url}: there is no such file.\nCheck the job's `files`.")
    for path in sorted({top.path, *top.fs.find(top.path, withdirs=True)}):
        name = path.removeprefix(top.path).lstrip("/")
        file = top / name if name else top
        info = top.fs.info(file.path)
        mode = 0o700 if info.get("mode", 0) & 0o100 else 0o600
        size = None if info["type"] == "directory" else info["size"]
        yield file, f"{top.name}/{name}".rstrip("/"), mode, size
