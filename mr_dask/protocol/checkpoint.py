"""Where a run keeps its finished tasks, as the user gives it."""

from collections.abc import Mapping
from typing import Any

from mr_dask.storage.location import Location, PathLike, fixed_url, locate, redact, unwrapped
from mr_dask.storage.stores import store_of


class Checkpoint:
    """A folder that keeps each finished task's output, so that a later run does only the rest.

    Args:
        path: A folder on a shared disk, WebHDFS or an object store. It must be new or empty, or
            have been a checkpoint before.
        storage_options: Passed to fsspec.
        version: Stands for whatever tasks read by themselves, such as a database. When it
            changes, every task runs again.
    """

    def __init__(
        self,
        path: PathLike,
        *,
        storage_options: Mapping[str, Any] | None = None,
        version: Any = None,
    ) -> None:
        self._url = fixed_url(path, "A checkpoint")
        self._storage_options = dict(storage_options or {})
        self._version = version

    def __repr__(self) -> str:
        return f"Checkpoint({redact(self._url)!r})"

    def _locate(self) -> Location:
        folder = unwrapped(locate(self._url, self._storage_options))
        return store_of(folder).resolve(folder)


def as_checkpoint(given: Checkpoint | PathLike | None) -> Checkpoint | None:
    return given if given is None or isinstance(given, Checkpoint) else Checkpoint(given)
