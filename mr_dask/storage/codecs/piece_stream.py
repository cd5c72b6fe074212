"""A seekable file over bytes that can only be produced in order, from certain places."""

import io
import sys
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, TypeAlias

from mr_dask.core.attempt import Attempt
from mr_dask.storage.raw_reader import RawReader

# Given an offset: a place at or before it, and the bytes from there on, which are made lazily.
Resume: TypeAlias = Callable[[int], tuple[int, Iterator[bytes]]]


def open_pieces(resume: Resume, stored: BinaryIO, attempt: Attempt) -> BinaryIO:
    """A buffered file of the bytes that `resume` makes from `stored`, which it closes."""
    return io.BufferedReader(_PieceStream(resume, stored, attempt))


class _PieceStream(RawReader):
    def __init__(self, resume: Resume, stored: BinaryIO, attempt: Attempt) -> None:
        self._stored = stored
        self._resume = resume
        self._attempt = attempt
        self._pieces: Iterator[bytes] | None = None
        self._piece = b""
        self._piece_start = 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_CUR:
            offset += self._position
        elif whence == io.SEEK_END:
            self.seek(sys.maxsize)
            self._advance()
            offset += self._piece_start + len(self._piece)
        if offset < 0:
            raise ValueError(f"negative seek position {offset}")
        start, pieces = self._resume(offset)
        if not start <= self._piece_start <= offset:
            self._pieces, self._piece, self._piece_start = pieces, b"", start
        self._position = offset
        return offset

    def readinto(self, buffer: Any) -> int:
        self._advance()
        start = self._position - self._piece_start
        data = memoryview(self._piece)[start : start + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        self._pieces, self._piece = None, b""
        self._stored.close()
        super().close()

    def _advance(self) -> None:
        """Reach the piece that holds the position, or else the end."""
        if self._pieces is None:
            self._piece_start, self._pieces = self._resume(self._position)
        try:
            while self._position >= (end := self._piece_start + len(self._piece)):
                self._attempt.stop_if_cancelled()
                if (piece := next(self._pieces, None)) is None:
                    return
                self._piece, self._piece_start = piece, end
        except BaseException:
            # A generator that has raised looks finished, and the next read would see an end.
            self._pieces, self._piece = None, b""
            raise
