"""One run's exclusive hold on an output, kept for as long as it renews a lease.

Each run has a folder in the output's work folder, with its claim and its staged files. A run
writes its claim and then looks for others, so of two rivals at least one sees the other. That
needs no atomic operation, and works alike on every store. Taking over from a dead run removes its
staged files, so it could not commit even if it woke.
"""

import os
import random
import socket
import threading
import time
from contextlib import suppress
from typing import Any

from mr_dask.core.errors import OutputError
from mr_dask.storage.location import Location
from mr_dask.storage.manifest import read_document, work_folder, write_document
from mr_dask.storage.stores import names_in, parent_of, store_of

_RUN_PREFIX = "run-"
_CLAIM = "claim.json"
# Renewals touch a file of their own, so that nobody can find the claim half rewritten.
_RENEWED = "renewed"
# Object stores round times down to whole seconds.
_CLOCK_SLACK_SECONDS = 1
_MIN_RENEWAL_SECONDS = 0.05


class RunFolder:
    """A run's place in the work folder, as its client, its workers and its rivals see it."""

    def __init__(self, output: Location, run_id: str) -> None:
        self.output = output
        self.store = store_of(output)
        self.work = work_folder(output)
        self.location = self.work / f"{_RUN_PREFIX}{run_id}"

    def read_claim(self) -> dict[str, Any] | None:
        return read_document(self.location / _CLAIM)

    def is_claimed(self) -> bool:
        return self.read_claim() is not None

    def require_claim(self) -> dict[str, Any]:
        if (claim := self.read_claim()) is None:
            raise OutputError(
                f"{self.output.url}: this job's claim is gone, or cannot be seen from here.\n"
                "Keep other jobs away from this output, and put it where every worker can see it."
            )
        return claim

    def remove(self) -> None:
        # The claim goes first: an attempt that ends later sees that, and removes its own files.
        self.store.remove_file(self.location / _CLAIM)
        self.store.remove_tree(self.location)

    def prune(self, new_parents: int) -> None:
        """Remove this folder, the work folder and the parents made for it, where they are empty."""
        folder = self.location
        for _ in range(2 + new_parents):
            self.store.remove_if_empty(folder)
            folder = parent_of(folder)


class Claim:
    def __init__(self, run: RunFolder, lease_seconds: float) -> None:
        self._run = run
        self._lease_seconds = lease_seconds
        self._new_parents = 0
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._renew, name="mr-dask-lease", daemon=True)

    def acquire(self) -> None:
        """Take the output and clear away dead runs, or raise if a live one has it."""
        self._new_parents = _count_missing_parents(self._run)
        while not self._try_to_acquire():
            self._run.remove()
            time.sleep(random.uniform(0.01, 0.1))
        self._renewer.start()

    def is_held(self) -> bool:
        """Whether it was acquired, and no other run has taken it over since."""
        return self._renewer.is_alive() and self._run.is_claimed()

    def release(self) -> None:
        self._released.set()
        if self._renewer.is_alive():
            self._renewer.join()
        self._run.remove()
        self._run.prune(self._new_parents)

    def _try_to_acquire(self) -> bool:
        self._refuse_if_held()
        try:
            self._announce()
        except Exception:
            self._refuse_if_held()  # A rival that has just won clears half-made folders away.
            raise
        others = self._other_runs()
        if any(map(_live_claim, others)):
            return False
        for dead in others:
            dead.remove()
        return True

    def _refuse_if_held(self) -> None:
        for claim in filter(None, map(_live_claim, self._other_runs())):
            raise OutputError(
                f"{self._run.output.url} is claimed by a running job "
                f"(process {claim['pid']} on {claim['host']}).\n"
                "Wait for it, or choose another output. The claim of a job that died lapses "
                f"within {claim['lease_seconds']:g} s."
            )

    def _other_runs(self) -> list[RunFolder]:
        return [
            RunFolder(self._run.output, name.removeprefix(_RUN_PREFIX))
            for name in names_in(self._run.work)
            if name.startswith(_RUN_PREFIX) and name != self._run.location.name
        ]

    def _announce(self) -> None:
        self._run.store.make_folder(self._run.location)
        self._touch()
        claim = {
            **_this_machine(),
            "pid": os.getpid(),
            "lease_seconds": self._lease_seconds,
            "new_parents": self._new_parents,
        }
        write_document(self._run.location / _CLAIM, claim)

    def _touch(self) -> None:
        renewed = self._run.location / _RENEWED
        renewed.fs.pipe_file(renewed.path, b"\n")

    def _renew(self) -> None:
        while not self._released.wait(max(self._lease_seconds / 4, _MIN_RENEWAL_SECONDS)):
            # A failure is tried again, and the commit finds out whether the claim survived.
            with suppress(Exception):
                if self._run.is_claimed():
                    self._touch()


def _count_missing_parents(run: RunFolder) -> int:
    count, folder = 0, parent_of(run.work)
    while run.store.has_folders and not folder.fs.exists(folder.path):
        if folder.path == "/":  # fsspec says the same of a server that does not answer.
            break
        count, folder = count + 1, parent_of(folder)
    return count


def _live_claim(run: RunFolder) -> dict[str, Any] | None:
    claim = run.read_claim()
    if claim is None or _died_on_this_machine(claim):
        return None
    renewed = run.location / _RENEWED
    try:
        age = time.time() - renewed.fs.modified(renewed.path).timestamp()
    except FileNotFoundError:
        return None
    return claim if age < claim["lease_seconds"] + _CLOCK_SLACK_SECONDS else None


def _this_machine() -> dict[str, Any]:
    """Containers can share a host name, and yet not see each other's processes."""
    namespace = None
    with suppress(OSError):
        namespace = os.readlink("/proc/self/ns/pid")
    return {"host": socket.gethostname(), "pid_namespace": namespace}


def _died_on_this_machine(claim: dict[str, Any]) -> bool:
    import psutil

    if not _this_machine().items() <= claim.items():
        return False
    try:
        return bool(psutil.Process(claim["pid"]).status() == psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return True
