"""Finds the seek points of zstd and xz files, whose frames and blocks are decoded separately."""

import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate
from typing import BinaryIO

from mr_dask.core.attempt import Attempt
from mr_dask.core.sizes import MIB
from mr_dask.storage.codecs.compression import explaining
from mr_dask.storage.codecs.decoders import DecodeError, Source, zstd_frames
from mr_dask.storage.codecs.varints import read_varints
from mr_dask.storage.ranges import open_stored
from mr_dask.storage.seek.points import SeekPoint
from mr_dask.storage.status import FileStatus

FRAMED_CODECS = frozenset({"zstd", "xz"})

# A split decodes from the start of its frame. This allows the largest blocks of `xz -T`.
_MAX_FRAME = 256 * MIB
_MAX_POINTS = 8192
_ZSTD_SAMPLE = 8 * MIB

_XZ_MAGIC, _XZ_FOOTER_MAGIC = b"\xfd7zXZ\0", b"YZ"
_XZ_FOOTER = struct.Struct("<II2s2s")
_XZ_HEADER_SIZE = 12
_XZ_WORD = 4


def find_frames(file: FileStatus, attempt: Attempt) -> tuple[list[SeekPoint], int] | None:
    """The points after the start, and the plain length. None for a file to be read whole."""
    points: list[SeekPoint] = []
    spacing = length = 0
    with open_stored(file, attempt) as stored:
        source = Source(stored, attempt.settings.max_record_size)
        is_xz = file.compression == "xz"
        for point, size in (
            _xz_blocks(stored, source.limit) if is_xz else _zstd(source, file, attempt)
        ):
            if size > _MAX_FRAME:
                return None
            if size and point.offset > (points[-1].offset + spacing if points else 0):
                points.append(point)
            if len(points) > _MAX_POINTS:
                points, spacing = points[1::2], 2 * point.offset // _MAX_POINTS
            length += size
    return (points, length) if points else None


def lacks_frames(file: FileStatus) -> bool:
    """A guess for a plan that is only to be shown. Of a zstd file, only the beginning is read."""
    if file.compression != "zstd":
        return file.compression == "xz" and find_frames(file, Attempt()) is None
    with open_stored(file, Attempt(), 0, _ZSTD_SAMPLE) as stored:
        frames = zstd_frames(Source(io.BytesIO(stored.read(_ZSTD_SAMPLE)), 0))
    with suppress(DecodeError):
        return _plain_size(next(frames, iter(())), Attempt()) > _MAX_FRAME or not next(frames, None)
    return True


def _zstd(source: Source, file: FileStatus, attempt: Attempt) -> Iterator[tuple[SeekPoint, int]]:
    """Each frame and its size. A frame need not state that, and those of pzstd do not."""
    offset = 0
    with explaining(source, "zstd", file.path):
        for frame in zstd_frames(source):
            yield SeekPoint(offset, 8 * source.offset), (size := _plain_size(frame, attempt))
            offset += size


def _plain_size(frame: Iterator[bytes], attempt: Attempt) -> int:
    """It stops counting once the frame is too large to be of use."""
    size = 0
    while size <= _MAX_FRAME and (piece := next(frame, None)):
        attempt.signs_of_life += 1
        size += len(piece)
    return size


def _xz_blocks(stored: BinaryIO, limit: int) -> Iterator[tuple[SeekPoint, int]]:
    """Each block and its size, from the list that ends each stream. Nothing is decoded."""
    streams, end = [], stored.seek(0, io.SEEK_END)
    try:
        while end:
            end, blocks = _xz_stream(stored, end, limit)
            streams.append(blocks)
    except DecodeError:
        return  # It is in the older .lzma format, or has damage that its reader will place.
    offset = 0
    for blocks in reversed(streams):
        for point, size in blocks:
            yield replace(point, offset=offset), size
            offset += size


def _xz_stream(stored: BinaryIO, end: int, limit: int) -> tuple[int, list[tuple[SeekPoint, int]]]:
    """The start and the blocks of the stream that ends here. See "The .xz File Format", 2.1."""

    def before(place: int, size: int) -> bytes:
        if size > min(place, limit):
            raise DecodeError("its list of blocks is damaged")
        stored.seek(place - size)
        return stored.read(size)

    while not any(before(end, _XZ_WORD)):
        end -= _XZ_WORD
    _, words, flags, magic = _XZ_FOOTER.unpack(before(end, _XZ_FOOTER.size))
    if magic != _XZ_FOOTER_MAGIC:
        raise DecodeError("it has no footer")
    listing = before(end - _XZ_FOOTER.size, (words + 1) * _XZ_WORD)
    if zlib.crc32(listing[:-_XZ_WORD]).to_bytes(_XZ_WORD, "little") != listing[-_XZ_WORD:]:
        raise DecodeError("its list of blocks is damaged")
    count, *numbers = [*read_varints(listing[1:-_XZ_WORD]), 0]
    lengths = [length + -length % _XZ_WORD for length in numbers[: 2 * count : 2]]
    trailer = end - _XZ_FOOTER.size - len(listing)
    first = trailer - sum(lengths)
    if not (header := before(first, _XZ_HEADER_SIZE)).startswith(_XZ_MAGIC + flags):
        raise DecodeError("its list of blocks is damaged")
    places = accumulate(lengths, initial=first)
    points = (SeekPoint(0, 8 * place, header, 8 * trailer, end) for place in places)
    return first - _XZ_HEADER_SIZE, list(zip(points, numbers[1 : 2 * count : 2], strict=False))
