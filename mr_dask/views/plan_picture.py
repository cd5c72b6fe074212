"""A plan's largest files as rows of blocks and splits, for text and HTML to draw."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass

from mr_dask.core.sizes import format_size
from mr_dask.protocol.planning.plan import Plan, remote_bytes_of
from mr_dask.protocol.planning.splitting import FileLayout
from mr_dask.views.wording import counted, some_of

_FILES_DRAWN = 5
_THINNEST = 0.03  # Of the largest file.
# With more than this, a row is one piece that says how many it stands for.
_MOST_PIECES = 200


@dataclass(frozen=True)
class Piece:
    """A block or a split. `start` and `end` are fractions of the largest file."""

    start: float
    end: float
    label: str
    style: str


@dataclass(frozen=True)
class Row:
    name: str
    # Empty if there are too many to draw.
    pieces: Sequence[Piece]
    summary: Piece


@dataclass(frozen=True)
class FilePicture:
    path: str
    size: str
    rows: Sequence[Row]


def draw_files(plan: Plan) -> list[FilePicture]:
    largest = heapq.nlargest(_FILES_DRAWN, plan._layouts, key=lambda layout: layout.file.length)
    pictures = []
    for layout in largest:
        width = layout.file.length / (largest[0].file.length or 1)
        if width >= _THINNEST and layout.file.path in plan._splits_by_path:
            rows = [_blocks(layout, width), _splits(plan, layout, width)]
            pictures.append(FilePicture(layout.file.path, _size(layout), rows))
    return pictures


def size_of(length: int, estimated: bool) -> str:
    return "~" * estimated + format_size(length)


def _size(layout: FileLayout) -> str:
    size = format_size(layout.file.length)
    if layout.file.compression:
        size += f" of {layout.file.compression}"
    if layout.plain_length != layout.file.length:
        size += f", {size_of(layout.plain_length, layout.estimated)} unpacked"
    return size


def _blocks(layout: FileLayout, width: float) -> Row:
    length = layout.file.length
    offsets = range(0, length, layout.block_size)
    if layout.blocks:
        spans = ((it.offset, it.length, some_of(it.hosts)) for it in layout.blocks)
    else:
        sizes = ((offset, min(layout.block_size, length - offset)) for offset in offsets)
        spans = ((offset, size, format_size(size)) for offset, size in sizes)
    count = len(layout.blocks or offsets)
    pieces = [
        Piece(width * offset / length, width * (offset + size) / length, label, "block")
        for offset, size, label in (spans if count <= _MOST_PIECES else ())
    ]
    usual = layout.blocks[0].length if layout.blocks else min(layout.block_size, length)
    summary = f"{counted(count, 'block')} of {format_size(usual)}"
    return Row("blocks", pieces, Piece(0, width, summary, "block"))


def _splits(plan: Plan, layout: FileLayout, width: float) -> Row:
    splits = plan._splits_by_path[layout.file.path]
    scale = width / max(1, *(split.end for split in splits))
    pieces = [
        Piece(
            split.start * scale,
            split.end * scale,
            size_of(split.length, split.estimated),
            "remote" if remote_bytes_of(split) else "split",
        )
        for split in (splits if len(splits) <= _MOST_PIECES else ())
    ]
    summary = f"{counted(len(splits), 'split')} of {size_of(splits[0].length, splits[0].estimated)}"
    return Row("splits", pieces, Piece(0, width, summary, "split"))
