"""Files on web servers, which need not obey Range, nor say how long a file is."""

import asyncio
import time
import zlib
from collections.abc import Callable, Generator
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from mr_dask.core.sizes import KIB
from mr_dask.storage import overlap
from mr_dask.storage.location import Location

_PIECE_SIZE = 256 * KIB
_PARTIAL_CONTENT = 206
_NOT_FOUND = (404, 410)
_EMPTY_RANGE = 416
_BUSY = (429, 503)
# For one answer or piece. It is well below the time after which a silent task is given up.
_PATIENCE_SECONDS = 300
_MIN_WAIT_SECONDS = 1
_GZIP_MAGIC = b"\x1f\x8b"


def serves(location: Location) -> bool:
    return "http" in location.protocols


def info(location: Location) -> dict[str, Any]:
    """As fsspec's `info`, plus "ranged". It asks for one byte, and never reads the body."""
    return overlap.run(location, _probe(location))


async def read_range(location: Location, wanted: range) -> tuple[bytes, dict[str, Any]]:
    """The bytes, and the `info` of the file that they came from."""
    async with await _get(location, wanted) as response:
        if response.status != _PARTIAL_CONTENT:
            raise OSError(f"the server answered a range with status {response.status}")
        return await response.read(), _info_in(response)


def read_whole(
    location: Location, is_gzip: bool, stop_if_cancelled: Callable[[], None]
) -> Generator[bytes, None, None]:
    """The file's stored bytes.

    Servers label a gzip file "Content-Encoding: gzip", which is then not ours to undo: unless what
    lies inside is gzip again, since then they did compress it on the way.
    """

    def wait(work: Any) -> Any:
        return overlap.finish(overlap.start(location, work), stop_if_cancelled)

    response = wait(_get(location, decode=not is_gzip))
    try:
        piece = wait(_first_piece(response))
        if is_gzip and _is_encoded(response) and _is_gzip_twice(piece):
            location.fs.loop.call_soon_threadsafe(response.close)
            response = wait(_get(location, decode=True))
            piece = wait(_first_piece(response))
        while piece:
            yield piece
            piece = wait(response.content.read(_PIECE_SIZE))
    finally:
        location.fs.loop.call_soon_threadsafe(response.close)


async def _first_piece(response: Any) -> bytes:
    try:
        return bytes(await response.content.readexactly(_PIECE_SIZE))
    except asyncio.IncompleteReadError as end:
        return end.partial


def _is_gzip_twice(start: bytes) -> bool:
    try:
        return zlib.decompressobj(wbits=31).decompress(start, 2) == _GZIP_MAGIC
    except zlib.error:
        return True  # Another encoding lies around it.


async def _probe(location: Location) -> dict[str, Any]:
    async with await _get(location, range(1)) as response:
        return _info_in(response)


async def _get(location: Location, wanted: range | None = None, decode: bool = False) -> Any:
    """A response whose body is yet to be read. A busy server is asked again when it says to."""
    import aiohttp

    fs = location.fs
    session = await fs.set_session()
    # Offsets into a body that the server compressed on the way would mean nothing.
    headers = {**fs.kwargs.get("headers", {}), "Accept-Encoding": "identity"}
    if wanted:
        headers["Range"] = f"bytes={wanted.start}-{wanted.stop - 1}"
    options = {**fs.kwargs, "headers": headers, "auto_decompress": decode}
    if "timeout" not in fs.client_kwargs:
        # aiohttp's own limit is on the whole download, which goes at the mapper's pace.
        silence = aiohttp.ClientTimeout(sock_connect=30, sock_read=_PATIENCE_SECONDS)
        options.setdefault("timeout", silence)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        response = await session.get(fs.encode_url(location.path), **options)
        if response.ok or (wanted and response.status == _EMPTY_RANGE):
            return response
        response.release()
        if response.status in _NOT_FOUND:
            raise FileNotFoundError
        delay = _retry_after(response)
        if delay is None or time.monotonic() + delay > deadline:
            response.raise_for_status()
        await asyncio.sleep(delay or 0)


def _retry_after(response: Any) -> float | None:
    """The seconds for which a busy server asks to be left alone."""
    asked = response.headers.get("Retry-After", "")
    if response.status in _BUSY:
        with suppress(ValueError):
            if asked.isdecimal():
                return max(int(asked), _MIN_WAIT_SECONDS)
            return max(parsedate_to_datetime(asked).timestamp() - time.time(), _MIN_WAIT_SECONDS)
    return None


def _info_in(response: Any) -> dict[str, Any]:
    if response.status == _EMPTY_RANGE:
        return {"type": "file", "size": 0}
    headers = response.headers
    ranged = response.status == _PARTIAL_CONTENT
    size = headers.get("Content-Range" if ranged else "Content-Length", "").rpartition("/")[2]
    known = size.isdecimal() and not _is_encoded(response)
    return {
        "type": "file",
        "size": int(size) if known else None,
        "ranged": ranged and known,
        # A page that is made on request has a new time on each request.
        **{key: headers[key] for key in ("ETag", "Last-Modified") if known and key in headers},
    }


def _is_encoded(response: Any) -> bool:
    return bool(response.headers.get("Content-Encoding", "identity") != "identity")
