"""Files on web servers, which need not obey Range, nor say how long a file is."""

from collections.abc import Iterator
from typing import Any

from mr_dask.core.sizes import KIB
from mr_dask.storage.location import Location

_PIECE_SIZE = 256 * KIB
_PARTIAL_CONTENT = 206
_NOT_FOUND = (404, 410)
_EMPTY_RANGE = 416


def serves(location: Location) -> bool:
    return "http" in location.protocols


def info(location: Location) -> dict[str, Any]:
    """As fsspec's `info`, plus "ranged". It asks for one byte, and never reads the body."""
    from fsspec.asyn import sync

    found: dict[str, Any] = sync(location.fs.loop, _probe, location)
    return found


def read_range(location: Location, start: int, end: int) -> bytes:
    data: bytes = location.fs.cat_file(location.path, start, end, headers=_headers(location))
    return data


def read_whole(location: Location) -> Iterator[bytes]:
    headers = _headers(location)
    with location.fs.open(location.path, block_size=0, size=-1, headers=headers) as body:
        while piece := body.read(_PIECE_SIZE):
            yield piece


async def _probe(location: Location) -> dict[str, Any]:
    fs = location.fs
    session = await fs.set_session()
    options = {**fs.kwargs, "headers": {**_headers(location), "Range": "bytes=0-0"}}
    async with session.get(fs.encode_url(location.path), **options) as response:
        if response.status in _NOT_FOUND:
            raise FileNotFoundError
        if response.status == _EMPTY_RANGE:
            return {"type": "file", "size": 0}
        response.raise_for_status()
        headers = response.headers
        ranged = response.status == _PARTIAL_CONTENT
        size = headers.get("Content-Range" if ranged else "Content-Length", "").rpartition("/")[2]
        known = size.isdecimal() and headers.get("Content-Encoding", "identity") == "identity"
        return {
            "type": "file",
            "size": int(size) if known else None,
            "ranged": ranged and known,
            # A page that is made on request has a new time on each request.
            **{key: headers[key] for key in ("ETag", "Last-Modified") if known and key in headers},
        }


def _headers(location: Location) -> dict[str, str]:
    # Offsets into a body that the server compressed on the way would mean nothing.
    return {**location.fs.kwargs.get("headers", {}), "Accept-Encoding": "identity"}
