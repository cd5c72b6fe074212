"""Decides which compressed files are worth splitting, and gets their seek indexes."""

import io
from collections.abc import Sequence
from contextlib import suppress

from mr_dask.core.attempt import Attempt
from mr_dask.core.sizes import KIB, MIB
from mr_dask.protocol.planning.context import PlanContext
from mr_dask.protocol.planning.splitting import FileLayout, count_splits
from mr_dask.storage.codecs.compression import decode
from mr_dask.storage.codecs.decoders import DecodeError, Source
from mr_dask.storage.ranges import open_stored
from mr_dask.storage.seek.frames import lacks_frames
from mr_dask.storage.seek.index import SeekIndex, cached_index, seek_indexes
from mr_dask.storage.status import FileStatus

# A file of more than this times one core's share of the input would finish long after the rest.
_STRAGGLER = 1.5
# More than one block of bzip2, which gives nothing until a block is complete.
_STORED_SAMPLE = MIB
_PLAIN_SAMPLE = 4 * MIB
_SAMPLE_STEP = 4 * KIB
_FILES_SAMPLED = 8


def size_up(layouts: Sequence[FileLayout], cores: int) -> None:
    """Leave whole the compressed files that need no splitting, and guess the others' lengths."""
    fair_share = sum(layout.file.length for layout in layouts) / cores
    for layout in _splittable_by_index(layouts):
        if len(layouts) >= cores and layout.file.length <= _STRAGGLER * fair_share:
            layout.whole_reason = "there are enough files for every core, so it is not indexed"
        elif index := cached_index(layout.file):
            _use(layout, index)
        else:
            layout.estimated = True
    guess_plain_lengths([layout for layout in layouts if layout.estimated])


def guess_plain_lengths(layouts: Sequence[FileLayout]) -> None:
    """Of compressed files. The largest few are sampled, and the rest taken to be like them."""
    by_size = sorted(layouts, key=lambda layout: -layout.file.length)
    sampled, rest = by_size[:_FILES_SAMPLED], by_size[_FILES_SAMPLED:]
    for layout in sampled:
        layout.plain_length = _guess_plain_length(layout.file)
    plain = sum(layout.plain_length for layout in sampled)
    stored = sum(layout.file.length for layout in sampled) or 1
    for layout in rest:
        layout.plain_length = layout.file.length * plain // stored


def index_files(layouts: Sequence[FileLayout], context: PlanContext) -> None:
    """Replace guesses with indexes, wherever a file looks larger than a split."""
    wanted = []
    for layout in _splittable_by_index(layouts):
        if count_splits(layout.plain_length, layout.split_size) == 1:
            layout.estimated = False
        elif layout.estimated and not context.estimate:
            wanted.append(layout)
        elif layout.estimated and lacks_frames(layout.file):
            _use(layout, None)
    build_indexes(wanted, context)


def build_indexes(layouts: Sequence[FileLayout], context: PlanContext) -> None:
    if layouts:
        indexes = seek_indexes([layout.file for layout in layouts], context.map)
        for layout, index in zip(layouts, indexes, strict=True):
            _use(layout, index)


def _guess_plain_length(file: FileStatus) -> int:
    """From how much the file's first bytes expand."""
    with open_stored(file, Attempt(), 0, _STORED_SAMPLE) as stored:
        source = Source(_Trickle(stored.read(_STORED_SAMPLE)), _PLAIN_SAMPLE)
    plain = used = 0
    # The sample is cut off. Real damage is for the reader to report, with its place.
    with suppress(DecodeError):
        for piece in decode(source, str(file.compression)):
            plain, used = plain + len(piece), source.offset
            if plain >= _PLAIN_SAMPLE:
                break
    return file.length * plain // used if used else file.length


class _Trickle(io.BytesIO):
    """Gives little at a time, so that what a decoder has taken is close to what it has used."""

    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(min(size or 0, _SAMPLE_STEP))


def _splittable_by_index(layouts: Sequence[FileLayout]) -> list[FileLayout]:
    return [layout for layout in layouts if layout.file.compression and not layout.whole_reason]


def _use(layout: FileLayout, index: SeekIndex | None) -> None:
    if index is None:
        codec, layout.estimated = layout.file.compression, False
        layout.whole_reason = f"{codec} can only be read from the start, unless it has many frames"
        return
    layout.index, layout.plain_length, layout.estimated = index, index.length, False
    if not index.can_split:
        layout.whole_reason = "it could not be indexed"
