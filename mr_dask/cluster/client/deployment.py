"""Where a job is asked to run."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any

from mr_dask.cluster.client.fork_server import ForkServer
from mr_dask.core.errors import UsageError
from mr_dask.protocol.planning.splitting import parse_count


@dataclass(frozen=True)
class Deployment:
    """A `scheduler` as Job.run takes it, and the addresses of the only `workers` to use.

    A cluster that is started for the run gets a dashboard if someone can see its link. With
    `local_workers`, one of that size is started even if there is a current client. Its tasks
    print to our stdout, unless `stdout_is_taken` by results or by progress bars.
    """

    scheduler: Any = None
    workers: Sequence[str] | None = None
    is_watched: bool = False
    local_workers: int | None = None
    stdout_is_taken: bool = False
    fork_server: ForkServer = field(default_factory=ForkServer)

    def __post_init__(self) -> None:
        if self.local_workers is not None:
            parse_count(self.local_workers, "workers")
            if self.scheduler is not None:
                raise UsageError(
                    "workers (--workers) starts a cluster on this machine, and scheduler "
                    "(--scheduler) names another.\nGive only one of them."
                )

    @property
    def is_synchronous(self) -> bool:
        return isinstance(self.scheduler, str) and self.scheduler == "synchronous"

    @contextmanager
    def head_start(self) -> Iterator["Deployment"]:
        """Around a whole run: lets a cluster of our own import Dask while this process does."""
        with closing(self.fork_server):
            if self.scheduler is None and (self.local_workers or not _has_current_scheduler()):
                self.fork_server.start()
            else:
                self.fork_server.close()
            yield self


def _has_current_scheduler() -> bool:
    """As far as can be told without importing Dask."""
    if "distributed" not in sys.modules:
        return "DASK_SCHEDULER_ADDRESS" in os.environ
    from mr_dask.cluster.client.connect import current_scheduler

    return current_scheduler() is not None
