"""Where a job is asked to run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Deployment:
    """A `scheduler` as Job.run takes it, and the addresses of the only `workers` to use.

    A cluster that is started for the run gets a dashboard if someone can see its link. With
    `local_workers`, one of that size is started even if there is a current client.
    """

    scheduler: Any = None
    workers: Sequence[str] | None = None
    is_watched: bool = False
    local_workers: int | None = None

    @property
    def is_synchronous(self) -> bool:
        return isinstance(self.scheduler, str) and self.scheduler == "synchronous"
