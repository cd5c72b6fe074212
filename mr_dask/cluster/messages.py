"""A job as it travels: all that a worker needs in order to take part in a run."""

import pickle
from dataclasses import dataclass

from mr_dask.core.errors import UsageError
from mr_dask.core.settings import Settings
from mr_dask.core.sizes import GIB, format_size
from mr_dask.protocol.planning.plan import this_process
from mr_dask.tasks.program import Program
from mr_dask.tasks.shipping.local_modules import Bundle, find_local_modules
from mr_dask.tasks.shipping.pickling import SharedCode, pack

# It is one message, and passes through the scheduler's memory.
_MAX_BYTES = GIB


@dataclass(frozen=True)
class Welcome:
    settings: Settings
    bundle: Bundle
    packed_program: bytes
    client_process: tuple[str, int]

    @property
    def modules_needed_here(self) -> Bundle:
        """A worker inside the client's process already has the client's modules."""
        return Bundle({}, {}) if self.client_process == this_process() else self.bundle


def make_welcome(program: Program, settings: Settings) -> tuple[bytes, SharedCode]:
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
    welcome = Welcome(settings, find_local_modules(dependencies), packed, this_process())
    return pickle.dumps(welcome), code
