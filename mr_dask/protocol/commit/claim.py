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
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from mr_dask.core.errors import OutputError
from mr_dask.storage import overlap
from mr_dask.storage.location import Location
from mr_dask.storage.manifest import read_document, work_folder, write_document
from mr_dask.storage.stores import exists, names_in, parent_of, store_of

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
        return exists(self.location / _CLAIM)

    def ask_if_claimed(self) -> Future[bool]:
        """As `is_claimed`, without waiting for the answer."""

        async def ask() -> bool:
            with suppress(FileNotFoundError):
                return bool(await overlap.call(self.location / _CLAIM, "info"))
            return False

        return overlap.start(self.location, ask())

    def require_claim(self) -> None:
        if not self.is_claimed():
            raise self.lost_claim()

    def lost_claim(self) -> OutputError:
        return OutputError(
            f"{self.output.url}: this job's claim is gone, or cannot be seen from here.\n"
            "Keep other jobs away from this output, and put it where every worker can see it."
        )

    def renew(self) -> None:
        self.location.fs.pipe_file((self.location / _RENEWED).path, b"\n")

    def renewed_at(self) -> float:
        """By the store's clock, which may differ from ours."""
        return self.store.modified_at(self.location / _RENEWED)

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
    def __init__(self, run: RunFolder, lease_seconds: float, role: str = "output") -> None:
        self._run, self._role = run, role
        self._lease_seconds = lease_seconds
        self._new_parents = 0
        self._store_clock_ahead = 0.0
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._renew, name="mr-dask-lease", daemon=True)

    def acquire(self) -> None:
        """Take the output and clear away dead runs, or raise if a live one has it."""
        self._new_parents = _count_missing_parents(self._run)
        while not self._try_to_acquire():
            # Two that saw each other both step back, and the first to return wins.
            self._run.remove()
            time.sleep(random.uniform(0.01, 0.1))
            self._refuse_if_held()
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
        try:
            self._announce()
            if others := self._other_runs():
                self._store_clock_ahead = self._run.renewed_at() - time.time()
        except Exception:
            self._refuse_if_held()  # A rival that has just won clears half-made folders away.
            raise
        if any(map(self._live_claim, others)):
            return False
        for dead in others:
            dead.remove()
        return True

    def _live_claim(self, run: RunFolder) -> dict[str, Any] | None:
        claim = run.read_claim()
        if claim is None or _died_on_this_machine(claim):
            return None
        try:
            age = time.time() + self._store_clock_ahead - run.renewed_at()
        except FileNotFoundError:
            return None
        return claim if age < claim["lease_seconds"] + _CLOCK_SLACK_SECONDS else None

    def _refuse_if_held(self) -> None:
        for claim in filter(None, map(self._live_claim, self._other_runs())):
            raise OutputError(
                f"{self._run.output.url} is claimed by a running job "
                f"(process {claim['pid']} on {claim['host']}).\n"
                f"Wait for it, or choose another {self._role}. The claim of a job that died "
                f"lapses within {claim['lease_seconds']:g} s."
            )

    def _other_runs(self) -> list[RunFolder]:
        return [
            RunFolder(self._run.output, name.removeprefix(_RUN_PREFIX))
            for name in names_in(self._run.work)
            if name.startswith(_RUN_PREFIX) and name != self._run.location.name
        ]

    def _announce(self) -> None:
        self._run.store.make_folder(self._run.location)
        self._run.renew()
        claim = {
            **_this_machine(),
            "pid": os.getpid(),
            "lease_seconds": self._lease_seconds,
            "new_parents": self._new_parents,
        }
        write_document(self._run.location / _CLAIM, claim)

    def _renew(self) -> None:
        while not self._released.wait(max(self._lease_seconds / 4, _MIN_RENEWAL_SECONDS)):
            # A failure is tried again, and the commit finds out whether the claim survived.
            with suppress(Exception):
                if self._run.is_claimed():
                    self._run.renew()


def _count_missing_parents(run: RunFolder) -> int:
    count, folder = 0, parent_of(run.work)
    while run.store.has_folders and folder.path != "/" and not exists(folder):
        count, folder = count + 1, parent_of(folder)
    return count


def _this_machine() -> dict[str, Any]:
    """Machines and containers can share a host name, and yet not see each other's processes."""
    processes = None
    with suppress(OSError), open("/proc/sys/kernel/random/boot_id") as boot:
        processes = f"{boot.read().strip()} {os.readlink('/proc/self/ns/pid')}"
    return {"host": socket.gethostname(), "pid_namespace": processes}


def _died_on_this_machine(claim: dict[str, Any]) -> bool:
    import psutil

    if not _this_machine().items() <= claim.items():
        return False
    try:
        return bool(psutil.Process(claim["pid"]).status() == psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return True
