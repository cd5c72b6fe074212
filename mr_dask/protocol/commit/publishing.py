"""The two ways to put staged parts in an output's place, all or nothing.

Each `publish` may stop after any operation. `settle` then leaves the old output or the new one,
and is itself safe to interrupt and repeat. Only the run that holds the claim may call either.
"""

import posixpath
import secrets
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from mr_dask.core.errors import OutputError
from mr_dask.protocol.commit.claim import RunFolder
from mr_dask.protocol.commit.staging import StagedPart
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
from mr_dask.storage.stores import exists, files_below


@dataclass(frozen=True)
class Publisher(ABC):
    run: RunFolder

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
        run, sizes = self.run, {part.path: part.size for part in parts}
        subfolders = [folder / name for name in set(map(posixpath.dirname, sizes)) if name]
        run.store.for_each(run.store.make_folder, subfolders)
        run.store.for_each(
            lambda part: run.store.transfer(run.location / part.staged_name, folder / part.path),
            parts,
        )
        for path, size in sizes.items() - files_below(folder).items():
            raise OutputError(
                f"{run.output.url}: {path} was not stored with the {size:,} bytes written to it.\n"
                "Run the job again. On a disk that ignores case, keys must differ by more."
            )
        run.require_claim()
        write_listing(folder / MANIFEST, sizes, counters=dict(sorted(counters.items())))
        # A loss of power could leave it empty, like Hadoop's, and cut parts would then be read.
        run.store.sync(folder / MANIFEST)
        return list(sizes)


class RenamePublisher(Publisher):
    """Builds the whole folder out of sight, moves the old one aside, and renames the new one."""

    def publish(self, parts: Sequence[StagedPart], counters: Mapping[str, int]) -> list[str]:
        run, new = self.run, self.run.location / "new"
        run.store.make_folder(new)
        paths = self._assemble(new, parts, counters)
        if exists(run.output):
            run.store.transfer(run.output, run.work / REPLACED)
        run.store.transfer(new, run.output)
        return paths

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
            for path, size in files_below(output).items()
            if path != MANIFEST and not path.startswith(f"{WORK_INSIDE}/")
        }
        if any(part.path in old for part in parts):
            tag = secrets.token_hex(4)
            parts = [replace(part, path=_tagged(part.path, tag)) for part in parts]
        write_listing(self.run.work / JOURNAL, old | {part.path: part.size for part in parts})
        return self._assemble(output, parts, counters)

    def settle(self) -> None:
        run, journal = self.run, self.run.work / JOURNAL
        if (in_flux := listed_sizes(journal)) is not None:
            unlisted = set(in_flux).difference(published_sizes(run.output) or ())
            run.store.remove_files([run.output / path for path in unlisted])
            run.store.remove_file(journal)


def publisher_for(run: RunFolder) -> Publisher:
    return RenamePublisher(run) if run.store.has_folders else ManifestPublisher(run)


def _tagged(path: str, tag: str) -> str:
    folder, name = posixpath.split(path)
    stem, dot, suffix = name.partition(".")
    return posixpath.join(folder, f"{stem}-{tag}{dot}{suffix}")
