"""The S3 requests of which s3fs's own methods make two, or drop a part of the answer."""

from collections.abc import Sequence
from contextlib import aclosing
from typing import Any

from mr_dask.core.sizes import MIB
from mr_dask.storage.location import Location

# An upload or a copy has at most 10,000 pieces.
_PIECES_OF_A_COPY = 9_000
_COPY_PIECE_BYTES = 50 * MIB
KEYS_PER_DELETE = KEYS_PER_LISTING = 1_000


def serves(location: Location) -> bool:
    """Whether it is on s3fs. Other clients go by the protocol "s3" too."""
    return hasattr(type(location.fs), "_call_s3")


async def read(location: Location, byte_range: range | None = None) -> tuple[bytes, dict[str, Any]]:
    """The bytes, and the size and ETag of the object that they came from."""
    bucket, key, version = location.fs.split_path(location.path)
    options = {"Bucket": bucket, "Key": key, **location.fs.req_kw}
    if version:
        options["VersionId"] = version
    if byte_range:
        options["Range"] = f"bytes={byte_range.start}-{byte_range.stop - 1}"
    reply = await location.fs._call_s3("get_object", **options)
    try:
        data = await reply["Body"].read()
    finally:
        reply["Body"].close()
    size = reply.get("ContentRange", "").rpartition("/")[2]
    info = {"size": int(size) if size.isdecimal() else len(data)}
    return data, info | {name: reply[name] for name in ("ETag", "LastModified") if name in reply}


async def all_below(folder: Location, fewer_than: int) -> list[dict[str, Any]] | None:
    """The `info` of every object at any depth, or None if there are too many."""
    bucket, key, _ = folder.fs.split_path(folder.path.rstrip("/"))
    found = []
    async with aclosing(folder.fs._iterdir(bucket, delimiter="", prefix=key and f"{key}/")) as each:
        async for info in each:
            found.append(info)
            if len(found) == fewer_than:
                return None
    return found


async def copy(source: Location, target: Location, size: int) -> None:
    if size <= _COPY_PIECE_BYTES:
        await source.fs._copy_basic(source.path, target.path)  # `_cp_file` would ask for the size.
    elif size <= _PIECES_OF_A_COPY * _COPY_PIECE_BYTES:
        await source.fs._cp_file(source.path, target.path)
    else:
        await source.fs._cp_file(source.path, target.path, block=size // _PIECES_OF_A_COPY)


async def delete(files: Sequence[Location]) -> list[Location]:
    """Returns the files that the server kept, which it reports inside an answer of "200 OK"."""
    fs = files[0].fs
    by_key = {fs.split_path(file.path)[1]: file for file in files}
    reply = await fs._call_s3(
        "delete_objects",
        Bucket=fs.split_path(files[0].path)[0],
        Delete={"Objects": [{"Key": key} for key in by_key], "Quiet": True},
    )
    fs.invalidate_cache()
    return [by_key[error["Key"]] for error in reply.get("Errors", ())]
