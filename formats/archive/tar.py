"""The members of a tar archive.

By itself, tarfile takes a header that is cut off or damaged for the end of the archive, keeps
every header that it has read, and believes any length. So it is given one member at a time.
"""

import re
import tarfile
from collections.abc import Generator, Iterator
from typing import Any, BinaryIO

from mr_dask.core.attempt import Attempt
from mr_dask.core.sizes import KIB, MIB
from mr_dask.formats.archive.member import Member
from mr_dask.formats.common.walking import damaged, skip_to
from mr_dask.formats.common.window import Window, pieces_of
from mr_dask.protocol.file_split import FileSplit
from mr_dask.storage.codecs.decoders import PIECE_SIZE

_KIND = "a tar or zip archive"
_BLOCK = tarfile.BLOCKSIZE
_ZEROS = bytes(_BLOCK)
_MAGIC, _MAGIC_PLACE = re.compile(b"ustar"), 257
_MAX_HEADERS = 16 * MIB
# Formats read a file's top twice, and going back in a compressed archive decodes it afresh.
_KEPT_HEAD = 4 * MIB


def tar_members(
    stream: BinaryIO, offset: int, path: str
) -> Generator[tuple[int, Member | None], None, None]:
    """None stands for a folder, a symbolic link or a device."""
    place, has_ended = offset, False
    while len(block := stream.read(_BLOCK)) == _BLOCK:
        # Zeros end an archive, but `cat` may have put another after it.
        if has_ended := block == _ZEROS:
            offset += _BLOCK
            continue
        place = offset
        try:
            archive = tarfile.TarFile(fileobj=_Headers(stream, block, offset), encoding="utf-8")  # type: ignore[arg-type]
            info = archive.firstmember  # type: ignore[attr-defined]
        except (tarfile.TarError, ValueError, IndexError, RecursionError) as error:
            raise damaged(path, place, _KIND, error) from None
        if info is None or info.size < 0 or archive.offset <= offset:
            raise damaged(path, place, _KIND, "this header is damaged")
        archive.fileobj = stream
        yield offset, _member(archive, info, path)
        skip_to(stream, offset := archive.offset)
    if any(block) or not has_ended:
        raise damaged(path, place, _KIND, "it is cut off")


def guess_header(split: FileSplit, attempt: Attempt) -> int | None:
    with split.open() as stream:
        window = Window(pieces_of(stream, 64 * KIB), split.start, _BLOCK, attempt)
        place = split.start + _MAGIC_PLACE
        while found := window.search(_MAGIC, place + 1, split.end + _MAGIC_PLACE):
            if (place := found[0]) % _BLOCK == _MAGIC_PLACE:
                return place - _MAGIC_PLACE
    return None


def _member(archive: tarfile.TarFile, info: tarfile.TarInfo, path: str) -> Member | None:
    if not (info.isreg() or info.islnk()):
        return None
    resume = _Content(archive, info, path).resume
    return Member(info.name, info.size, resume, info.linkname if info.islnk() else None)


class _Content:
    def __init__(self, archive: tarfile.TarFile, info: tarfile.TarInfo, path: str) -> None:
        self._archive, self._info, self._path = archive, info, path
        self._file: Any = None
        self._head = b""

    def resume(self, offset: int) -> tuple[int, Iterator[bytes]]:
        start = min(offset, self._info.size)
        start = 0 if start < _KEPT_HEAD else start
        return start, self._pieces(start)

    def _pieces(self, start: int) -> Iterator[bytes]:
        if self._info.size and not self._head:
            # Beneath the buffer that extractfile adds, which would read past what is asked for.
            self._file = self._archive.extractfile(self._info).detach()  # type: ignore[union-attr]
            self._head = self._read(0, _KEPT_HEAD)
        while start < self._info.size:
            yield (piece := self._read(start, PIECE_SIZE) if start else self._head)
            start += len(piece)

    def _read(self, start: int, size: int) -> bytes:
        self._file.seek(start)
        try:
            return bytes(self._file.read(size))
        except tarfile.ReadError:
            raise damaged(self._path, self._info.offset, _KIND, "it is cut off") from None


class _Headers:
    """The archive from a member's first block, which has been read already."""

    def __init__(self, stream: BinaryIO, block: bytes, offset: int) -> None:
        self._stream, self._block = stream, block
        self._start = self._offset = offset

    def tell(self) -> int:
        return self._offset

    def read(self, size: int) -> bytes:
        self._offset += size
        if size < 0 or self._offset - self._start > _MAX_HEADERS:
            raise ValueError("this header claims an impossible length")
        data, self._block = self._block or self._stream.read(size), b""
        if len(data) < size:
            raise ValueError("it is cut off")
        return data
