"""Splits files in which only a walk from the top tells where the entries begin.

A WARC file or an archive may hold another, so bytes that look like an entry prove nothing. Each
split is therefore walked from a guess, all at once. A guess is right if the walk before it ends
there, and the splits that guessed wrongly are walked again in order.
"""

import sys
from abc import abstractmethod
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Any, BinaryIO, NamedTuple

from mr_dask.core.attempt import Attempt, current_attempt
from mr_dask.core.errors import InputError, describe_place
from mr_dask.core.sizes import MIB
from mr_dask.protocol.file_input import FileInputFormat
from mr_dask.protocol.file_split import FileSplit
from mr_dask.protocol.planning.context import PlanContext
from mr_dask.protocol.reading import K, V


@dataclass(frozen=True, kw_only=True)
class WalkedSplit(FileSplit):
    """The offset and the number of an entry from which its own can be reached."""

    entry_offset: int = 0
    entry_number: int = 0


class _Walk(NamedTuple):
    start: int
    # Of the first entry after the split.
    end: int
    entries: int


class WalkedInputFormat(FileInputFormat[K, V]):
    @abstractmethod
    def _entries(
        self, stream: BinaryIO, offset: int, path: str, attempt: Attempt
    ) -> Generator[tuple[int, Any], None, None]:
        """Each entry's offset and a cheap handle on it, from the one at which `stream` stands."""

    def _guess(self, split: FileSplit, attempt: Attempt) -> int | None:
        """The likely offset of the split's first entry."""
        return None

    def _needs_walk(self, first: FileSplit) -> bool:
        return True

    def get_splits(self, context: PlanContext) -> Sequence[FileSplit]:
        splits = [split._with_type(WalkedSplit) for split in super().get_splits(context)]
        if context.estimate:
            return splits
        firsts = [place for place, split in enumerate(splits) if not split.start]
        files = [splits[first:following] for first, following in pairwise([*firsts, len(splits)])]
        if not (cut := [parts for parts in files if parts[1:] and self._needs_walk(parts[0])]):
            return splits
        guesses = iter(context.map(self._walk_from_guess, chain(*(parts[:-1] for parts in cut))))
        tried = [[(part, next(guesses)) for part in parts[:-1]] for parts in cut]
        for parts, places in zip(cut, context.map(self._chain, tried), strict=True):
            parts[1:] = (
                replace(part, entry_offset=offset, entry_number=number)
                for part, (offset, number) in zip(parts[1:], places, strict=True)
            )
        return list(chain.from_iterable(files))

    def _owned(
        self, split: FileSplit, attempt: Attempt
    ) -> Generator[tuple[int, int, Any], None, None]:
        """The number, the offset and the handle of each of the split's entries."""
        first, last = split._record_starts()
        start, number = getattr(split, "entry_offset", 0), getattr(split, "entry_number", 0)
        if start > min(last, sys.maxsize - 1):
            return
        with closing(self._from(start, split, attempt)) as entries:
            for count, (offset, entry) in enumerate(entries, number):
                if offset > last:
                    return
                if offset >= first:
                    yield count, offset, entry

    def _from(
        self, start: int, split: FileSplit, attempt: Attempt
    ) -> Generator[tuple[int, Any], None, None]:
        with split.open() as stream:
            stream.seek(start)
            yield from self._entries(stream, start, split.path, attempt)

    def _walk(self, split: FileSplit, start: int) -> _Walk:
        attempt, count = current_attempt(), 0
        with closing(self._from(start, split, attempt)) as entries:
            for offset, _ in entries:
                if offset > split.end:
                    return _Walk(start, offset, count)
                count += 1
                attempt.signs_of_life += 1
        return _Walk(start, sys.maxsize, count)

    def _walk_from_guess(self, split: FileSplit) -> _Walk | None:
        # True damage is met again by the walk from the top.
        with suppress(InputError):
            start = split.start and self._guess(split, current_attempt())
            return None if start is None else self._walk(split, start)
        return None

    def _chain(self, tried: Sequence[tuple[FileSplit, _Walk | None]]) -> list[tuple[int, int]]:
        """The offset and the number of the first entry after each of these splits."""
        offset, number, places = 0, 0, []
        for split, walk in tried:
            if offset <= split.end:
                if not (walk and walk.start == offset):
                    walk = self._walk(split, offset)
                offset, number = walk.end, number + walk.entries
            places.append((offset, number))
        return places


def skip_to(stream: BinaryIO, offset: int) -> None:
    """A short way is read, since on a remote store each seek costs a request."""
    if 0 < (distance := offset - stream.tell()) <= MIB:
        stream.read(distance)
    elif distance:
        stream.seek(min(offset, sys.maxsize // 2))


def damaged(path: str, offset: int | None, kind: str, why: object) -> InputError:
    return InputError(
        f"{describe_place(path, offset)}: this cannot be read as {kind}: {why}.\n"
        "Check the input format, or get an intact copy of the file."
    )
