"""The base of every format that writes a folder of part files."""

import copy
import posixpath
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO, TypedDict, final

from mr_dask.core.context import TaskContext, attempt_of, state_of
from mr_dask.core.errors import UsageError
from mr_dask.core.sizes import MIB
from mr_dask.protocol.commit.claim import RunFolder
from mr_dask.protocol.commit.committer import UPLOAD_BYTES, FileCommitter, Rewrite
from mr_dask.protocol.commit.staging import AttemptFiles, StagedPart
from mr_dask.protocol.output import K, OutputCommitter, OutputFormat, RecordWriter, V
from mr_dask.protocol.routing import MAX_OPEN_WRITERS, parse_partition_by, write_routed
from mr_dask.storage.codecs.compression import compressing, suffix_of
from mr_dask.storage.location import PathLike, fixed_url, locate, redact, unwrapped
from mr_dask.storage.stores import store_of

# The least that S3 takes, since a routed task has several uploads in memory.
_ROUTED_UPLOAD_BYTES = 5 * MIB


class FileOutputOptions(TypedDict, total=False):
    """The keyword arguments that every file format passes on to FileOutputFormat."""

    overwrite: bool
    compression: str | None
    storage_options: Mapping[str, Any] | None
    partition_by: str | Sequence[str] | None


class FileOutputFormat(OutputFormat[K, V]):
    """Writes a part file per task, and commits them all or none. Override `create_writer`.

    Args:
        path: A folder on a local disk, WebHDFS or an object store. It must be new or empty,
            unless `overwrite` is set.
        overwrite: Replace, at the commit, an earlier output of mr_dask's.
        compression: A codec's name, such as "gzip".
        storage_options: Passed to fsspec.
        partition_by: Route pairs into subfolders `name=key`. A list of names stands for the first
            fields of tuple keys.

    Attributes:
        suffix: What a subclass's file names end with, before the codec's suffix.
    """

    suffix = ""
    # The codecs of a format that applies `compression` itself, inside its files.
    _inner_codecs: tuple[str, ...] = ()

    def __init__(
        self,
        path: PathLike,
        *,
        overwrite: bool = False,
        compression: str | None = None,
        storage_options: Mapping[str, Any] | None = None,
        partition_by: str | Sequence[str] | None = None,
    ) -> None:
        if overwrite not in (True, False):
            raise UsageError(f"overwrite cannot be {overwrite!r}.\nGive True or False.")
        self._url = fixed_url(path, "An output")
        self._storage_options = dict(storage_options or {})
        self.overwrite = overwrite
        self.compression = compression
        self.partition_by = None if partition_by is None else parse_partition_by(partition_by)
        if self._inner_codecs and compression not in (None, *self._inner_codecs):
            raise UsageError(
                f"{type(self).__name__}'s compression cannot be {compression!r}.\n"
                f"Give None or one of {', '.join(self._inner_codecs)} (--output-compression)."
            )
        self._outer_codec = None if self._inner_codecs else compression
        self._codec_suffix = suffix_of(self._outer_codec)

    @property
    def path(self) -> str:
        """The output folder, without credentials."""
        return redact(self._url)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.path!r})"

    @abstractmethod
    def create_writer(self, stream: BinaryIO, context: TaskContext) -> RecordWriter[K, V]:
        """The writer of one part file. `stream` compresses if asked to, and is closed for you."""

    @final
    def create_record_writer(self, context: TaskContext) -> RecordWriter[K, V]:
        raise UsageError(
            f"{self!r} writes only as a job's output, since its files need a commit.\n"
            "Pass it as Job(output=...), or call create_writer with a stream of your own."
        )

    def _summarize(self, writer: Any) -> Any:
        """Something small and picklable about the part that `writer` has closed, like a schema."""
        return None

    def _reconcile(self, summaries: Sequence[Any]) -> Mapping[int, Rewrite]:
        """On the client, before publishing: how to rewrite the parts that need it, by index."""
        return {}

    def _create_committer(self, run_id: str) -> OutputCommitter:
        return FileCommitter(self._run_folder(run_id), self.overwrite, self._reconcile)

    def _write_attempt(
        self, pairs: Iterable[tuple[K, V]], context: TaskContext
    ) -> list[StagedPart]:
        attempt = attempt_of(context)
        files = AttemptFiles(self._run_folder(attempt.run_id), attempt)
        open_part = partial(self._open_part, files, context)
        with files.kept_on_success():
            if self.partition_by:
                write_routed(pairs, self.partition_by, open_part, attempt)
            else:
                with open_part("") as writer:
                    attempt.writer = writer
                    writer._write_all(pairs)
        return files.parts

    def _run_folder(self, run_id: str) -> RunFolder:
        # Claims and renames need the store itself: a cache would answer for it from the past.
        output = unwrapped(locate(self._url, self._storage_options))
        return RunFolder(store_of(output).resolve(output), run_id)

    @contextmanager
    def _open_part(
        self, files: AttemptFiles, context: TaskContext, subfolder: str
    ) -> Iterator[RecordWriter[K, V]]:
        file = files.create(_ROUTED_UPLOAD_BYTES if self.partition_by else UPLOAD_BYTES)
        with file.stream() as stored, self._compressing(stored) as stream:
            writer = self.create_writer(stream, self._sharing_memory(context))
            try:
                yield writer
            except BaseException:
                file.discard()
                with suppress(Exception):  # The first failure is the one to report.
                    writer.close()
                raise
            writer.close()
            files.look_at_claim()
        name = f"part-{attempt_of(context).task_name}{self.suffix}{self._codec_suffix}"
        path = posixpath.join(subfolder, name)
        files.parts.append(StagedPart(file.name, path, file.size, self._summarize(writer)))

    def _compressing(self, stream: BinaryIO) -> AbstractContextManager[BinaryIO]:
        if self._outer_codec is None:
            return nullcontext(stream)
        return closing(compressing(stream, self._outer_codec))

    def _sharing_memory(self, context: TaskContext) -> TaskContext:
        """Writers size their buffers by the attempt's budget, which routed ones have to share."""
        if not self.partition_by:
            return context
        attempt = attempt_of(context)
        share = replace(attempt, memory_budget=attempt.memory_budget // MAX_OPEN_WRITERS)
        (shared := copy.copy(context))._step = replace(state_of(context), attempt=share)
        return shared
