"""Where reducers find map output: on their own worker's disk, or on another's.

An attempt appends its output to a file that it has to itself, and that a later attempt may then
append to: with thousands of small maps, a reducer would otherwise spend its time opening files.
"""

import errno
import os
import shutil
import threading
import uuid
from abc import ABC, abstractmethod
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from mr_dask.kernel.runs import block_heads
from mr_dask.storage.scratch import LocalDiskError
from mr_dask.tasks.shuffle.map_output import MapOutput, unpack_runs
from mr_dask.tasks.spec import KeyRange

_MAX_OPEN_FILES = 32


class ShuffleStore(ABC):
    """Its methods raise FileNotFoundError if the output is gone, or another OSError."""

    @abstractmethod
    def describe(
        self, shuffle_id: str, keys: KeyRange, expected: int
    ) -> tuple[list[str], "array[int]"]:
        """A shuffle's files, and the runs in them that hold these keys.

        A store loses a shuffle whole or not at all, so one serial that is `expected` there stands
        for them all.
        """

    @abstractmethod
    def read(self, shuffle_id: str, extents: Sequence[tuple[int, int, int]]) -> bytes:
        """What lies at each (file's number, offset, length), end to end.

        Zeros stand for bytes that are gone, so that only the runs which lost them are corrupt.
        """

    def fetch(
        self, shuffle_id: str, keys: KeyRange, expected: int, limit: int
    ) -> tuple[list[str], "array[int]", bytes | None]:
        """As `describe`, with the runs themselves if they take no more than `limit`."""
        files, runs = self.describe(shuffle_id, keys, expected)
        extents = [(file, offset, length) for file, _, offset, length, _ in unpack_runs(runs)]
        fits = sum(length for _, _, length in extents) <= limit
        return files, runs, self.read(shuffle_id, extents) if fits else None


@dataclass(frozen=True)
class PeerStore(ShuffleStore):
    """Another worker's DiskStore, through `call(method, arguments)`."""

    call: Callable[[str, tuple[Any, ...]], Any]

    def describe(self, *arguments: Any) -> Any:
        return self.call("describe", arguments)

    def read(self, *arguments: Any) -> Any:
        return self.call("read", arguments)

    def fetch(self, *arguments: Any) -> Any:
        return self.call("fetch", arguments)


@dataclass
class _Shuffle:
    """One stage's files, and a copy of their indexes that is arranged by partition."""

    files: list[str] = field(default_factory=list)
    # Each with the size at which its last attempt left it.
    idle_files: list[tuple[Path, int]] = field(default_factory=list)
    outputs: dict[int, MapOutput] = field(default_factory=dict)
    size: int = 0
    runs: defaultdict[int, "array[int]"] = field(
        default_factory=lambda: defaultdict(lambda: array("Q"))
    )


class DiskStore(ShuffleStore):
    """Its runs are only ever added to, so a reader's view of a partition stays true."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._shuffles: defaultdict[str, _Shuffle] = defaultdict(_Shuffle)
        self._lock = threading.Lock()

    @property
    def size(self) -> int:
        with self._lock:
            return sum(held.size for held in self._shuffles.values())

    @contextmanager
    def lease_file(self, shuffle_id: str) -> Iterator[Path]:
        with self._lock:
            idle = self._shuffles[shuffle_id].idle_files
            path, size = idle.pop() if idle else (None, 0)
        # In a file that was deleted or cut short, new blocks would pass for the lost ones.
        if not path or size != _size_of(path):
            path = self._folder / f"{shuffle_id}.{uuid.uuid4().hex}"
        try:
            yield path
        finally:
            with suppress(OSError):
                idle.append((path, path.stat().st_size))

    def register(self, shuffle_id: str, serial: int, output: MapOutput) -> None:
        """Begin to serve an output. All that is known of it comes from its file."""
        index = output.read_index()
        with self._lock:
            held = self._shuffles[shuffle_id]
            if serial in held.outputs:  # It was handed over twice, and must be read only once.
                return
            held.size += output.length
            if output.file not in held.files:
                held.files.append(output.file)
            file = held.files.index(output.file)
            for partition, _, start, length, largest in unpack_runs(index):
                held.runs[partition].fromlist(
                    [file, serial, output.offset + start, length, largest]
                )
            held.outputs[serial] = output

    def describe(
        self, shuffle_id: str, keys: KeyRange, expected: int
    ) -> tuple[list[str], "array[int]"]:
        with self._lock:
            held = self._shuffles.get(shuffle_id)
            if held is None or expected not in held.outputs:
                raise _gone()
            files, runs = held.files[:], held.runs[keys.partition][:]
        if keys.start is None and keys.stop is None:
            return files, runs
        clipped = array("Q")
        with OpenFiles() as opened:
            for file, serial, offset, length, largest in unpack_runs(runs):
                extent = _clip(partial(opened.read, files[file]), offset, length, keys)
                clipped.extend([file, serial, *extent, largest])
        return files, clipped

    def read(self, shuffle_id: str, extents: Sequence[tuple[int, int, int]]) -> bytes:
        if (held := self._shuffles.get(shuffle_id)) is None:
            raise _gone()
        found = []
        with OpenFiles() as files:
            for file, offset, length in extents:
                data = b""
                with suppress(FileNotFoundError):
                    data = files.read(held.files[file], length, offset)
                found.append(data.ljust(length, b"\0"))
        return b"".join(found)

    def outputs_of(self, serials: Set[int]) -> dict[str, dict[int, MapOutput]]:
        """By shuffle and serial."""
        with self._lock:
            return {
                shuffle_id: found
                for shuffle_id, held in self._shuffles.items()
                if (found := {each: held.outputs[each] for each in held.outputs if each in serials})
            }

    def receive(self, name: str, offset: int, page: bytes) -> None:
        """Part of a file that is being handed over, whose name begins with its shuffle's."""
        try:
            with (self._folder / name).open("r+b" if offset else "wb") as file:
                file.seek(offset)
                file.write(page)
        except OSError:
            (self._folder / name).unlink(missing_ok=True)  # The disk may be full.
            raise

    def adopt(self, shuffle_id: str, name: str, lengths: Mapping[int, int]) -> list[int]:
        """Serve the outputs that lie end to end in a received file. Returns the damaged ones."""
        damaged, offset = [], 0
        for serial, length in lengths.items():
            try:
                self.register(
                    shuffle_id, serial, MapOutput(str(self._folder / name), offset, length)
                )
            except OSError:
                damaged.append(serial)
            offset += length
        return damaged

    def drop(self, shuffle_id: str) -> None:
        with self._lock:
            for name in [name for name in self._shuffles if name.partition(".")[0] == shuffle_id]:
                del self._shuffles[name]
        for path in self._folder.glob(f"{shuffle_id}.*"):
            path.unlink(missing_ok=True)

    def remove(self) -> None:
        self._shuffles.clear()
        shutil.rmtree(self._folder, ignore_errors=True)


def _clip(
    read: Callable[[int, int], bytes], offset: int, length: int, keys: KeyRange
) -> tuple[int, int]:
    """The offset and length of a run's blocks that may hold these keys.

    The blocks whose unchecked first keys decided it are among them, so that damage still shows.
    """
    start, is_past = offset, False
    for at, first_key in block_heads(read, offset, length):
        if is_past:
            return start, at - start
        if keys.start is not None and first_key < keys.start:
            start = at
        is_past = keys.stop is not None and first_key >= keys.stop
    return start, offset + length - start


def _gone() -> FileNotFoundError:
    return FileNotFoundError("the map output is no longer there")


def _size_of(path: Path) -> int | None:
    with suppress(OSError):
        return path.stat().st_size
    return None


class OpenFiles:
    """Reads from any number of files, with few of them open at once."""

    def __init__(self) -> None:
        self._descriptors: dict[str, int] = {}

    def read(self, path: str, size: int, offset: int) -> bytes:
        return os.pread(self._descriptors.get(path) or self._open(path), size, offset)

    def _open(self, path: str) -> int:
        if len(self._descriptors) >= _MAX_OPEN_FILES:
            os.close(self._descriptors.pop(next(iter(self._descriptors))))
        try:
            self._descriptors[path] = os.open(path, os.O_RDONLY)
        except OSError as error:
            if error.errno not in (errno.EMFILE, errno.ENFILE):
                raise
            # This is no fault of the output's, as any OSError would be taken to be.
            raise LocalDiskError(
                f"The worker cannot open {path}: {error.strerror}.\nRaise its limit (ulimit -n)."
            ) from None
        return self._descriptors[path]

    def __enter__(self) -> "OpenFiles":
        return self

    def __exit__(self, *exception: object) -> None:
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])
