"""A splittable reader of FASTQ, where each read has four lines: @name, letters, +, qualities.

A line of qualities may start with `@` too, so that mark does not find a read. But the second line
after a name starts with `+`, and the second after a line of qualities holds letters.
"""

from collections.abc import Iterator
from typing import BinaryIO

from mr_dask import FileInputFormat, FileSplit, InputError, TaskContext

LONGEST_LINE = 64 << 20


class FastqInputFormat(FileInputFormat[str, tuple[str, str]]):
    """Each read is a record: its name, and its letters and qualities."""

    def create_record_reader(
        self, split: FileSplit, context: TaskContext
    ) -> Iterator[tuple[str, tuple[str, str]]]:
        with split.open() as stream:
            offset = stream.seek(_first_read(stream) if split.start else 0)
            # The next split's first read is checked too, since that split passes over a bad one.
            while any(lines := _lines(stream, 4)):
                if not any(map(bytes.strip, lines)):
                    offset = stream.tell()
                    continue
                name, letters, plus, qualities = map(bytes.rstrip, lines)
                if not (name[:1] == b"@" and plus[:1] == b"+" and len(letters) == len(qualities)):
                    raise InputError(
                        f"{split.path}, byte {offset:,}: this is not a read of four lines.\n"
                        "Get an intact copy, or unwrap long lines with `seqtk seq`."
                    )
                if not split.owns(offset):
                    return
                yield name[1:].decode(), (letters.decode(), qualities.decode())
                offset = stream.tell()


def _first_read(stream: BinaryIO) -> int:
    """The offset of the first name after this place, or of the file's end."""
    stream.readline(LONGEST_LINE)
    offset, lines = stream.tell(), _lines(stream, 3)
    while lines[0] and not (lines[0].startswith(b"@") and lines[2].startswith(b"+")):
        offset, lines = offset + len(lines[0]), [*lines[1:], *_lines(stream, 1)]
    return offset


def _lines(stream: BinaryIO, count: int) -> list[bytes]:
    return [stream.readline(LONGEST_LINE) for _ in range(count)]
