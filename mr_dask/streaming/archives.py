"""Unpacks zip and tar files with their links, as a virtualenv needs, and writes through none."""

import lzma
import os
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from mr_dask.core.errors import UsageError
from mr_dask.core.sizes import GIB, format_size

MAX_UNPACKED_BYTES = 8 * GIB
_LONGEST_LINK = 4096
_DAMAGE = (
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError),
    # zipfile raises the last for a password, and for a compression method that it lacks.
    *(EOFError, OSError, ValueError, RuntimeError),
)


class _Member(NamedTuple):
    """A file has `contents`, a symbolic link a `target`, and a folder neither."""

    name: str
    size: int = 0
    contents: IO[bytes] | None = None
    target: str | None = None


def unpack(archive: Path, folder: Path, shown: str) -> None:
    """As in Hadoop, every file is made executable."""
    folder.mkdir()
    room = MAX_UNPACKED_BYTES
    try:
        for member in (_tar_members if tarfile.is_tarfile(archive) else _zip_members)(archive):
            if (room := room - member.size) < 0:
                raise UsageError(
                    f"{shown} unpacks to over {format_size(MAX_UNPACKED_BYTES)}.\n"
                    "Put large data where the workers can read it."
                )
            _write(member, folder)
    except UsageError:
        raise
    except _DAMAGE as error:
        reason = str(error).partition("\n")[0].rstrip(":")
        raise UsageError(
            f"{shown} cannot be unpacked: {reason}.\nGive a sound zip, jar or tar file."
        ) from None


def _write(member: _Member, folder: Path) -> None:
    path = folder
    for part in PurePosixPath(member.name.lstrip("/")).parts:
        if part == ".." or path.is_symlink():
            raise ValueError(f"{member.name!r} could lead out of its folder")
        path.mkdir(exist_ok=True)
        path /= part
    if path.is_symlink() or path.is_file():
        path.unlink()
    if member.target is not None:
        path.symlink_to(member.target)
    elif member.contents is None:
        path.mkdir(exist_ok=True)
    else:
        with open(path, "xb", opener=partial(os.open, mode=stat.S_IRWXU)) as file:
            shutil.copyfileobj(member.contents, file)


def _tar_members(archive: Path) -> Iterator[_Member]:
    with tarfile.open(archive) as tar:
        for info in tar:
            if info.issym() or info.isdir():
                yield _Member(info.name, target=info.linkname if info.issym() else None)
                continue
            # A hard link becomes a copy of the member that it names.
            try:
                size = tar.getmember(info.linkname).size if info.islnk() else info.size
                contents = tar.extractfile(info)
            except KeyError:
                contents = None
            if contents is None:
                raise ValueError(f"{info.name!r} is neither a file nor a link to a member")
            yield _Member(info.name, size, contents)


def _zip_members(archive: Path) -> Iterator[_Member]:
    with zipfile.ZipFile(archive) as opened:
        for info in opened.infolist():
            with opened.open(info) as contents:
                if stat.S_ISLNK(info.external_attr >> 16):
                    yield _Member(info.filename, target=os.fsdecode(contents.read(_LONGEST_LINK)))
                else:
                    yield _Member(
                        info.filename, info.file_size, None if info.is_dir() else contents
                    )
