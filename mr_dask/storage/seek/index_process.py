"""The program that runs rapidgzip over one file. `indexing.py` starts it and is its other end.

It is a process of its own because rapidgzip's native threads can abort or hang an interpreter that
exits while they run, and cannot be cancelled. To start quickly it imports nothing of ours.

Arguments: the codec, a number of threads, the file's length, and its path if it is local.
Each message on stdout is a marshalled tuple:

    ("read", offset, size)    the answer on stdin is those bytes of the file
    ("alive",)
    ("point", offset, bit, window, trailer_bit)
"""

import functools
import io
import marshal
import os
import struct
import sys
import tempfile
import zlib
from collections.abc import Iterator
from typing import Any

_FETCH_SIZE = 4 << 20
_STEP_SIZE = 32 << 20
# Bounds the index of a huge file, whose points are then further apart.
_MAX_POINTS = 8192

# The layout that indexed_gzip defined: a header, the points, and then their windows.
_GZIDX_HEADER = struct.Struct("<7sQQIII")
_GZIDX_POINT = struct.Struct("<QQB?")


def _send(*message: Any) -> None:
    sys.stdout.buffer.write(marshal.dumps(message))
    sys.stdout.buffer.flush()


class _ParentsFile(io.RawIOBase):
    """A file that only the parent can reach, so that no credentials come here."""

    def __init__(self, length: int, threads: int) -> None:
        self._length = length
        self._position = 0
        self._block = functools.lru_cache(2 * threads + 2)(self._fetch)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._length)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        end = self._length if size < 0 else min(self._position + size, self._length)
        parts = []
        while self._position < end:
            number, start = divmod(self._position, _FETCH_SIZE)
            parts.append(self._block(number)[start : start + end - self._position])
            self._position += len(parts[-1])
        return b"".join(parts)

    def _fetch(self, number: int) -> bytes:
        size = min(_FETCH_SIZE, self._length - number * _FETCH_SIZE)
        _send("read", number * _FETCH_SIZE, size)
        if len(block := sys.stdin.buffer.read(size)) < size:
            os._exit(1)
        return block


def _decode_all(reader: Any) -> None:
    # In steps, so that the parent can cancel, and a dead parent's closed pipe ends this process.
    offset = _STEP_SIZE
    while reader.seek(offset) == offset:
        _send("alive")
        offset += _STEP_SIZE


def _gzip_points(reader: Any) -> Iterator[tuple[int, int, bytes, int]]:
    with tempfile.TemporaryFile() as index:
        reader.export_index(index)
        index.seek(0)
        *_, window_size, count = _GZIDX_HEADER.unpack(index.read(_GZIDX_HEADER.size))
        points = _GZIDX_POINT.iter_unpack(index.read(count * _GZIDX_POINT.size))
        for number, (next_byte, offset, bits_before, has_window) in enumerate(points):
            window = index.read(window_size if has_window else 0)
            # The last point is the end of the file, not a block.
            if number < count - 1 and number % (count // _MAX_POINTS + 1) == 0:
                yield offset, 8 * next_byte - bits_before, zlib.compress(window, 1), 0


def _bz2_points(reader: Any) -> list[tuple[int, int, bytes, int]]:
    points = []
    next_offset, trailer_bit = None, 0
    for bit, offset in sorted(reader.block_offsets().items(), reverse=True):
        # Trailers are listed among the blocks, and are the only ones that hold no data.
        if next_offset in (None, offset):
            trailer_bit = bit
        else:
            points.append((offset, bit, b"", trailer_bit))
        next_offset = offset
    return points[:: -(len(points) // _MAX_POINTS + 1)]


def _main(codec: str, threads: str, length: str, path: str = "") -> None:
    import rapidgzip

    open_reader = rapidgzip.RapidgzipFile if codec == "gzip" else rapidgzip.IndexedBzip2File
    file = path or _ParentsFile(int(length), int(threads))
    with open_reader(file, parallelization=int(threads)) as reader:
        _decode_all(reader)
        points = list(_gzip_points(reader) if codec == "gzip" else _bz2_points(reader))
    for point in points:
        _send("point", *point)


if __name__ == "__main__":
    _main(*sys.argv[1:])
