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
_LOGIN = r"(?<=://)(?:[^/\s]*|[^/\s:]*:(?!:|\d+/)[^\s@]*)@"
_URL_SECRETS = re.compile(rf"{_LOGIN}|(?<=\S)\?[\w.%-]+=[^\s'\"]*")
# Elsewhere, a ? with no name=value after it is a wildcard.
_WEB_QUERY = re.compile(r"(https?://[^\s?]*)\?[^\s'\"]*")
# HTTP libraries quote a request's path without its scheme, and a token may follow it.
_QUERY = re.compile(r"\?\S+=\S*")


def redact(text: str) -> str:
    """`text` without the passwords and query strings of the URLs in it."""
    text = re.sub(r"\w://\S+", lambda url: _URL_SECRETS.sub("", url[0]), text)
    return _WEB_QUERY.sub(r"\1", text)


def describe_failure(error: BaseException) -> str:
    """What a filesystem raised, in one line that holds no credentials."""
    return _QUERY.sub("", redact(f"{type(error).__name__}: {error}")).partition("\n")[0]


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
    if any("/" in login for login in re.findall(_LOGIN, url)):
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
