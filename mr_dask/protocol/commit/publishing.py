"""The two ways to put staged parts in an output's place, all or nothing.

Each `publish` may stop after any operation. `settle` then leaves the old output or the new one,
and is itself safe to interrupt and repeat. Only the run that holds the claim may call either.

While the store is failing, `publish` repeats its current step, which looks at what is there first.
"""

import posixpath
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from mr_dask.core.errors import OutputError
from mr_dask.protocol.commit.claim import RunFolder
from mr_dask.protocol.commit.staging import StagedPart
from mr_dask.protocol.output import OnWorkers
from mr_dask.storage.location import Location
from mr_dask.storage.manifest import (
    JOURNAL,
    MANIFEST,
    REPLACED,
    WORK_INSIDE,
    listed_sizes,
    published_sizes,
    write_listing,
)
from mr_dask.storage.outages import Patience
from mr_dask.storage.stores import Transfer, exists, explaining, files_below

_PARTS_PER_TASK = 16


@dataclass(frozen=True)
class Publisher(ABC):
    run: RunFolder
    patiently: Patience
    on_workers: OnWorkers | None = None

    @abstractmethod
    def publish(self, parts: Sequence[StagedPart], counters: Mapping[str, int]) -> list[str]:
        """Returns the parts' paths, relative to the output."""

    @abstractmethod
    def settle(self) -> None:
        """Finish or undo the last commit, whichever run began it."""

    def _assemble(
        self, folder: Location, parts: Sequence[StagedPart], counters: Mapping[str, int]
    ) -> list[str]:
        """Put the parts in `folder`, and then, if they are all whole, their manifest."""
        sizes = {part.path: part.size for part in parts}
        self._while_claimed(partial(self._transfer_missing, folder, parts))
        for path, size in sizes.items() - self.patiently(partial(files_below, folder)).items():
            raise OutputError(
                f"{self.run.output.url}: {path} was not stored with the {size:,} bytes written to "
                "it.\nRun the job again. On a disk that ignores case, keys must differ by more."
            )

        def write_manifest() -> None:
            write_listing(folder / MANIFEST, sizes, counters=dict(sorted(counters.items())))
            # A loss of power could leave it empty, like Hadoop's, and cut parts would then be read.
            self.run.store.sync(folder / MANIFEST)

        self._while_claimed(write_manifest)
        return list(sizes)

    def _transfer_missing(self, folder: Location, parts: Sequence[StagedPart]) -> None:
        run, there = self.run, files_below(folder)
        missing = [part for part in parts if there.get(part.path) != part.size]
        subfolders = {posixpath.dirname(part.path) for part in missing}
        run.store.make_folders([folder / name for name in subfolders if name])
        _transfer(run, folder, missing)

    def _while_claimed(self, step: Callable[[], None]) -> None:
        """The lease may lapse during an outage, and another run take over, before any try."""

        def checked() -> None:
            self.run.require_claim()
            step()

        self.patiently(checked)


class RenamePublisher(Publisher):
    """Builds the whole folder out of sight, moves the old one aside, and renames the new one."""

    def publish(self, parts: Sequence[StagedPart], counters: Mapping[str, int]) -> list[str]:
        run, new = self.run, self.run.location / "new"
        self._while_claimed(partial(run.store.make_folder, new))
        paths = self._assemble(new, parts, counters)
        self._while_claimed(self._move_old_aside)
        self.patiently(partial(self._move_into_place, new))
        return paths

    def _move_old_aside(self) -> None:
        if exists(self.run.output):
            self.run.store.transfer(self.run.output, self.run.work / REPLACED)

    def _move_into_place(self, new: Location) -> None:
        # If it is gone, the last try moved it, unless a run that took over has removed it.
        if exists(new):
            self.run.store.transfer(new, self.run.output)
        else:
            self.run.require_claim()

    def settle(self) -> None:
        run, replaced = self.run, self.run.work / REPLACED
        if exists(replaced):
            run.store.remove_if_empty(run.output)  # As a script's `mkdir -p` leaves it.
            # It is not deleted in place, where a remnant could be taken for the whole.
            discarded = run.location / f"discarded-{secrets.token_hex(4)}"
            run.store.transfer(replaced, discarded if exists(run.output) else run.output)


class ManifestPublisher(Publisher):
    """Copies the new parts in beside the old ones, and switches by writing the manifest.

    A journal first names both sets. Settling removes those that the manifest does not list.
    """

    def publish(self, parts: Sequence[StagedPart], counters: Mapping[str, int]) -> list[str]:
        output = self.run.output
        old = {
            path: size
            for path, size in self.patiently(partial(files_below, output)).items()
            if path != MANIFEST and not path.startswith(f"{WORK_INSIDE}/")
        }
        if any(part.path in old for part in parts):
            tag = secrets.token_hex(4)
            parts = [replace(part, path=_tagged(part.path, tag)) for part in parts]
        in_flux = old | {part.path: part.size for part in parts}
        self._while_claimed(partial(write_listing, self.run.work / JOURNAL, in_flux))
        if self.on_workers:
            starts = range(0, len(parts), _PARTS_PER_TASK)
            shares = [parts[start : start + _PARTS_PER_TASK] for start in starts]
            self.on_workers(partial(_copy_on_worker, self.run), shares)
        return self._assemble(output, parts, counters)

    def settle(self) -> None:
        run, journal = self.run, self.run.work / JOURNAL
        if (in_flux := listed_sizes(journal)) is not None:
            unlisted = set(in_flux).difference(published_sizes(run.output) or ())
            run.store.remove_files([run.output / path for path in unlisted])
            # A lost worker's copy may yet land. With the journal, the next run can remove it.
            if not self.on_workers:
                run.store.remove_file(journal)


def publisher_for(run: RunFolder, patiently: Patience) -> Publisher:
    return (RenamePublisher if run.store.has_folders else ManifestPublisher)(run, patiently)


def _transfer(run: RunFolder, folder: Location, parts: Sequence[StagedPart]) -> None:
    run.store.transfer_files(
        [Transfer(run.location / part.staged_name, folder / part.path, part.size) for part in parts]
    )


def _copy_on_worker(run: RunFolder, parts: Sequence[StagedPart]) -> None:
    """A copy that comes late has the same bytes, or finds its source gone."""
    with explaining(run.output.url, "commit", retriable=True):
        run.require_claim()
        _transfer(run, run.output, parts)


def _tagged(path: str, tag: str) -> str:
    folder, name = posixpath.split(path)
    stem, dot, suffix = name.partition(".")
    return posixpath.join(folder, f"{stem}-{tag}{dot}{suffix}")
