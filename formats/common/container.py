"""What SequenceFiles and Avro files share: a header, then sections that each follow a marker.

As in Hadoop, a section belongs to the split in which its marker begins.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from mr_dask.core.attempt import Attempt
from mr_dask.core.errors import InputError, describe_place
from mr_dask.core.sizes import KIB, format_size
from mr_dask.protocol.file_split import FileSplit
from mr_dask.storage.codecs.decoders import DecodeError

MARKER_SIZE = 16
_SCAN_SIZE = 64 * KIB


class Container:
    """A split's file, whose length fields are not trusted.

    Attributes:
        offset: Of the next byte.
        place: Of the header, block or record being read, which errors name.
        section: Of the latest marker, in a file that has many records from one to the next.
    """

    def __init__(self, stream: BinaryIO, split: FileSplit, limit: int) -> None:
        self.limit = limit
        self.offset = self.place = stream.seek(0)
        self.section = 0
        self._stream = stream
        self._split = split

    def read(self, size: int) -> bytes:
        """Exactly `size` bytes."""
        if not 0 <= size <= self.limit:
            raise DecodeError(
                f"it claims {format_size(size)}, which is over mr-dask.max-record-size"
                if size > 0
                else "it claims a negative length"
            )
        if len(data := self._stream.read(size)) < size:
            raise DecodeError("it is cut off")
        self.offset += size
        return data

    def begin(self, size: int) -> bytes:
        """The first `size` bytes of the next block or record, or none at the end of the file."""
        self.place = self.offset
        data = self._stream.read(size)
        self.offset += len(data)
        if 0 < len(data) < size:
            raise DecodeError("it is cut off")
        return data

    def at_end(self) -> bool:
        if first := self.begin(1):
            self.offset = self._stream.seek(self.place)
        return not first

    def expect(self, marker: bytes, already_read: bytes = b"") -> None:
        if already_read + self.read(len(marker) - len(already_read)) != marker:
            raise DecodeError("its sync marker is not the header's")

    def owns(self, marker_offset: int) -> bool:
        # A marker is like a line break, and a split owns the records after its line breaks.
        return self._split.owns(marker_offset + 1)

    def find(self, marker: bytes, not_before: int) -> bool:
        """Move to the first marker that the split owns, if there is one."""
        offset = self._stream.seek(max(self._split.start, not_before))
        window = b""
        while self.owns(offset):
            if (found := window.find(marker)) >= 0:
                self.offset = self._stream.seek(offset + found)
                return self.owns(self.offset)
            if not (data := self._stream.read(_SCAN_SIZE)):
                break
            passed = max(len(window) - len(marker) + 1, 0)
            offset, window = offset + passed, window[passed:] + data
        return False


@contextmanager
def open_container(split: FileSplit, kind: str, attempt: Attempt) -> Iterator[Container]:
    """The file, standing at its start. A DecodeError from within is given its place."""
    with split.open() as stream:
        file = Container(stream, split, attempt.settings.max_record_size)
        attempt.record_offset = lambda: file.place
        try:
            yield file
        except DecodeError as error:
            raise InputError(
                f"{describe_place(split.path, file.place)}: "
                f"this cannot be read as {kind}: {error}.\n"
                "Check the input format, or get an intact copy of the file."
            ) from None
