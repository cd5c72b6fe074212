"""A path on an fsspec filesystem."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import fsspec
from fsspec.core import split_protocol
from fsspec.implementations.local import LocalFileSystem

from mr_dask.core.errors import UsageError

PathLike: TypeAlias = str | os.PathLike[str]

# How many requests we have under way to one object store or web server.
CONNECTIONS = 64

# Azure's URLs have a container in the place of a login.
_CONTAINER = r"(?:(?<=abfs://)|(?<=abfss://)|(?<=wasb://)|(?<=wasbs://)|(?<=az://))[\w$-]+@"
# A password may hold slashes, as S3's keys do. Digits and a slash after the colon are a port.
_LOGIN = re.compile(rf"(?<=://)(?!{_CONTAINER})(?:[^/\s]*|[^/\s:]*:(?!:|\d+/)[^\s@]*)@")
_URL = re.compile(r"\b\w+://\S+")
# A URL that went through `pathlib` has lost one of its slashes.
_AS_PATH = re.compile(r"\b(s3[an]?|gc?s|abfss?|az|(?:web)?hdfs|s?ftp|ssh|https?):/(?!/)")
_NAMED_QUERY = re.compile(r"\?[\w.%-]+=[^\s'\"]*")
# Elsewhere, a ? with no name=value after it is a wildcard.
_WEB_QUERY = re.compile(r"(https?://[^\s?]*)(?:\?[^\s'\"]*)?")
_OLD_S3_SCHEME = re.compile(r"(^|::)s3n://")
_EXTRAS = {"s3": "s3a?", "gcs": "gc?s", "azure": "abfss?|az", "sftp": "sftp|ssh"}
_EXTRAS |= {"hdfs": "webhdfs", "http": "https?"}
# HTTP libraries quote a request's path without its scheme, and a token may follow it.
_QUERY = re.compile(r"\?\S+")


def redact(text: str) -> str:
    """`text` without the passwords and query strings of the URLs in it."""
    mended = _AS_PATH.sub(r"\1://", text)
    shown = _without_credentials(mended)
    return text if shown == mended else shown


def _without_credentials(text: str) -> str:
    text = _URL.sub(lambda url: _NAMED_QUERY.sub("", _without_logins(url[0])), text)
    return _WEB_QUERY.sub(r"\1", text)


def _without_logins(url: str) -> str:
    # Past the last @, every :// would begin a vain search to the end, which takes quadratic time.
    head, at, tail = url.rpartition("@")
    return _LOGIN.sub("", head + at) + tail


def is_url(path: PathLike) -> bool:
    return "://" in str(path) or bool(_AS_PATH.match(str(path)))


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
    known = _OLD_S3_SCHEME.sub(r"\1s3://", url)
    protocols = [split_protocol(link)[0] or "" for link in known.split("::")]
    try:
        fs, path = fsspec.url_to_fs(known, **_options(protocols, storage_options or {}))
        if "sftp" in fs.protocol and hasattr(fs, "ftp") and fs.ftp.sock.closed:
            fs._connect()  # fsspec keeps a filesystem for longer than its server keeps the line.
    except Exception as error:  # SFTP and FTP log in here, and have errors of their own.
        raise UsageError(f"{redact(url)}: {_why_not(protocols, error)}") from None
    location = Location(redact(url).rstrip("/"), path, fs)
    return replace(location, url=path) if location.is_local else location


def fixed_url(folder: PathLike, role: str) -> str:
    """For a folder that is named long before it is used, perhaps from another working folder."""
    url = os.fspath(folder) if isinstance(folder, str | os.PathLike) else None
    if not url or not isinstance(url, str):
        raise UsageError(
            f"{role} cannot be {redact(repr(folder))}.\nGive the path or URL of one folder."
        )
    is_local = split_protocol(url)[0] in (None, *LocalFileSystem.protocol)
    return os.path.abspath(locate(url).path) if is_local else url


def _options(protocols: Sequence[str], given: Mapping[str, Any]) -> dict[str, Any]:
    """The user's options over ours, for each filesystem of a chain such as zip://a::s3://b/c."""
    outer, *inner = protocols
    options = dict(given)
    for protocol in filter(None, inner):
        options[protocol] = _with_defaults(protocol, options.get(protocol, {}))
    own = options.pop(outer, {}) if outer not in inner else {}
    return _with_defaults(options.get("protocol") or outer, {**own, **options})


def _with_defaults(protocol: str, given: Mapping[str, Any]) -> dict[str, Any]:
    if protocol in ("sftp", "ssh"):  # It caches no listings, and hands every option to paramiko.
        return dict(given)
    options: dict[str, Any] = {"use_listings_cache": False, **given}
    if protocol in ("s3", "s3a"):
        configured = fsspec.config.conf.get("s3", {}).get("config_kwargs")
        chosen = given.get("config_kwargs") or configured or {}
        options["config_kwargs"] = {"max_pool_connections": CONNECTIONS, **chosen}
    return options


def _why_not(protocols: Sequence[str], error: Exception) -> str:
    if isinstance(error, ImportError):
        for extra, schemes in _EXTRAS.items():
            if any(re.fullmatch(schemes, protocol) for protocol in protocols):
                return f"{error}\nInstall mr-dask with its extra: pip install 'mr-dask[{extra}]'."
    if "hdfs" in protocols and re.search("libjvm|libhdfs", str(error)):
        return (
            "hdfs:// needs Java and Hadoop's libhdfs, which cannot be loaded on this machine.\n"
            "Use webhdfs://NAMENODE:9870/PATH, or set JAVA_HOME, HADOOP_HOME and CLASSPATH."
        )
    return (
        f"this cannot be opened ({describe_failure(error)}).\n"
        "Check the address, and storage_options (--storage-option)."
    )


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
