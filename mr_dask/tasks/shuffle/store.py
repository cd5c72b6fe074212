"""Map output on one worker's disk.

A run is one partition's sorted pairs from one spill. An attempt appends its runs to a file that
it has to itself, and that a later attempt may then append to: with thousands of small maps, a
reducer would otherwise spend its time opening files. A bin is one stage's files and their index.
"""

import os
import shutil
import threading
import uuid
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from mr_dask.tasks.messages import MapOutput

# A run is five numbers: its partition (in a bin's index, its file's number instead), its
# attempt's serial, its offset, its length, and the length of its largest block.
RUN_FIELDS = 5


def unpack_runs(runs: Sequence[int]) -> Iterator[tuple[int, ...]]:
    return zip(*[iter(runs)] * RUN_FIELDS, strict=True)


@dataclass
class _Bin:
    files: list[str] = field(default_factory=list)
    # Each with the size at which its last attempt left it.
    idle_files: list[tuple[Path, int]] = field(default_factory=list)
    serials: set[int] = field(default_factory=set)
    runs: defaultdict[int, "array[int]"] = field(
        default_factory=lambda: defaultdict(lambda: array("Q"))
    )


class ShuffleStore:
    """Its runs are only ever added to, so a reader's view of a partition stays true."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._bins: defaultdict[str, _Bin] = defaultdict(_Bin)
        self._lock = threading.Lock()

    @property
    def holds_output(self) -> bool:
        return bool(self._bins)

    @contextmanager
    def lease_file(self, bin_name: str) -> Iterator[Path]:
        with self._lock:
            idle = self._bins[bin_name].idle_files
            path, size = idle.pop() if idle else (None, 0)
        # In a file that was deleted or cut short, new blocks would pass for the lost ones.
        if not path or size != _size_of(path):
            path = self._folder / f"{bin_name}.{uuid.uuid4().hex}"
        try:
            yield path
        finally:
            with suppress(OSError):
                idle.append((path, path.stat().st_size))

    def register(self, bin_name: str, serial: int, output: MapOutput) -> None:
        with self._lock:
            held = self._bins[bin_name]
            if output.file not in held.files:
                held.files.append(output.file)
            file = held.files.index(output.file)
            for partition, _, offset, length, largest in unpack_runs(output.runs):
                held.runs[partition].fromlist([file, serial, offset, length, largest])
            held.serials.add(serial)

    def describe(
        self, bin_name: str, partition: int, witness: int
    ) -> tuple[list[str], "array[int]"]:
        """A bin's files, and its runs of one partition.

        A bin is lost whole or not at all, so the `witness`, one serial that the reader expects
        here, stands for them all.
        """
        with self._lock:
            held = self._bins.get(bin_name)
            if held is None or witness not in held.serials:
                raise FileNotFoundError("the map output is no longer there")
            return held.files[:], held.runs[partition][:]

    def read_page(self, bin_name: str, partition: int, witness: int, page: range) -> bytes:
        """Part of what the partition's runs hold, laid end to end.

        Zeros stand for bytes that are gone, so that only the runs which lost them are corrupt.
        """
        files, runs = self.describe(bin_name, partition, witness)
        pieces, start = [], 0
        with OpenFiles() as opened:
            for file, _, offset, length, _ in unpack_runs(runs):
                first, last = max(page.start - start, 0), min(page.stop - start, length)
                if first < last:
                    piece = b""
                    with suppress(FileNotFoundError):
                        piece = opened[files[file]](last - first, offset + first)
                    pieces.append(piece.ljust(last - first, b"\0"))
                start += length
        return b"".join(pieces)

    def drop(self, bin_name: str) -> None:
        with self._lock:
            self._bins.pop(bin_name, None)
        for path in self._folder.glob(f"{bin_name}.*"):
            path.unlink(missing_ok=True)

    def remove(self) -> None:
        self._bins.clear()
        shutil.rmtree(self._folder, ignore_errors=True)


def _size_of(path: Path) -> int | None:
    with suppress(OSError):
        return path.stat().st_size
    return None


class OpenFiles(dict[str, "partial[bytes]"]):
    """For each path, `read(size, offset)`. A file is opened at first use."""

    def __missing__(self, path: str) -> "partial[bytes]":
        self[path] = partial(os.pread, os.open(path, os.O_RDONLY))
        return self[path]

    def __enter__(self) -> "OpenFiles":
        return self

    def __exit__(self, *exception: object) -> None:
        while self:
            os.close(self.popitem()[1].args[0])
