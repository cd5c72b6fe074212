"""A task's temporary files.

They have no names, so not even a killed worker leaves them behind. They lie beside the shuffle's
files, since the system's temporary folder may be in memory.
"""

import os
import pickle
import tempfile
import threading
from collections.abc import Iterable, Iterator
from typing import IO, Generic, TypeVar

from mr_dask.core.attempt import Attempt

T = TypeVar("T")


class LocalDiskError(Exception):
    """A worker's own disk failed. Another host may do better."""


def local_disk_error(error: OSError, attempt: Attempt) -> LocalDiskError:
    folder = attempt.scratch or tempfile.gettempdir()
    return LocalDiskError(
        f"A task's own files cannot be written in {folder}: {error.strerror or error}.\n"
        "Free some space there, or give the workers a larger disk (--local-directory, or Dask's "
        "temporary-directory setting)."
    )


class ScratchFile:
    """Bytes that several threads may add to. The file is made when the first are added."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._size = 0
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def hold(self, pages: Iterable[bytes], total: int) -> int:
        """Keep `total` bytes together, and return where they start."""
        with self._lock:
            start = offset = self._size
            self._size += total
        for page in pages:
            self._write(page, offset)
            offset += len(page)
        return start

    def append(self, data: bytes) -> int:
        return self.hold([data], len(data))

    def read(self, size: int, offset: int) -> bytes:
        return os.pread(self._file.fileno(), size, offset) if self._file else b""

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _write(self, data: bytes, offset: int) -> None:
        try:
            with self._lock:
                self._file = self._file or tempfile.TemporaryFile(  # noqa: SIM115
                    dir=self._attempt.scratch, buffering=0
                )
            rest = memoryview(data)
            while rest:
                rest = rest[os.pwrite(self._file.fileno(), rest, offset + len(data) - len(rest)) :]
        except OSError as error:
            raise local_disk_error(error, self._attempt) from None


class Spool(ScratchFile, Generic[T]):
    """Items that a writer cannot write yet. Those that fit `bytes_in_memory` stay there."""

    def __init__(self, attempt: Attempt, bytes_in_memory: int = 0) -> None:
        super().__init__(attempt)
        self._room = bytes_in_memory
        # Each item's pickle, or the size and offset of it.
        self._items: list[bytes | tuple[int, int]] = []

    def add(self, item: T) -> None:
        pickled = pickle.dumps(item, pickle.HIGHEST_PROTOCOL)
        self._room -= len(pickled)
        self._items.append(pickled if self._room >= 0 else (len(pickled), self.append(pickled)))

    def __iter__(self) -> Iterator[T]:
        for item in self._items:
            self._attempt.stop_if_cancelled()
            yield pickle.loads(item if isinstance(item, bytes) else self.read(*item))
