"""A detached job's result or error, in a form that any client can open.

Whoever waits may be the script that submitted the job, another run of that script, or a shell
that has none of its code. So each of the job's own classes goes both by name and by value.
"""

import importlib
import io
import pickle
import sys
from collections.abc import Collection
from contextlib import suppress
from functools import reduce
from typing import Any

import cloudpickle

from mr_dask.cluster.messages import MAX_KEPT_BYTES
from mr_dask.core.errors import JobFailedError, MapReduceError
from mr_dask.core.script_classes import ScriptClasses
from mr_dask.core.sizes import format_size
from mr_dask.result import JobResult
from mr_dask.storage.location import describe_failure, redact
from mr_dask.tasks.shipping.pickling import is_importable


def pack_outcome(outcome: JobResult | BaseException, own_modules: Collection[str]) -> bytes:
    """Only for a driver's own process, as it changes how cloudpickle treats `own_modules`."""
    for name in sys.modules.keys() & own_modules:
        cloudpickle.register_pickle_by_value(sys.modules[name])
    if isinstance(outcome, BaseException):
        return _pack_error(outcome, own_modules)
    try:
        packed = _dumps(outcome, own_modules)
    except Exception as error:
        return _not_kept(f"it cannot be pickled: {describe_failure(error)}")
    if len(packed) > MAX_KEPT_BYTES:
        limit = format_size(MAX_KEPT_BYTES)
        return _not_kept(f"it takes {format_size(len(packed))}, and the limit is {limit}")
    return packed


def unpack_outcome(packed: bytes) -> JobResult | BaseException:
    try:
        outcome: JobResult | BaseException = ScriptClasses().loads(packed)
    except (ImportError, AttributeError) as error:
        raise MapReduceError(
            f"The job has ended, but its outcome cannot be opened here: {error}.\n"
            "Install the packages that the job uses, and wait for it again."
        ) from None
    return outcome


def _pack_error(error: BaseException, own_modules: Collection[str]) -> bytes:
    # A library's error can hold its whole request, with the credentials.
    kind = type(error)
    is_plain = kind.__module__ == "builtins" or _is_own(kind, own_modules)
    if (is_plain or isinstance(error, MapReduceError)) and redact(repr(error)) == repr(error):
        with suppress(Exception):
            unpack_outcome(packed := _dumps(error, own_modules))
            return packed
    return pickle.dumps(JobFailedError(redact(f"{kind.__name__}: {error}")))


def _not_kept(why: str) -> bytes:
    message = f"The job finished, but its result was not kept, as {why}.\nGive the job an output."
    return pickle.dumps(MapReduceError(message))


def _is_own(kind: type, own_modules: Collection[str]) -> bool:
    is_builtin = kind.__module__ == "builtins"  # Such as NoneType, which has no importable name.
    return kind.__module__ in own_modules or not (is_builtin or is_importable(kind))


def _dumps(outcome: Any, own_modules: Collection[str]) -> bytes:
    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, obj: Any) -> Any:
            if not (isinstance(obj, type) and _is_own(obj, own_modules)):
                return super().reducer_override(obj)
            by_value = b""
            with suppress(Exception):  # Its methods may use a lock. Its name may yet be enough.
                by_value = cloudpickle.dumps(obj)
            return _callers_class, (obj.__module__, obj.__qualname__, by_value)

    Pickler(stream := io.BytesIO()).dump(outcome)
    return stream.getvalue()


def _callers_class(module: str, name: str, by_value: bytes) -> Any:
    try:
        return reduce(getattr, name.split("."), importlib.import_module(module))
    except (ImportError, AttributeError):
        if not by_value:
            raise
    # In the process that submitted the job, this too finds the original.
    return ScriptClasses().loads(by_value)
