"""Small reads from S3, where building and parsing a request costs more than waiting for it.

botocore spends milliseconds on each, so one core cannot keep many under way. Here it builds a
bucket's first request, with the right endpoint, region and options, and later ones are copies of
that with another key and range. It still signs and sends them.
"""

from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote

from mr_dask.core.sizes import KIB
from mr_dask.storage import s3
from mr_dask.storage.location import Location

MOST_BYTES = 256 * KIB

_PARTIAL_CONTENT = 206
# What botocore builds for this task: more than one request, if it is redirected.
_built: ContextVar[list["_Model"]] = ContextVar("built")


@dataclass(frozen=True, repr=False)
class _Model:
    """A request that succeeded, less its key, its range and its signature."""

    root: str
    headers: Mapping[str, str]
    context: Mapping[str, Any]


async def read(location: Location, wanted: range) -> tuple[bytes, dict[str, Any]]:
    """As `s3.read`, which explains any failure, and serves a bucket for good once a copy fails."""
    bucket, key, version = location.fs.split_path(location.path)
    await location.fs.set_session()
    client, path = await location.fs.get_s3(bucket), quote(key, safe="/~")
    models: dict[str, _Model | None] = vars(client).setdefault("_mr_dask_models", {})
    if not version and (model := models.get(bucket)):
        with suppress(Exception):
            if fetched := await _send_copy(client, model, path, wanted):
                return fetched
        models[bucket] = None
    client.meta.events.register_first("request-created.s3.GetObject", _note, unique_id=__name__)
    built: list[_Model] = []
    _built.set(built)
    fetched = await s3.read(location, wanted)
    if built and not version and built[-1].root.endswith(f"/{path}"):
        first = built[-1]
        models.setdefault(bucket, replace(first, root=first.root.removesuffix(path)))
    return fetched


def _note(request: Any, **_: Any) -> None:
    _built.get([]).append(_Model(request.url, dict(request.headers), dict(request.context)))


async def _send_copy(
    client: Any, model: _Model, path: str, wanted: range
) -> tuple[bytes, dict[str, Any]] | None:
    from botocore.awsrequest import AWSRequest

    headers = {**model.headers, "Range": f"bytes={wanted.start}-{wanted.stop - 1}"}
    request = AWSRequest("GET", model.root + path, headers, stream_output=True)
    request.context.update(model.context)
    await client._request_signer.sign("GetObject", request)
    reply = await client._endpoint.http_session.send(request.prepare())
    try:
        if reply.status_code != _PARTIAL_CONTENT:
            return None
        size = int(reply.headers["content-range"].rpartition("/")[2])
        return await reply.content, {"size": size, "ETag": reply.headers["etag"]}
    finally:
        reply.raw.release()
