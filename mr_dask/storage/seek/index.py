"""An index of a compressed file, through which a task reads from any plain offset."""

import io
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from typing import BinaryIO

from mr_dask.core.attempt import Attempt, current_attempt
from mr_dask.core.errors import InputError
from mr_dask.core.sizes import KIB, MIB
from mr_dask.storage.codecs.compression import explaining
from mr_dask.storage.codecs.decoders import Source
from mr_dask.storage.codecs.piece_stream import open_pieces
from mr_dask.storage.ranges import open_stored
from mr_dask.storage.seek import index_cache
from mr_dask.storage.seek.frames import FRAMED_CODECS, find_frames
from mr_dask.storage.seek.indexing import find_points
from mr_dask.storage.seek.points import START, SeekPoint, decode_from
from mr_dask.storage.status import FileStatus

SEEKABLE_CODECS = FRAMED_CODECS | {"gzip", "bz2"}

# Decoding this much from the start takes less time than starting the indexer.
_SMALL_FILE = 256 * KIB
# The most that is worth decoding only to reach a split's start.
_MAX_RUN_UP = 64 * MIB


@dataclass(frozen=True)
class SeekIndex:
    """Offsets count plain bytes, unless they are called stored.

    Attributes:
        points: In order, beginning with the start of the file.
        stored_end: For a part, about where its reader will stop, and so should reading ahead.
    """

    length: int
    stored_length: int
    points: tuple[SeekPoint, ...] = (START,)
    stored_end: int | None = None

    @property
    def can_split(self) -> bool:
        """False for a large file that rapidgzip could not follow, like one padded with zeros."""
        return len(self.points) > 1 or self.length <= _MAX_RUN_UP

    def part(self, start: int, end: int) -> "SeekIndex":
        """What a reader of this range needs, with a point to spare on each side."""
        first = max(_find(self.points, start) - 1, 1)
        points = (START, *self.points[first : _find(self.points, end) + 2])
        stored_end = points[-1].bit // 8 if points[-1].offset > end else None
        return replace(self, points=points, stored_end=stored_end)

    def stored_range(self, start: int, end: int) -> tuple[int, int]:
        """About where this range is stored. Ranges that meet give stored ranges that meet."""
        return self._stored_offset(start), self._stored_offset(end)

    def open(self, file: FileStatus, offset: int, attempt: Attempt) -> BinaryIO:
        """The whole file's plain bytes, seekable, standing at `offset`."""
        stream = _open(file, attempt, self.points, self.length, self.stored_end)
        stream.seek(offset)
        return stream

    def _stored_offset(self, offset: int) -> int:
        if offset >= self.length:
            return self.stored_length
        number = _find(self.points, offset)
        end = SeekPoint(self.length, 8 * self.stored_length)
        before, after, *_ = *self.points[number : number + 2], end
        bits = (after.bit - before.bit) * (offset - before.offset) // (after.offset - before.offset)
        return (before.bit + bits) // 8


def seek_indexes(
    files: Sequence[FileStatus],
    run: Callable[
        [Callable[[FileStatus], SeekIndex | None], list[FileStatus]], list[SeekIndex | None]
    ],
) -> list[SeekIndex | None]:
    """Each file's index. `run` maps a function over the files that are not in the cache."""
    cached = [cached_index(file) for file in files]
    missing = [file for file, index in zip(files, cached, strict=True) if index is None]
    built = run(build_index, missing)
    for file, index in zip(missing, built, strict=True):
        if index:
            remember_index(file, index)
    rest = iter(built)
    return [index or next(rest) for index in cached]


def build_index(file: FileStatus) -> SeekIndex | None:
    """All that its task does. None for a zstd or xz file that has no frames to be cut between.

    Any but an xz file is decoded once, and checked on the way.
    """
    attempt = current_attempt()
    if file.compression in FRAMED_CODECS:
        frames = find_frames(file, attempt)
        return SeekIndex(frames[1], file.length, (START, *frames[0])) if frames else None
    with _open(file, attempt, (START,)) as stream:
        length = len(stream.read(_SMALL_FILE))
    if length < _SMALL_FILE:
        return SeekIndex(length, file.length)
    found = find_points(file, str(file.compression), attempt)
    points = (START, *(point for point in found if point.offset))
    # Our decoder has the last word on the length. It sees a cut-off end, and places any damage.
    with _open(file, attempt, points) as stream:
        length = stream.seek(0, io.SEEK_END)
    return SeekIndex(length, file.length, points)


def cached_index(file: FileStatus) -> SeekIndex | None:
    if (entry := index_cache.load(file)) is None:
        return None
    length, stored_length, points = entry
    return SeekIndex(length, stored_length, tuple(SeekPoint(*point) for point in points))


def remember_index(file: FileStatus, index: SeekIndex) -> None:
    # A failure is not kept, since the indexer may only have run out of memory.
    if index.length >= _SMALL_FILE and index.can_split:
        index_cache.store(file, (index.length, index.stored_length, [*map(astuple, index.points)]))


def _find(points: tuple[SeekPoint, ...], offset: int) -> int:
    """The number of the last point at or before `offset`."""
    return bisect_right(points, offset, key=lambda point: point.offset) - 1


def _open(
    file: FileStatus,
    attempt: Attempt,
    points: tuple[SeekPoint, ...],
    length: int | None = None,
    stored_end: int | None = None,
) -> BinaryIO:
    codec = str(file.compression)
    stored = open_stored(file, attempt, 0, stored_end)
    source = Source(stored, attempt.settings.max_record_size)

    def pieces_from(point: SeekPoint) -> Iterator[bytes]:
        offset = point.offset
        with explaining(source, codec, file.path):
            for piece in decode_from(point, source, codec):
                offset += len(piece)
                yield piece
        if length not in (None, offset):
            raise InputError(f"{file.path}: the input changed after it was indexed.\nRun again.")

    def resume(offset: int) -> tuple[int, Iterator[bytes]]:
        point = points[_find(points, offset)]
        return point.offset, pieces_from(point)

    return open_pieces(resume, stored, attempt)
