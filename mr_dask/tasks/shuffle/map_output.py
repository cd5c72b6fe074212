"""One map's output: a range of a file that describes itself, and so can be copied anywhere.

It holds runs, then their index, then a footer. A run is one partition's sorted pairs from one
spill, as checksummed blocks. A block begins with its size and its first key, so a reader finds a
key's place in a run by stepping from block to block.
"""

import struct
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xxhash import xxh3_64_intdigest

# A run is five numbers: its partition (in a store's index, its file's number instead), its
# attempt's serial (in the file, 0), its offset, its length, and the length of its largest block.
RUN_FIELDS = 5
# The index's size and its checksum.
_FOOTER = struct.Struct("=QQ")


def unpack_runs(runs: Sequence[int]) -> Iterator[tuple[int, ...]]:
    return zip(*[iter(runs)] * RUN_FIELDS, strict=True)


def index_and_footer(runs: "array[int]") -> bytes:
    """What follows these runs, whose offsets count from the start of the output."""
    index = runs.tobytes()
    return index + _FOOTER.pack(len(index), xxh3_64_intdigest(index))


@dataclass(frozen=True)
class MapOutput:
    file: str
    offset: int
    length: int

    def read_index(self) -> "array[int]":
        """Raises OSError if it is damaged."""
        end = self.offset + self.length - _FOOTER.size
        with open(self.file, "rb", buffering=0) as file:
            file.seek(max(end, 0))
            size, checksum = _FOOTER.unpack(file.read(_FOOTER.size).ljust(_FOOTER.size, b"\0"))
            file.seek(max(end - size, 0))
            index = file.read(min(size, self.length))
        if xxh3_64_intdigest(index) != checksum:
            raise OSError(f"the index of a map's output in {self.file} is damaged")
        return array("Q", index)
