"""The files that one attempt writes, under names of its own, for the commit to choose from."""

import io
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, BinaryIO, cast

from fsspec.spec import AbstractBufferedFile

from mr_dask.core.attempt import Attempt
from mr_dask.core.sizes import KIB
from mr_dask.protocol.commit.claim import RunFolder
from mr_dask.storage import overlap
from mr_dask.storage.location import Location
from mr_dask.storage.stores import explaining, store_of

_BUFFER_BYTES = 64 * KIB
# For how long a look at the claim vouches for a file that is stored after it.
_FRESH_SECONDS = 1


@dataclass(frozen=True)
class StagedPart:
    """A finished file in the run's folder.

    Attributes:
        path: Where it belongs, relative to the output.
        summary: What its format wants to know of it at the commit.
    """

    staged_name: str
    path: str
    size: int
    summary: Any = None


def discard(file: Any, location: Location) -> None:
    """Remove a file that fsspec may still have open for writing."""
    # The failure that led here is the one to report, and the client sweeps up after us.
    with suppress(Exception):
        if isinstance(file, AbstractBufferedFile):
            file.closed = True  # Closing it would upload it.
            file.discard()
        elif file is not None:
            file.close()
    with suppress(Exception):
        store_of(location).remove_file(location)


class StagedFile(io.RawIOBase):
    """A file being written. It counts its bytes, and its failures are OutputErrors."""

    def __init__(self, run: RunFolder, name: str, upload_bytes: int, attempt: Attempt) -> None:
        self.name = name
        self.size = 0
        self._run = run
        self._location = run.location / name
        self._attempt = attempt
        self._file: Any = None
        with explaining(run.output.url, "create a file", retriable=True):
            self._file = self._location.fs.open(self._location.path, "wb", block_size=upload_bytes)

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.size

    def write(self, data: Any) -> int:
        if self._file is not None:
            self._attempt.stop_if_cancelled()
            with explaining(self._run.output.url, "write", retriable=True):
                self._file.write(data)
            if piece := self._run.store.piece_size(self._file, self.size):
                self._file.blocksize = piece
        self.size += len(data)
        return len(data)

    def finish(self) -> None:
        with explaining(self._run.output.url, "write", retriable=True):
            self._file.close()
        self._file = None

    def discard(self) -> None:
        """Remove the file. What writers flush afterwards, as they close, goes nowhere."""
        file, self._file = self._file, None
        discard(file, self._location)

    @contextmanager
    def stream(self) -> Iterator[BinaryIO]:
        """A buffered stream, which its user may close. The file is finished on the way out."""
        with io.BufferedWriter(self, _BUFFER_BYTES) as stream:
            try:
                yield cast(BinaryIO, stream)
            except BaseException:
                self.discard()
                raise
        self.finish()


class AttemptFiles:
    """The files of one attempt. They all go if it fails, or ends too late."""

    def __init__(self, run: RunFolder, attempt: Attempt) -> None:
        self.parts: list[StagedPart] = []
        self._run = run
        self._attempt = attempt
        self._files: list[StagedFile] = []
        self._look: Future[bool] | None = None
        self._looked_at = 0.0

    def create(self, upload_bytes: int) -> StagedFile:
        name = f"{self._attempt.task_name}.{self._attempt.serial}.{len(self._files)}"
        self._files.append(StagedFile(self._run, name, upload_bytes, self._attempt))
        return self._files[-1]

    def look_at_claim(self) -> None:
        """As a file is about to be stored, so that the two requests overlap."""
        if overlap.is_async(self._run.location) and not self._has_fresh_look():
            self._look, self._looked_at = self._run.ask_if_claimed(), time.monotonic()

    @contextmanager
    def kept_on_success(self) -> Iterator[None]:
        new_parents = self._new_parents() if self._run.store.has_folders else 0
        try:
            yield
            self._attempt.stop_if_cancelled()
            with self._explaining():
                look = self._look if self._has_fresh_look() else None
                if not (look.result() if look else self._run.is_claimed()):
                    raise self._run.lost_claim()
        except BaseException:
            for file in self._files:
                file.discard()
            # HDFS makes a file's folders again, if the client has already removed them.
            with suppress(Exception):
                if not self._run.is_claimed():
                    self._run.prune(new_parents)
            raise
        self._attempt.counters["BYTES_WRITTEN"] += sum(part.size for part in self.parts)

    def _has_fresh_look(self) -> bool:
        return self._look is not None and time.monotonic() - self._looked_at < _FRESH_SECONDS

    def _new_parents(self) -> int:
        with self._explaining():
            if (claim := self._run.read_claim()) is None:
                raise self._run.lost_claim()
        return int(claim["new_parents"])

    def _explaining(self) -> AbstractContextManager[None]:
        return explaining(self._run.output.url, "read the job's claim", retriable=True)
