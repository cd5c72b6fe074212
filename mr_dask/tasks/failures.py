"""Turns an exception in a task into a message: the user's frames, the place, and a remedy."""

import bdb
import contextlib
import os
import traceback
from collections.abc import Sequence
from pathlib import Path

from mr_dask.aggregators.sides import NEVER_SKIPPED
from mr_dask.core.attempt import Attempt
from mr_dask.core.context import TaskContext, split_of, state_of, too_many_bad_records
from mr_dask.core.errors import MapReduceError, describe_place
from mr_dask.core.showing import brief
from mr_dask.kernel.calls import Calls
from mr_dask.kernel.groups import Values
from mr_dask.storage.location import redact
from mr_dask.storage.scratch import LocalDiskError
from mr_dask.tasks.bad_records import describe_record
from mr_dask.tasks.messages import Failure, MissingInput
from mr_dask.tasks.monitor import Monitor

_PACKAGE = Path(__file__).parent.parent
# The kernel's frames have relative names, and in a checkout the formats lie beside the package.
_OUR_FOLDERS = tuple(
    f"{folder}{os.sep}" for folder in (_PACKAGE, "mr_dask/kernel", (_PACKAGE / "formats").resolve())
)
_PLUMBING = (*_OUR_FOLDERS, contextlib.__file__)
_EXAMPLES = f"{_PACKAGE / 'examples'}{os.sep}"
_MAX_SUMMARY = 500
_MAX_DETAILS = 20_000


class ShuffleUnavailable(BaseException):
    """Unwinds a reducer whose input is gone. No `except Exception` in user code can swallow it."""

    def __init__(self, missing: MissingInput) -> None:
        self.missing = missing


def explain(error: BaseException, monitor: Monitor) -> Failure:
    contexts = monitor.contexts or [TaskContext()]
    first, culprit = contexts[0], monitor.culprit or contexts[-1]
    calls = monitor.calls.get(culprit)
    place = _place_of_record(first.path, calls, monitor.attempt)
    notes = getattr(error, "__notes__", [])
    record = _show_record(calls, notes)
    if isinstance(error, MapReduceError | LocalDiskError):
        text = "\n".join([str(error), *notes, *record])
        if place and not (first.path and first.path in text):
            text = f"{place}: {text}"
        frames = _users_frames(traceback.extract_tb(error.__traceback__))
        details = f"{text}\n{''.join(frames.format())}"
    else:
        name = type(error).__name__
        text = f"{place}: {name}: {error}" if place else f"{name}: {error}"
        details = _traceback_of(error)
        if place:
            is_mapping = calls is not None and (culprit is not first or split_of(first) is not None)
            can_skip = (
                is_mapping
                and isinstance(error, Exception)
                and NEVER_SKIPPED not in notes
                and not state_of(culprit).max_bad_records
            )
            details = "\n".join([f"{place}:", details.rstrip(), *record, _remedy(error, can_skip)])
    is_past_allowance = too_many_bad_records(state_of(culprit).max_bad_records) in notes
    return Failure(
        redact(text.partition("\n")[0])[:_MAX_SUMMARY],
        _shorten(redact(details.rstrip())),
        final=isinstance(error, MapReduceError | bdb.BdbQuit) or is_past_allowance,
        step=contexts.index(culprit),
    )


def _place_of_record(path: str | None, calls: Calls | None, attempt: Attempt) -> str | None:
    """Where the record lies that `calls` was working on, as far as that is known."""
    if not (calls and calls.busy):
        return None if calls or not path else redact(path)
    offset = attempt.record_offset and attempt.record_offset()
    if path and isinstance(offset, int):
        return describe_place(redact(path), offset)
    key = f"key {brief(calls.key)}"
    return f"{redact(path)}, {key}" if path else f"At {key}"


def _show_record(calls: Calls | None, notes: Sequence[str]) -> list[str]:
    """A reducer's values are a stream, and its key is in the place."""
    if not (calls and calls.busy) or isinstance(calls.value, Values):
        return []
    note = describe_record((calls.key, calls.value))
    return [] if note in notes else [note]


def _remedy(error: BaseException, can_skip: bool) -> str:
    if isinstance(error, TypeError) and "kernel.groups.Values'" in str(error):
        return "A key's values are a stream. To count or index them, take list(values) first."
    skip = ", or skip such records with max_bad_records (--max-bad-records)" if can_skip else ""
    return f'Mend the code{skip}.\nTo debug it, use run("synchronous") (--scheduler synchronous).'


def _traceback_of(error: BaseException) -> str:
    described = connection = traceback.TracebackException.from_exception(error)
    while True:
        connection.stack = _users_frames(connection.stack)
        if (earlier := connection.__cause__ or connection.__context__) is None:
            return "".join(described.format())
        connection = earlier


def _users_frames(frames: traceback.StackSummary) -> traceback.StackSummary:
    """From the first frame that is not ours, less the later ones that are."""
    kept = [
        frame
        for frame in frames
        if frame.filename.startswith(_EXAMPLES) or not frame.filename.startswith(_PLUMBING)
    ]
    return traceback.StackSummary.from_list(kept)


def _shorten(text: str) -> str:
    half = _MAX_DETAILS // 2
    return text if len(text) <= _MAX_DETAILS else f"{text[:half]} ... {text[-half:]}"
