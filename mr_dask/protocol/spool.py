"""Where a writer sets aside what it cannot write yet."""

import pickle
import tempfile
from collections.abc import Iterator
from typing import Generic, TypeVar

from mr_dask.core.attempt import current_attempt
from mr_dask.storage.stores import explaining

T = TypeVar("T")


class Spool(Generic[T]):
    """Items in a nameless file, which not even a killed worker leaves behind.

    It lies beside the shuffle's files, since the system's temporary folder may be in memory.
    """

    def __init__(self, bytes_in_memory: int = 0) -> None:
        self._attempt = current_attempt()
        self._folder = self._attempt.scratch or tempfile.gettempdir()
        self._file = tempfile.SpooledTemporaryFile(bytes_in_memory + 1, dir=self._folder)  # noqa: SIM115
        self._count = 0

    def add(self, item: T) -> None:
        with explaining(self._folder, "set output aside"):
            pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        self._count += 1

    def __iter__(self) -> Iterator[T]:
        """In order, once the last has been added."""
        self._file.seek(0)
        for _ in range(self._count):
            self._attempt.stop_if_cancelled()
            yield pickle.load(self._file)

    def close(self) -> None:
        self._file.close()
