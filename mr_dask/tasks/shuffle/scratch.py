"""Places for a reducer to keep runs that it has fetched or merged."""

import io
import os
import tempfile
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import IO, TypeAlias

from mr_dask.core.attempt import Attempt
from mr_dask.tasks.failures import local_disk_error

# Takes a size and an offset, as os.pread does.
Read: TypeAlias = Callable[[int, int], bytes]


def in_memory(pages: Iterable[bytes]) -> tuple[Read, int]:
    stream = io.BytesIO()
    stream.writelines(pages)
    held = stream.getvalue()
    return lambda size, offset: held[offset : offset + size], 0


class Scratch:
    """A nameless file, made at first use, that several threads may fill."""

    def __init__(self, attempt: Attempt, closing: ExitStack) -> None:
        self.size = 0
        self._attempt = attempt
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()
        closing.callback(self.close)

    def hold(self, pages: Iterable[bytes], total: int) -> tuple[Read, int]:
        """Keep `total` bytes together. Returns how to read them, and where they start."""
        with self._lock:
            start = offset = self.size
            self.size += total
        for page in pages:
            self._write(page, offset)
            offset += len(page)
        return self.read, start

    def append(self, data: bytes) -> None:
        self.hold([data], len(data))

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
