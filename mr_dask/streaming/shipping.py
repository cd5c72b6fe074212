"""-file, -files and -archives, as paths that end with the names that commands expect."""

import os
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from mr_dask.core.errors import UsageError
from mr_dask.storage.location import Location, locate
from mr_dask.streaming.arguments import Arguments, split_paths


def gather_files(arguments: Arguments, staging: Path) -> dict[str, str]:
    """Each name with its path or URL. What is renamed or unpacked goes into `staging`."""
    files: dict[str, str] = {}
    origins: dict[str, str] = {}
    for given, is_archive in _entries(arguments):
        url, _, name = (given, "", "") if os.path.exists(given) else given.partition("#")
        source = locate(url)
        name = name or source.name
        if not url or not source.fs.exists(source.path):
            raise UsageError(f"{source.url} cannot be shipped: it does not exist.\nCheck the path.")
        if name in ("", ".", "..") or "/" in name:
            raise UsageError(f"{source.url} cannot be shipped as {name!r}.\nGive a plain name.")
        if origins.setdefault(name, source.url) != source.url:
            raise UsageError(
                f"{origins[name]} and {source.url} would both be shipped as {name}.\n"
                "Rename one, as in -files PATH#NAME."
            )
        if name in files:
            continue
        if is_archive or name != source.name:
            (_unpack if is_archive else _copy)(source, staging / name)
            url = str(staging / name)
        files[name] = url
    return files


def _entries(arguments: Arguments) -> Iterator[tuple[str, bool]]:
    for path in arguments.every("file"):
        yield path, False
    for option in ("files", "cacheFile", "archives", "cacheArchive"):
        for path in chain.from_iterable(map(split_paths, arguments.every(option))):
            yield path, option in ("archives", "cacheArchive")


def _copy(source: Location, target: Path) -> None:
    if source.is_local:
        (shutil.copytree if os.path.isdir(source.path) else shutil.copy)(source.path, target)
    elif source.fs.isdir(source.path):
        source.fs.get(source.path, str(target), recursive=True)
    else:
        source.fs.get_file(source.path, str(target))


def _unpack(source: Location, folder: Path) -> None:
    with source.fs.open(source.path) as stream:
        try:
            if source.name.lower().endswith((".zip", ".jar")):
                with zipfile.ZipFile(stream) as archive:
                    for member in archive.infolist():
                        path = Path(archive.extract(member, folder))
                        path.chmod(path.stat().st_mode | member.external_attr >> 16 & 0o111)
            else:
                with tarfile.open(fileobj=stream) as tar:
                    tar.extractall(folder, filter="data")
        except (zipfile.BadZipFile, tarfile.TarError, EOFError, zlib.error) as error:
            reason = str(error).splitlines()[0].rstrip(":")
            raise UsageError(
                f"{source.url} cannot be unpacked: {reason}.\nGive a sound zip, jar or tar file."
            ) from None
    folder.mkdir(exist_ok=True)
