"""The client's side of writing files: claim the output, publish the winners' parts, clean up."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO, TypeAlias

from mr_dask.core.attempt import Attempt
from mr_dask.core.errors import MapReduceError, OutputError
from mr_dask.core.settings import load_settings
from mr_dask.core.sizes import MIB
from mr_dask.protocol.commit.claim import Claim, RunFolder
from mr_dask.protocol.commit.destination import (
    check_can_be_folder,
    check_can_commit,
    check_can_rename,
    check_holds_no_input,
    check_replaceable,
)
from mr_dask.protocol.commit.publishing import publisher_for
from mr_dask.protocol.commit.staging import StagedFile, StagedPart
from mr_dask.protocol.output import OnWorkers, OutputCommitter
from mr_dask.protocol.routing import warn_of_empty_keys
from mr_dask.storage.location import Location
from mr_dask.storage.outages import Patience
from mr_dask.storage.stores import explaining

# Reads a staged part from the first stream, and writes what replaces it to the second.
Rewrite: TypeAlias = Callable[[BinaryIO, BinaryIO], None]
Reconcile: TypeAlias = Callable[[Sequence[Any]], Mapping[int, Rewrite]]

# How much is sent to a remote store at a time, until the file is so large that pieces must grow.
UPLOAD_BYTES = 32 * MIB
# Fewer parts are copied sooner by the driver, whose requests overlap.
_PARTS_FOR_WORKERS = 256

logger = logging.getLogger(__name__)


class FileCommitter(OutputCommitter):
    def __init__(self, run: RunFolder, overwrite: bool, reconcile: Reconcile) -> None:
        self._run = run
        self._overwrite = overwrite
        self._reconcile = reconcile
        self._patiently = Patience(run.output.url)
        self._publisher = publisher_for(run, self._patiently)
        self._has_committed = False
        self._claim: Claim | None = None

    def claim(self, inputs: Sequence[Location]) -> None:
        output = self._run.output
        check_can_commit(output)
        try:
            with explaining(output.url, "claim the output"):
                check_can_be_folder(output)
                self._claim = Claim(self._run, load_settings().lease)
                self._claim.acquire()
                check_can_rename(self._run)
                self._publisher.settle()
                check_holds_no_input(self._run, inputs)
                check_replaceable(output, self._overwrite)
        except BaseException:
            self._release(logging.DEBUG)  # What broke the claim would only be reported twice.
            raise

    def check_inputs(self, inputs: Sequence[Location]) -> None:
        with explaining(self._run.output.url, "be compared with the inputs"):
            check_holds_no_input(self._run, inputs)

    def visibility_check(self) -> Callable[[], None]:
        return partial(_check_visible, self._run)

    def _borrow_workers(
        self, receipts: Sequence[Sequence[StagedPart]], on_workers: OnWorkers
    ) -> bool:
        if self._run.store.has_folders or sum(map(len, receipts)) < _PARTS_FOR_WORKERS:
            return False
        self._publisher = replace(self._publisher, on_workers=on_workers)
        return True

    def commit(
        self, receipts: Sequence[Sequence[StagedPart]], counters: Mapping[str, int]
    ) -> list[str]:
        output = self._run.output
        parts = [part for receipt in receipts for part in receipt]
        with explaining(output.url, "commit"):
            self._patiently(self._run.require_claim)
            for index, rewrite in self._reconcile([part.summary for part in parts]).items():
                parts[index] = self._patiently(partial(self._rewritten, parts[index], rewrite))
            # Someone may have put files there while the job ran.
            self._patiently(partial(check_can_be_folder, output))
            self._patiently(partial(check_replaceable, output, self._overwrite))
            paths = self._publisher.publish(sorted(parts, key=lambda part: part.path), counters)
        self._has_committed, self._publisher = True, replace(self._publisher, on_workers=None)
        warn_of_empty_keys(output.url, paths)
        return [(output / path).url for path in paths]

    def stop_waiting(self) -> None:
        self._patiently.end()

    def release(self) -> None:
        self._release(logging.WARNING)

    def _release(self, log_level: int) -> None:
        claim, self._claim = self._claim, None
        if claim is None:
            return
        if not self._has_committed:
            self._patiently.end()  # The news of a failure should not wait for the store.
        try:
            with explaining(self._run.output.url, "clean up, which the next run will do"):
                try:
                    if self._patiently(claim.is_held):
                        self._patiently(self._publisher.settle)
                finally:
                    self._patiently(claim.release)
        except MapReduceError as error:  # It must not hide how the job itself ended.
            logger.log(log_level, "%s", error)

    def _rewritten(self, part: StagedPart, rewrite: Rewrite) -> StagedPart:
        source = self._run.location / part.staged_name
        file = StagedFile(self._run, f"{part.staged_name}.rewritten", UPLOAD_BYTES, Attempt())
        with source.fs.open(source.path, "rb") as old, file.stream() as new:
            rewrite(old, new)
        return replace(part, staged_name=file.name, size=file.size)


def _check_visible(run: RunFolder) -> None:
    with explaining(run.output.url, "be reached from a worker"):
        if not run.is_claimed():
            raise OutputError(
                f"{run.output.url}: a worker cannot see this output, as it is not on storage that "
                "the client and the workers share.\nWrite to a shared disk, S3 or HDFS."
            )
