"""All that a task depends on, but for the map output that it reads. In doubt, nothing matches."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mr_dask.core.functions import Pipe
from mr_dask.core.settings import Settings
from mr_dask.formats.combine_file_input import CombinedSplit, CombineFileInputFormat
from mr_dask.formats.iterable_input import PairsSplit
from mr_dask.formats.table_input import TableSplit
from mr_dask.protocol.file_input import FileInputFormat
from mr_dask.protocol.file_output import FileOutputFormat
from mr_dask.protocol.file_split import FileSplit
from mr_dask.protocol.split import InputSplit
from mr_dask.storage.location import redact
from mr_dask.storage.status import FileStatus
from mr_dask.tasks.program import Program, Stage
from mr_dask.tasks.reach import Unfingerprintable, fingerprint
from mr_dask.tasks.reach.canonical import digest_of
from mr_dask.tasks.shipping.side_files import SideFile
from mr_dask.tasks.sinks import OutputSink, ShuffleSink
from mr_dask.tasks.sources import SplitSource

RUNTIME = "the version of Python or mr_dask"

_OPTION = "one of the job's options"
_ROLES = {"map": "mapper", "reduce": "reducer"}
# Every other field of a job, a step, a source, a sink or the settings counts, and so will new ones.
_IDLE_IN_JOB = ("name", "max_attempts", "speculative", "resources", "mapper_threads")
# At a sink, by their contents, where a shuffle is read, and for each stored piece.
_COUNTED_ELSEWHERE = ("output", "files", "num_reducers", "max_bad_records")
_IDLE_IN_SETTINGS = (
    *("task_memory", "max_result_size", "max_splits", "locality_wait", "lease"),
    *("task_timeout", "worker_timeout", "no_workers_timeout"),
)
# These options make a filesystem an archive or a cache, whose times are not those of the bytes.
_WRAPPING = {"fo", "fs", "target_protocol"}
_DESTINATION = ("_url", "_storage_options", "overwrite")
# These say where a split is read quickest, and how its start is reached.
_PLACEMENT = ("file", "hosts", "estimated", "_blocks", "_index")


@dataclass(frozen=True)
class StageFingerprint:
    """What all of a stage's tasks depend on.

    Attributes:
        parts: Each is a name for the user, such as "the mapper", and a digest.
        doubt: Why no other run may use its tasks.
    """

    parts: Sequence[tuple[str, str]] = ()
    doubt: str | None = None

    @property
    def digest(self) -> str:
        return digest_text([digest for _, digest in self.parts])


def digest_text(plain: Any) -> str:
    """For numbers, text and bytes, in lists and tuples."""
    return hashlib.sha256(ascii(plain).encode()).hexdigest()[:32]


def fingerprint_stages(
    program: Program, settings: Settings, side_files: Mapping[int, Sequence[SideFile]]
) -> list[StageFingerprint]:
    """Of the caller's own objects, before any of them has run. Empty without a checkpoint."""
    if program.checkpoint is None:
        return []
    common = [
        (RUNTIME, None),
        ("the checkpoint's version", program.checkpoint._version),
        ("a setting", _fields(settings, *_IDLE_IN_SETTINGS)),
        ("the decimal context", repr(program.decimal_context)),
    ]
    files = {
        job: [
            (file.name, file.mode, file.contents and hashlib.sha256(file.contents).hexdigest())
            for file in given
        ]
        for job, given in side_files.items()
    }
    # With its value, so that no other object takes its id.
    known: dict[int, tuple[Any, str]] = {}

    def of_stage(stage: Stage) -> StageFingerprint:
        parts = []
        for name, value in [*common, *_dependencies(program, stage, files)]:
            try:
                if id(value) not in known:
                    programs = value._programs() if isinstance(value, Pipe) else None
                    known[id(value)] = value, fingerprint((value, programs) if programs else value)
            except Unfingerprintable as error:
                return StageFingerprint(doubt=f"{name} cannot be compared ({error})")
            parts.append((name, known[id(value)][1]))
        return StageFingerprint(parts)

    return list(map(of_stage, program.stages))


def _dependencies(
    program: Program, stage: Stage, files: Mapping[int, Any]
) -> Iterator[tuple[str, Any]]:
    if isinstance(stage.source, SplitSource):
        yield "the input format", _arguments_of(stage.source.format)
    yield _OPTION, _fields(stage.source, "format")
    for step in stage.steps:
        job = program.jobs[step.job]
        yield f"the {_ROLES[step.kind]}", step.function
        yield "one of the job's files", files.get(step.job)
        yield _OPTION, _fields(step, "function")
        options = _fields(job, *_IDLE_IN_JOB, *_COUNTED_ELSEWHERE)
        # Only on the user's word is a task divided whose result might depend on that.
        yield _OPTION, options | {"divide": job.divide is True, "side_outputs": [*job.side_outputs]}
    for sink in stage.sinks:
        if isinstance(sink, ShuffleSink):
            yield "the combiner", sink.combiner
            yield "the partitioner", sink.partitioner
        elif isinstance(sink, OutputSink) and isinstance(sink.format, FileOutputFormat):
            yield "the output format", _arguments_of(sink.format)
        yield _OPTION, (type(sink).__name__, _fields(sink, "combiner", "partitioner", "format"))


def _fields(described: Any, *but: str) -> dict[str, Any]:
    return {name: held for name, held in vars(described).items() if name not in but}


def _arguments_of(given: Any) -> Any:
    """A format less its credentials and its paths, unless a user's own code can read those."""
    is_ours = type(given).__module__.startswith("mr_dask.")
    if getattr(given, "__slots__", None):
        return given
    if isinstance(given, CombineFileInputFormat):
        stand_ins = {"format": _arguments_of(given.format)}
    elif isinstance(given, FileInputFormat):
        stand_ins = {"storage_options": None, "paths": is_ours or list(map(redact, given.paths))}
    elif isinstance(given, FileOutputFormat):
        stand_ins = dict.fromkeys(_DESTINATION) | {"_url": is_ours or given.path}
    else:
        return given
    return type(given), vars(given) | stand_ins


def file_identity(file: FileStatus) -> tuple[str, str] | None:
    """Digests of its name and of its state; None if its store does not say when it changes."""
    if file._version is None or _WRAPPING & file._location.fs.storage_options.keys():
        return None
    # URLs that differ only in their query have one `path`.
    name = digest_text((file.path, file._location.path))
    return name, digest_text((file.length, file.compression, str(file._version), file._inode))


def split_identity(split: InputSplit) -> str | None:
    """None if the same split could hold other records another day."""
    if isinstance(split, FileSplit):
        file = file_identity(split.file)
        fields = _fields(split, *_PLACEMENT)
        if file is None or getattr(split, "__slots__", None):
            return None
        if type(split) is FileSplit:
            return digest_text((file, fields))
        try:
            return digest_text((file, digest_of((type(split), fields))))
        except Exception:
            return None
    if type(split) is CombinedSplit:
        members = list(map(split_identity, split.splits))
        return digest_text(members) if all(members) else None
    if type(split) is PairsSplit:
        return digest_text((split.start, hashlib.sha256(split.pairs).hexdigest()))
    if type(split) is TableSplit:  # The table itself is among its format's arguments.
        return digest_text((split.rows.start, split.rows.stop))
    return None
