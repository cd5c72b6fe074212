"""The files in tar and zip archives, or the records in those files."""

from __future__ import annotations

import copy
import io
import logging
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any, BinaryIO, Unpack

from mr_dask.core.attempt import Attempt
from mr_dask.core.context import TaskContext, attempt_of
from mr_dask.core.errors import UsageError
from mr_dask.core.showing import brief
from mr_dask.core.sizes import format_size
from mr_dask.formats.archive.member import Member
from mr_dask.formats.common.walking import WalkedInputFormat
from mr_dask.protocol.file_input import FileInputFormat, FileOptions, Paths
from mr_dask.protocol.file_split import FileSplit
from mr_dask.protocol.planning.context import PlanContext
from mr_dask.protocol.reading import ChainedReader, open_reader
from mr_dask.storage.codecs.compression import ARCHIVE_CODECS
from mr_dask.storage.ranges import MemberStatus
from mr_dask.storage.status import FileStatus

if TYPE_CHECKING:
    import pyarrow

logger = logging.getLogger(__name__)

_ZIP_MAGICS = (b"PK\x03\x04", b"PK\x05\x06", b"PK\x07\x08")
_INNER_REMEDY = "Give a class such as CsvInputFormat, or a partial of one."


class ArchiveInputFormat(WalkedInputFormat[Any, Any]):
    """Each file in a tar or zip archive is a record: its name and its bytes.

    Args:
        members: A glob for the names to read, in which `*` matches `/` too.
        inner: Makes a file format from a path. Its records from each member are given instead.
    """

    def __init__(
        self,
        paths: Paths,
        members: str = "*",
        inner: Callable[[str], FileInputFormat[Any, Any]] | None = None,
        **options: Unpack[FileOptions],
    ) -> None:
        super().__init__(paths, **options)
        if not (isinstance(members, str) and members):
            raise UsageError(f"members cannot be {members!r}.\nGive one glob, such as '*.csv'.")
        if not (inner is None or callable(inner)):
            raise UsageError(f"inner cannot be {brief(inner)}.\n{_INNER_REMEDY}")
        self.members = members
        self.inner = inner

    def create_record_reader(self, split: FileSplit, context: TaskContext) -> Iterable[Any]:
        if self.inner is None:
            return self._contents(split, context)

        def readers() -> Generator[Iterable[Any], None, None]:
            for inner, part in self._inner_splits(split, context):
                with open_reader(inner, part, context) as reader:
                    yield reader

        return ChainedReader(readers())

    def create_batch_reader(
        self, split: FileSplit, context: TaskContext
    ) -> Iterator[pyarrow.RecordBatch] | None:
        from mr_dask.formats.common.record_batches import batches_of_part

        if self.inner is None:
            return None
        return (
            batch
            for inner, part in self._inner_splits(split, context)
            for batch in batches_of_part(inner, part, context)
        )

    def _contents(self, split: FileSplit, context: TaskContext) -> Iterator[tuple[str, bytes]]:
        limit = attempt_of(context).settings.max_record_size
        for member in self._chosen(split, attempt_of(context)):
            if member.size > limit:
                context.bad_record(
                    f"{member.name!r} is longer than a record may be ({format_size(limit)}).\n"
                    "Read its records with `inner` (--inner), or raise mr-dask.max-record-size."
                )
                continue
            # Joining a list would hold the pieces and the whole at once.
            content = io.BytesIO()
            content.writelines(member.resume(0)[1])
            yield member.name, content.getvalue()

    def _inner_splits(
        self, split: FileSplit, context: TaskContext
    ) -> Iterator[tuple[FileInputFormat[Any, Any], FileSplit]]:
        assert self.inner
        attempt = attempt_of(context)
        for member in self._chosen(split, attempt):
            # A name for messages and for mappers. Nothing opens it.
            context.path = path = f"{split.path}!/{member.name}"
            attempt.record_offset = attempt.record_position = None
            if not isinstance(made := self.inner(path), FileInputFormat):
                raise UsageError(f"inner gave {brief(made)}, not a file format.\n{_INNER_REMEDY}")
            file = MemberStatus(
                path,
                member.size,
                _ranged=False,
                _found_at=split.file._location,
                _resume=member.resume,
            )
            inner = copy.copy(made)
            vars(inner).update(list_files=[file].copy, block_locations=lambda _: ())
            for part in inner.get_splits(PlanContext()):
                yield inner, part

    def _chosen(self, split: FileSplit, attempt: Attempt) -> Iterator[Member]:
        has_warned = False
        for _, offset, member in self._owned(split, attempt):
            attempt.record_offset = offset.__int__
            attempt.signs_of_life += 1
            names = (member.name, member.name.removeprefix("./")) if member else ()
            if not any(fnmatchcase(name, self.members) for name in names):
                continue
            if member.same_as is None:
                yield member
            elif not has_warned:
                has_warned = True
                logger.warning(
                    "%s: hard links are not read, and %r is one to %r.\n"
                    "To read each name, make the archive with tar --hard-dereference.",
                    *(split.path, member.name, member.same_as),
                )

    def _entries(
        self, stream: BinaryIO, offset: int, path: str, attempt: Attempt
    ) -> Generator[tuple[int, Member | None], None, None]:
        from mr_dask.formats.archive.tar import tar_members
        from mr_dask.formats.archive.zip import zip_members

        if not offset and _is_zip(stream, path):
            return zip_members(stream, path, attempt)
        return tar_members(stream, offset, path)

    def _guess(self, split: FileSplit, attempt: Attempt) -> int | None:
        from mr_dask.formats.archive.tar import guess_header

        return guess_header(split, attempt)

    def _needs_walk(self, first: FileSplit) -> bool:
        """A zip archive lists its members."""
        with first.open() as stream:
            return not _is_zip(stream, first.path)

    def _complete(self, file: FileStatus) -> FileStatus:
        suffix = PurePosixPath(file.path.lower()).suffix
        if self.compression == "infer" and suffix in ARCHIVE_CODECS:
            return self._with(compression=ARCHIVE_CODECS[suffix])._complete(file)
        return super()._complete(file)

    def _borrowed_code(self) -> Sequence[Any]:
        return list(_callables(self.inner))


def _is_zip(stream: BinaryIO, path: str) -> bool:
    """One that unpacks itself begins with a program, and is known only by its name."""
    magic = stream.read(len(_ZIP_MAGICS[0]))
    stream.seek(0)
    return magic in _ZIP_MAGICS or path.lower().endswith(".zip")


def _callables(maker: Any) -> Iterator[Any]:
    if isinstance(maker, partial):
        for part in (maker.func, *maker.args, *maker.keywords.values()):
            yield from _callables(part)
    elif callable(maker):
        yield maker
