"""A range of one file, and the rule that says which records are its own."""

from __future__ import annotations

import io
import sys
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from itertools import chain
from typing import Any, BinaryIO, TypeVar, cast

from mr_dask.core.attempt import Attempt, current_attempt
from mr_dask.core.context import TaskContext, current_context
from mr_dask.core.errors import UsageError
from mr_dask.core.sizes import KIB
from mr_dask.kernel.lines import Block
from mr_dask.protocol.lines import scan_blocks, start_of_overlaps
from mr_dask.protocol.split import InputSplit
from mr_dask.storage.block_locations import BlockLocation, bytes_by_host
from mr_dask.storage.codecs.compression import decompressing
from mr_dask.storage.ranges import open_stored
from mr_dask.storage.raw_reader import RawReader
from mr_dask.storage.seek.index import SeekIndex
from mr_dask.storage.status import FileStatus

S = TypeVar("S", bound="FileSplit")

# A block this small is still in the processor's cache when its last record is made.
_CACHED_BLOCK = 256 * KIB


@dataclass(frozen=True)
class FileSplit(InputSplit):
    """`length` bytes of a file from `start`, counted after decompression.

    Attributes:
        whole: True if this is the entire file. `length` is then its size as stored, and says
            nothing of where a compressed file ends: readers stop by `owns`.
    """

    file: FileStatus
    start: int
    length: int
    hosts: Sequence[str] = ()
    _: KW_ONLY
    whole: bool = False
    estimated: bool = False
    # The parts of the file's blocks in which this range is stored.
    _blocks: Sequence[BlockLocation] = field(default=(), repr=False, compare=False)
    _index: SeekIndex | None = field(default=None, repr=False, compare=False)

    @property
    def path(self) -> str:
        return self.file.path

    @property
    def end(self) -> int:
        return self.start + self.length

    def open(self) -> BinaryIO:
        """The whole file, decompressed and seekable, standing at `start`."""
        attempt = current_attempt()
        if self._index:
            plain = self._index.open(self.file, self.start, attempt)
            return io.BufferedReader(_ShowingProgress(plain, self.start, attempt))
        if self.file.compression is None:
            return open_stored(self.file, attempt, self.start, None if self.whole else self.end)
        stream = decompressing(
            open_stored(self.file, attempt), self.file.compression, self.path, attempt
        )
        if self.start:
            stream.seek(self.start)
        return stream

    def owns(self, offset: int) -> bool:
        """Does a record that starts at `offset` belong to this split?

        A reader that begins at `start` cannot tell whether a record begins there too. So, as in
        Hadoop, a split owns the offsets after its start, up to and including its end; the first
        split also owns 0.
        """
        first, last = self._record_starts()
        return first <= offset <= last

    def records(self, delimiter: bytes | str | None = None) -> Iterator[tuple[int, bytes]]:
        """The offset and bytes of each record that it owns, by default each line.

        A record belongs to the split in which the delimiter before it begins.
        """
        if delimiter is not None:
            delimiter = mark_bytes(delimiter, "delimiter")
        context = current_context.get(None) or TaskContext(path=self.path)
        return chain.from_iterable(line_blocks(self, context, delimiter))

    def _record_starts(self, delimiter_length: int = 1) -> tuple[int, int]:
        """The first and the last offset at which a record of this split can start."""
        if self.whole:
            return 0, sys.maxsize
        return self.start and self.start + delimiter_length, self.end + delimiter_length - 1

    def _with_type(self, kind: type[S], **changes: Any) -> S:
        return kind(**{**vars(self), **changes})

    def _describe(self) -> str:
        return self.path if self.whole else f"{self.path}, bytes {self.start:,} to {self.end:,}"

    def _host_bytes(self) -> Mapping[str, int]:
        if not self._blocks:
            return super()._host_bytes()
        held = bytes_by_host(self._blocks)
        if self.file.compression is None:
            return held
        stored = sum(block.length for block in self._blocks)
        return {host: count * self.length // stored for host, count in held.items()}


def file_splits(splits: Iterable[InputSplit]) -> list[FileSplit]:
    """The parts of files that these splits read."""
    return [
        part
        for split in splits
        for part in ([split] if isinstance(split, FileSplit) else file_splits(split._members()))
    ]


def line_blocks(
    split: FileSplit,
    context: TaskContext,
    delimiter: bytes | None = None,
    batches: bool = False,
    reads_on: bool = False,
) -> Generator[Block, None, None]:
    """The split's records, and with `reads_on` those after it too.

    Without a delimiter, they end at LF, CR or CRLF.
    """
    with split.open() as stream:
        first, last = split._record_starts(len(delimiter or b"\n"))
        last = sys.maxsize if reads_on else last
        if delimiter and first > split.start:
            stream.seek(start_of_overlaps(stream, split.start, delimiter))
        largest = sys.maxsize if batches else _CACHED_BLOCK

        def read(size: int) -> bytes:
            return cast(io.BufferedReader, stream).read1(min(size, largest))

        yield from scan_blocks(read, context, delimiter, stream.tell(), first, last)


def mark_bytes(mark: bytes | str, name: str, encoding: str = "utf-8") -> bytes:
    """A delimiter or separator, which errors call `name`, as a file holds it."""
    if not isinstance(mark, bytes | str) or not mark:
        raise UsageError(f"{name} cannot be {mark!r}.\nGive a string or bytes that is not empty.")
    try:
        return mark.encode(encoding) if isinstance(mark, str) else mark
    except UnicodeEncodeError:
        raise UsageError(
            f"{name} cannot be {mark!r}, which {encoding} lacks.\nGive it as bytes."
        ) from None


class _ShowingProgress(RawReader):
    """Counts progress in plain bytes, in place of the stored ones that are read beneath it."""

    def __init__(self, plain: Any, start: int, attempt: Attempt) -> None:
        self._plain = plain
        self._attempt = attempt
        self._origin = start - self._attempt.bytes_done

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return int(self._plain.seek(offset, whence))

    def tell(self) -> int:
        return int(self._plain.tell())

    def readinto(self, buffer: Any) -> int:
        count: int = self._plain.readinto1(buffer)
        self._attempt.bytes_done = max(self.tell() - self._origin, 0)
        return count

    def close(self) -> None:
        super().close()
        self._plain.close()
