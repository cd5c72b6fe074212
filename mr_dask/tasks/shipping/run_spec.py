"""A run as it was at the moment that it was asked for, in a form that can travel."""

import os
import pickle
import sys
import uuid
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from mr_dask.core.errors import UsageError
from mr_dask.core.settings import Settings, load_settings
from mr_dask.core.sizes import GIB, format_size
from mr_dask.formats.combine_file_input import CombineFileInputFormat
from mr_dask.protocol.file_input import FileInputFormat
from mr_dask.protocol.planning.plan import this_process
from mr_dask.tasks.checkpoint.fingerprints import StageFingerprint, fingerprint_stages
from mr_dask.tasks.logs import LogPolicy
from mr_dask.tasks.program import Program
from mr_dask.tasks.shipping.local_modules import Bundle, find_local_modules
from mr_dask.tasks.shipping.pickling import SharedCode, pack, unpack
from mr_dask.tasks.shipping.side_files import SideFile, read_side_files

# It is one message, and passes through the scheduler's memory.
_MAX_BYTES = GIB


@dataclass(frozen=True, repr=False)
class RunSpec:
    """All that a driver needs, wherever it runs. Workers get the same, but for `side_files`.

    Attributes:
        folder: The caller's working folder, to which its input paths may be relative.
        side_files: By job.
        logs: Set by the driver's process, for the workers.
        fingerprints: By stage, if the program has a checkpoint.
        at_home: In the caller's process, a program that needs no unpacking, and its code.
    """

    run_id: str
    settings: Settings
    folder: str
    side_files: Mapping[int, Sequence[SideFile]]
    client_process: tuple[str, int]
    name: str = ""
    fingerprints: Sequence[StageFingerprint] = ()
    packed_program: bytes = b""
    bundle: Bundle = field(default_factory=lambda: Bundle({}, {}))
    logs: LogPolicy | None = None
    at_home: tuple[Program, SharedCode] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"at_home": None}

    @property
    def modules_needed_here(self) -> Bundle:
        """A worker inside the client's process already has the client's modules."""
        return Bundle({}, {}) if self.client_process == this_process() else self.bundle

    @property
    def logs_wanted_here(self) -> LogPolicy | None:
        """Tasks inside the client's process print and log there by themselves."""
        return None if self.client_process == this_process() else self.logs

    def open(self) -> tuple[Program, SharedCode]:
        """The program as the driver is to use it."""
        if self.at_home:
            return self.at_home
        program, code = unpack(self.packed_program)
        _anchor(program, self.folder)
        return program, code

    def apart_from_caller(self) -> "RunSpec":
        """For a caller that goes on, and may change its formats while the driver uses them."""
        program, code = self.open()
        packed, originals, _ = pack(program.formats_and_outputs())
        copies, copied = unpack(packed)
        code.accept_copies(originals, copied)
        _anchor(program := program.with_formats_and_outputs(copies), self.folder)
        return replace(self, at_home=(program, code))


def job_id(run_id: str) -> str:
    """What users call the run: short enough to type."""
    return run_id[:12]


def own_run_spec(program: Program) -> RunSpec:
    """For a run in this process, which uses the caller's own objects and pickles none."""
    table = []
    # Stored values refer to code by its place, so each run must number it as the others do.
    if program.checkpoint:
        with suppress(Exception):
            table = pack(program)[1].table
    return _run_spec(program, SharedCode(table, grows=True))


def _run_spec(program: Program, code: SharedCode) -> RunSpec:
    files = {at: read_side_files(job.files) for at, job in enumerate(program.jobs) if job.files}
    spec = RunSpec(uuid.uuid4().hex, load_settings(), os.getcwd(), files, this_process())
    fingerprints = fingerprint_stages(program, spec.settings, files)
    name = program.jobs[-1].name
    return replace(spec, name=name, fingerprints=fingerprints, at_home=(program, code))


def packed_run_spec(program: Program) -> RunSpec:
    # Without Dask there are none, and importing it now would delay a job's start.
    if (base := sys.modules.get("dask.base")) and base.get_annotations():
        warnings.warn(
            "dask.annotate has no effect on a job.\nGive it Job(..., resources={...}) instead.",
            stacklevel=5,
        )
    try:
        packed, code, dependencies = pack(program)
    except (pickle.PicklingError, TypeError, ValueError, RuntimeError) as error:
        raise UsageError(
            f"The job cannot be sent to the workers: {error}.\nOpen files, connections and locks "
            "where they are used: in a Mapper's setup, or with task_context().cached."
        ) from None
    if len(packed) > _MAX_BYTES:
        raise UsageError(
            f"The job and the values that it refers to take {format_size(len(packed))}, and the "
            f"limit is {format_size(_MAX_BYTES)}.\nPut the data in files that the workers can read."
        )
    bundle, spec = find_local_modules(dependencies), _run_spec(program, code)
    return replace(spec, packed_program=packed, bundle=bundle)


def _anchor(program: Program, folder: str) -> None:
    """Make a copy's local input paths absolute."""
    for given in program.formats:
        files = given.format if isinstance(given, CombineFileInputFormat) else given
        if isinstance(files, FileInputFormat):
            files.paths = tuple(
                path if "://" in path or path.startswith("~") else os.path.join(folder, path)
                for path in files.paths
            )
