"""Our errors. Each message says what went wrong, where, and what to do about it."""

from typing import Any


class MapReduceError(Exception):
    """The base of every error that mr_dask raises."""


class UsageError(MapReduceError, ValueError):
    """An argument, a setting, or something that user code yielded cannot be right."""


class InputError(MapReduceError):
    """An input is missing, malformed, too large, or has changed since it was planned."""


class OutputError(MapReduceError):
    """The output cannot be claimed, written or committed."""


class ClusterError(MapReduceError):
    """The cluster cannot be reached, or cannot run this job."""


class JobFailedError(MapReduceError):
    """A job began and could not finish. `result` is the JobResult of what ran until then."""

    result: Any = None


class JobCancelledError(JobFailedError):
    """A job was cancelled before it committed."""


def describe_place(path: str, offset: int | None) -> str:
    """The way every message names a place in the input."""
    return path if offset is None else f"{path}, byte {offset:,}"
