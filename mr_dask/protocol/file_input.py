"""The base of every format that reads files: it lists them and cuts them into splits."""

import copy
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, Self, TypeAlias, TypedDict

from mr_dask.core.errors import UsageError
from mr_dask.core.sizes import Size, format_size, parse_size
from mr_dask.protocol.file_split import FileSplit
from mr_dask.protocol.input import InputFormat
from mr_dask.protocol.planning import compressed
from mr_dask.protocol.planning.context import PlanContext
from mr_dask.protocol.planning.splitting import (
    DEFAULT_BLOCK_SIZE,
    FileLayout,
    balance,
    check_split_count,
    compute_split_size,
)
from mr_dask.protocol.reading import K, V
from mr_dask.protocol.split import InputSplit
from mr_dask.storage.block_locations import BlockLocation, locate_blocks
from mr_dask.storage.codecs.compression import codec_for
from mr_dask.storage.listing import list_files
from mr_dask.storage.location import Location, PathLike, locate, redact
from mr_dask.storage.seek.index import SEEKABLE_CODECS
from mr_dask.storage.status import FileStatus

Paths: TypeAlias = PathLike | Iterable[PathLike]

AUTO = "auto"
_CONCURRENT_LOOK_UPS = 16


class FileOptions(TypedDict, total=False):
    """The keyword arguments that every file format passes on to FileInputFormat."""

    block_size: Size | None
    min_split_size: Size
    max_split_size: Size | None
    recursive: bool
    compression: str | None
    storage_options: Mapping[str, Any] | None


class FileInputFormat(InputFormat[K, V]):
    """Subclass it with `create_record_reader`, which is given a FileSplit.

    Args:
        paths: Files, folders or globs, on any fsspec filesystem.
        block_size: The size of a split. Default: the file's own block size, else 128 MiB.
        min_split_size: Makes splits larger than a block.
        max_split_size: Makes them smaller. "auto" shrinks them until every core has work.
        recursive: Read subfolders too.
        compression: A codec, None, or "infer" to go by each file's suffix.
        storage_options: For the filesystem.
    """

    # Whether the reader needs nothing from planning but a range, so that any range will do.
    _starts_anywhere = False

    def __init__(
        self,
        paths: Paths,
        *,
        block_size: Size | None = None,
        min_split_size: Size = 1,
        max_split_size: Size | None = None,
        recursive: bool = False,
        compression: str | None = "infer",
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        self.paths = _parse_paths(paths)
        self.block_size = None if block_size is None else parse_size(block_size, "block_size")
        self.min_split_size = parse_size(min_split_size, "min_split_size")
        self.max_split_size = max_split_size
        if max_split_size is not None and max_split_size != AUTO:
            self.max_split_size = parse_size(max_split_size, "max_split_size")
        self.recursive = recursive
        self.compression = compression
        self.storage_options = storage_options
        codec_for("", compression)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({[redact(path) for path in self.paths]})"

    def list_files(self) -> Sequence[FileStatus]:
        """The files to read, in input order."""
        return list_files(self._locations(), self.recursive)

    def block_locations(self, file: FileStatus) -> Sequence[BlockLocation]:
        """Where the file's blocks are; empty if that is not known."""
        return locate_blocks(file)

    def is_splittable(self, file: FileStatus) -> bool:
        """Can the reader start in the middle of this file? Compression is not its concern."""
        return True

    def get_splits(self, context: PlanContext) -> Sequence[FileSplit]:
        layouts = self._lay_out(context)
        compressed.size_up(layouts, context.parallelism)
        if self.max_split_size == AUTO:
            self._balance(layouts, context)
        else:
            _check_count(layouts)
            compressed.index_files(layouts, context)
        if context._kept_size:
            self._keep_cuts(layouts, context._kept_size, context)
        _check_count(layouts)
        return [split for layout in layouts for split in layout.splits()]

    def _keep_cuts(
        self,
        layouts: Sequence[FileLayout],
        kept_size: Callable[[FileStatus], int | None],
        context: PlanContext,
    ) -> None:
        unindexed = []
        for layout in layouts:
            if (size := kept_size(layout.file)) == 0:
                layout.whole_reason = layout.whole_reason or "the checkpoint has it whole"
            elif size and not self._whole_reason(layout.file):
                layout.split_size, layout.whole_reason = size, None
                if layout.file.compression and not layout.index:
                    unindexed.append(layout)
        compressed.build_indexes(unindexed, context)

    def _balance(self, layouts: Sequence[FileLayout], context: PlanContext) -> None:
        # Guessed lengths choose the files to index, and then true lengths choose the sizes.
        guessed = [layout for layout in layouts if layout.estimated]
        sizes = [layout.split_size for layout in layouts]
        balance(layouts, context.parallelism, self.min_split_size)
        compressed.index_files(layouts, context)
        if any(layout.index for layout in guessed):
            for layout, size in zip(layouts, sizes, strict=True):
                layout.split_size = size
                if layout.file.compression and not layout.index:
                    layout.whole_reason = layout.whole_reason or "it is too small to index"
            balance(layouts, context.parallelism, self.min_split_size)

    def _lay_out(self, context: PlanContext) -> list[FileLayout]:
        """A first layout for each file, which the context keeps for the plan to show."""
        files = [self._complete(file) for file in self.list_files()]
        if any(file.block_size for file in files):  # Then each look-up is a request.
            with ThreadPoolExecutor(_CONCURRENT_LOOK_UPS) as pool:
                blocks = list(pool.map(self.block_locations, files))
        else:
            blocks = list(map(self.block_locations, files))
        layouts = [
            FileLayout(
                file,
                file.length,
                *self._sizes(file),
                whole_reason=self._whole_reason(file),
                blocks=sorted(found, key=lambda block: block.offset) if found else (),
            )
            for file, found in zip(files, blocks, strict=True)
        ]
        context._layouts.extend(layouts)
        return layouts

    def _complete(self, file: FileStatus) -> FileStatus:
        if file._found_at is None and self.storage_options:
            file = replace(file, _found_at=locate(file.path, self.storage_options))
        if file.compression is None and (codec := codec_for(file.path, self.compression)):
            file = replace(file, compression=codec)
        return file

    def _sizes(self, file: FileStatus) -> tuple[int, int, str]:
        """The block size, the split size, and what set the latter."""
        if self.block_size:
            block, reason = self.block_size, "block_size"
        elif file.block_size:
            block, reason = file.block_size, "the file's own block size"
        else:
            block, reason = DEFAULT_BLOCK_SIZE, "the default block size"
        limit = None if self.max_split_size == AUTO else self.max_split_size
        size = compute_split_size(block, self.min_split_size, limit)
        if size != block:
            reason = "max_split_size" if size == limit else "min_split_size"
        return block, size, reason

    def _whole_reason(self, file: FileStatus) -> str | None:
        if not self.is_splittable(file):
            return f"{type(self).__name__} reads it whole"
        if not file._ranged:
            return "its server does not send ranges"
        if file.compression and file.compression not in SEEKABLE_CODECS:
            return f"{file.compression} can only be read from the start (zstd and gzip can split)"
        return None

    def _with(self, **changes: Any) -> Self:
        changed = copy.copy(self)
        arguments = {name: getattr(self, name) for name in ("paths", *FileOptions.__annotations__)}
        FileInputFormat.__init__(changed, **(arguments | changes))
        return changed

    def _locations(self) -> Sequence[Location]:
        return [locate(path, self.storage_options) for path in self.paths]

    def _narrow(self, split: FileSplit, start: int, length: int) -> InputSplit | None:
        can_seek = split.file._ranged and (split.file.compression is None or split._index)
        if not (self._starts_anywhere and can_seek and self.is_splittable(split.file)):
            return None
        length = max(min(length, split.length - start), 0)
        return replace(split, start=split.start + start, length=length, whole=False)


def _parse_paths(paths: Paths) -> tuple[str, ...]:
    several = isinstance(paths, Iterable) and not isinstance(paths, str | bytes)
    given: list[Any] = list(paths) if several else [paths]  # type: ignore[arg-type]
    for path in given or [given]:
        if not isinstance(path, str | os.PathLike) or not path:
            raise UsageError(
                f"An input path cannot be {path!r}.\n"
                "Give a file, a folder or a glob, or a list of them."
            )
    return tuple(map(os.fspath, given))


def _check_count(layouts: Sequence[FileLayout]) -> None:
    """Refuse before any split is made. Small files do not count, as they may yet be combined."""
    cut = [layout for layout in layouts if layout.split_count > 1]
    if cut:
        size = format_size(min(layout.split_size for layout in cut))
        check_split_count(
            sum(layout.split_count for layout in cut),
            f"Each is {size}: give a larger block size, with its unit (--block-size 128MiB)",
        )
