"""A checkpoint's folder: its marker, one run's claim on it, and its journal.

The journal is a row of files that are each written once. A line is one record, after its checksum,
and a later record replaces an earlier one with the same key. A line that is damaged is not there.
"""

import json
import logging
import re
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from xxhash import xxh3_64_hexdigest

from mr_dask.core.errors import MapReduceError, OutputError
from mr_dask.protocol.commit.claim import Claim, RunFolder
from mr_dask.storage.location import Location
from mr_dask.storage.manifest import DamagedDocumentError, read_document, write_document
from mr_dask.storage.outages import Patience
from mr_dask.storage.stores import (
    exists,
    explaining,
    files_below,
    names_in,
    read_bytes,
    store_of,
    type_of,
)
from mr_dask.tasks.checkpoint.piece import PIECES

Record: TypeAlias = dict[str, Any]

_MARKER = "checkpoint.json"
_JOURNAL = "journal"
_LOCK = "lock"
_OURS = re.compile(
    rf"{_MARKER}|{_JOURNAL}(/(\d+-[0-9a-f]{{32}})?)?|{PIECES}(/([0-9a-f]{{32}}-\d+)?)?"
    rf"|(\.{_LOCK}\.mr-dask|{_LOCK}/_mr-dask)/run-[0-9a-f]{{32}}/(claim\.json|renewed)"
)
_TOP_LEVEL = {_MARKER, _JOURNAL, PIECES, _LOCK, f".{_LOCK}.mr-dask"}
_CONCURRENT_READS = 16

logger = logging.getLogger(__name__)


class CheckpointFolder:
    """`add` returns at once: a thread writes the journal, so a slow store holds up no task."""

    def __init__(self, location: Location, run_id: str, lease_seconds: float) -> None:
        self.location = location
        self.records: dict[str, Record] = {}
        self._run_id, self._store = run_id, store_of(location)
        lock = replace(location / _LOCK, url=location.url)
        self._claim = Claim(RunFolder(lock, run_id), lease_seconds, "checkpoint")
        self._patiently = Patience(location.url)
        self._last_number = 0
        self._unwritten: list[Record] = []
        self._has_news, self._is_closing = threading.Event(), False
        self._writer = threading.Thread(target=self._write, name="mr-dask journal", daemon=True)
        self._failure: Exception | None = None

    def open(self) -> None:
        """Take the folder and read its records, or refuse it and leave it as it was."""
        with explaining(self.location.url, "open the checkpoint"):
            if not self._is_marked():
                self._store.make_folder(self.location)
                write_document(self.location / _MARKER, {"kind": "checkpoint"})
            self._claim.acquire()
            self._writer.start()
            self._store.make_folders([self.location / _JOURNAL, self.location / PIECES])
            names = sorted(names_in(self.location / _JOURNAL), key=_number_of)
            self._last_number = _number_of(names[-1]) if names else 0
            with ThreadPoolExecutor(_CONCURRENT_READS) as pool:
                for text in pool.map(read_bytes, (self.location / _JOURNAL / n for n in names)):
                    self.records.update((record["key"], record) for record in _records_in(text))

    def visibility_check(self) -> Callable[[], None]:
        return partial(_check_visible, self.location)

    def add(self, record: Record) -> None:
        self.records[record["key"]] = record
        self._unwritten.append(record)
        self._has_news.set()

    def check(self) -> None:
        if self._failure:
            raise self._failure

    def flush(self) -> None:
        """Write what is left. Nothing can be added afterwards."""
        self._is_closing = True
        self._has_news.set()
        if self._writer.is_alive():
            self._writer.join()

    def stop_waiting(self) -> None:
        self._patiently.end()

    def keep_only(self, keys: Collection[str]) -> None:
        """Once the run has succeeded: one journal file with these records, and their pieces."""
        with explaining(self.location.url, "remove what the checkpoint no longer needs"):
            if not self._claim.is_held():
                return
            kept = [record for key, record in self.records.items() if key in keys]
            named = {piece["name"] for record in kept for piece in record.get("pieces", ())}
            named.add(self._write_file(kept))
            for part in _JOURNAL, PIECES:
                unnamed = set(names_in(self.location / part)) - named
                ours = (name for name in unnamed if _OURS.fullmatch(f"{part}/{name}"))
                self._store.remove_files([self.location / part / name for name in ours])

    def close(self) -> None:
        self.stop_waiting()
        self.flush()
        if self._writer.ident:
            try:
                with explaining(self.location.url, "give up the claim, which will lapse"):
                    self._claim.release()
            except MapReduceError as error:  # It must not hide how the job itself ended.
                logger.warning("%s", error)

    def _is_marked(self) -> bool:
        folder = self.location
        if type_of(folder) == "file":
            raise OutputError(f"{folder.url} is a file.\nGive a new folder as the checkpoint.")
        names = set(names_in(folder))
        try:
            marker = read_document(folder / _MARKER) or {}
        except DamagedDocumentError:
            marker = {}
        is_marked = marker.get("kind") == "checkpoint"
        # Somebody else's folder may be huge, so it is listed in depth only if it could be ours.
        if not (strangers := names - _TOP_LEVEL):
            files = files_below(folder) if names else {}
            strangers = {name for name in files if not _OURS.fullmatch(name)}
            # A damaged marker is ours if it is empty, or has our journal beside it.
            has_journal = any(name.startswith(f"{_JOURNAL}/") for name in files)
            if files.get(_MARKER) and not (is_marked or has_journal):
                strangers.add(_MARKER)
        if strangers:
            raise OutputError(
                f"{folder.url} holds {min(strangers)}, which is not part of a checkpoint.\n"
                "Give a new or empty folder as the checkpoint, or move that away."
            )
        return is_marked

    def _write(self) -> None:
        try:
            while self._unwritten or not self._is_closing:
                self._has_news.wait()
                if not self._is_closing:
                    self._has_news.clear()
                if count := len(self._unwritten):
                    with explaining(self.location.url, "write to the checkpoint"):
                        self._patiently(partial(self._write_file, self._unwritten[:count]))
                    del self._unwritten[:count]
                if self._is_closing:
                    self._has_news.set()
        except Exception as error:
            self._failure = error

    def _write_file(self, records: Sequence[Record]) -> str:
        self._last_number += 1
        file = self.location / _JOURNAL / f"{self._last_number:08}-{self._run_id}"
        file.fs.pipe_file(file.path, b"".join(map(_line_of, records)))
        return file.name


def _number_of(name: str) -> int:
    return int(name.partition("-")[0])


def _line_of(record: Mapping[str, Any]) -> bytes:
    text = json.dumps(record, separators=(",", ":"), default=int).encode()
    return b"%s %s\n" % (xxh3_64_hexdigest(text).encode(), text)


def _records_in(journal: bytes) -> Iterator[Record]:
    for line in journal.split(b"\n"):
        checksum, _, text = line.partition(b" ")
        if checksum == xxh3_64_hexdigest(text).encode():
            yield json.loads(text)


def _check_visible(folder: Location) -> None:
    with explaining(folder.url, "be reached from a worker"):
        if not exists(folder / _MARKER):
            raise OutputError(
                f"{folder.url}: a worker cannot see this checkpoint, as it is not on storage that "
                "the client and the workers share.\nPut it on a shared disk, S3 or HDFS."
            )
