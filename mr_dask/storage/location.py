"""A path on an fsspec filesystem."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import fsspec

from mr_dask.core.errors import UsageError

PathLike: TypeAlias = str | os.PathLike[str]

# A password may hold slashes, as S3's keys do. Digits and a slash after the colon are a port.
_LOGIN = re.compile(r"(?<=://)(?:[^/\s]*|[^/\s:]*:(?!:|\d+/)[^\s@]*)@")
_URL = re.compile(r"\w://\S+")
_NAMED_QUERY = re.compile(r"\?[\w.%-]+=[^\s'\"]*")
# Elsewhere, a ? with no name=value after it is a wildcard.
_WEB_QUERY = re.compile(r"(https?://[^\s?]*)(?:\?[^\s'\"]*)?")
# HTTP libraries quote a request's path without its scheme, and a token may follow it.
_QUERY = re.compile(r"\?\S+")


def redact(text: str) -> str:
    """`text` without the passwords and query strings of the URLs in it."""
    text = _URL.sub(lambda url: _NAMED_QUERY.sub("", _without_logins(url[0])), text)
    return _WEB_QUERY.sub(r"\1", text)


def _without_logins(url: str) -> str:
    # Past the last @, every :// would begin a vain search to the end, which takes quadratic time.
    head, at, tail = url.rpartition("@")
    return _LOGIN.sub("", head + at) + tail


def describe_failure(error: BaseException) -> str:
    """What a filesystem raised, in one line that holds no credentials."""
    line = redact(f"{type(error).__name__}: {error}").partition("\n")[0]
    return _QUERY.sub(lambda query: "" if "=" in query[0] else query[0], line)


@dataclass(frozen=True)
class Location:
    """`url` names the place for people and holds no credentials; `fs` and `path` reach it."""

    url: str
    path: str = field(repr=False, compare=False)
    fs: fsspec.AbstractFileSystem = field(repr=False, compare=False)

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def protocols(self) -> tuple[str, ...]:
        protocol = self.fs.protocol
        return (protocol,) if isinstance(protocol, str) else tuple(protocol)

    @property
    def is_local(self) -> bool:
        return "file" in self.protocols

    def __truediv__(self, name: str) -> "Location":
        return Location(
            f"{self.url.rstrip('/')}/{name}", f"{self.path.rstrip('/')}/{name}", self.fs
        )


def locate(given: PathLike, storage_options: Mapping[str, Any] | None = None) -> Location:
    """Resolve a path or URL. A local path becomes absolute, as workers start in other folders."""
    url = os.fspath(given)
    # Parsers end the host at that slash, and their errors would quote half of the password.
    if any("/" in login for login in _LOGIN.findall(url)):
        raise UsageError(
            f"{redact(url)}: the password in this URL holds a slash.\n"
            "Write it as %2F, or give credentials in storage_options (--storage-option)."
        )
    try:
        fs, path = fsspec.url_to_fs(url, **{"use_listings_cache": False, **(storage_options or {})})
    except (ImportError, OSError, ValueError) as error:
        raise UsageError(f"{redact(url)}: {redact(str(error))}") from None
    location = Location(redact(url).rstrip("/"), path, fs)
    return replace(location, url=path) if location.is_local else location


def unwrapped(location: Location) -> Location:
    """The same place on the filesystem that stores it, below any dir:// or cache."""
    from fsspec.implementations.cached import CachingFileSystem
    from fsspec.implementations.dirfs import DirFileSystem

    outer, url = location.fs, location.url.partition("::")[2]
    if isinstance(outer, CachingFileSystem):
        path = location.path
    elif isinstance(outer, DirFileSystem):
        path = outer._join(location.path)
        url = url and f"{url.rstrip('/')}/{location.path}"
    else:
        return location
    path = outer.fs._strip_protocol(path)
    inner = Location(url or redact(outer.fs.unstrip_protocol(path)), path, outer.fs)
    return unwrapped(replace(inner, url=path) if inner.is_local else inner)


def stored_file(location: Location) -> Location:
    """As `unwrapped`, but a member of an archive gives the archive."""
    location = unwrapped(location)
    options = location.fs.storage_options
    if not isinstance(archive := options.get("fo"), str | os.PathLike):
        return location
    target = {"protocol": options.get("target_protocol"), **(options.get("target_options") or {})}
    return stored_file(locate(archive, target))
