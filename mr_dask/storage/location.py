"""A path on an fsspec filesystem."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import fsspec

from mr_dask.core.errors import UsageError

PathLike: TypeAlias = str | os.PathLike[str]

_URL_SECRETS = re.compile(r"(?<=://)[^/\s]*@|(?<=\S)\?[\w.%-]+=[^\s'\"]*")


def redact(text: str) -> str:
    """`text` without the passwords and query strings of the URLs in it."""
    return re.sub(r"\w://\S+", lambda url: _URL_SECRETS.sub("", url[0]), text)


@dataclass(frozen=True)
class Location:
    """`url` names the place for people and holds no credentials; `fs` and `path` reach it."""

    url: str
    path: str = field(repr=False, compare=False)
    fs: fsspec.AbstractFileSystem = field(repr=False, compare=False)

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    def __truediv__(self, name: str) -> "Location":
        return replace(
            self, url=f"{self.url.rstrip('/')}/{name}", path=f"{self.path.rstrip('/')}/{name}"
        )


def locate(given: PathLike, storage_options: Mapping[str, Any] | None = None) -> Location:
    """Resolve a path or URL. A local path becomes absolute, as workers start in other folders."""
    url = os.fspath(given)
    try:
        fs, path = fsspec.url_to_fs(url, **{"use_listings_cache": False, **(storage_options or {})})
    except (ImportError, ValueError) as error:
        raise UsageError(f"{redact(url)}: {error}") from None
    is_local = "file" in fs.protocol
    return Location(path if is_local else redact(url).rstrip("/"), path, fs)
