"""Makes Dask wait, before it lets a retiring worker go, until every run has done with it.

`retire_workers`, `--lifetime` and scaling down all pass through one method of the scheduler, once
the worker has stopped starting tasks and while it still serves its peers. Dask has no hook there,
and does not promise the method.
"""

import asyncio
from abc import ABC, abstractmethod
from functools import partial
from typing import Any

from distributed import Scheduler, Status

_METHOD = "_track_retire_worker"


class DelaysRetirement(ABC):
    """For a scheduler's plugin."""

    @abstractmethod
    async def before_retirement(self, worker: str) -> None: ...

    @abstractmethod
    def retirement_called_off(self, worker: str) -> None: ...


def delay_retirements(scheduler: Scheduler) -> None:
    setattr(scheduler, _METHOD, partial(_retire, scheduler))


def stop_delaying_if_unused(scheduler: Scheduler) -> None:
    if not _plugins(scheduler):
        vars(scheduler).pop(_METHOD, None)


async def _retire(scheduler: Scheduler, worker: Any, *arguments: Any, **options: Any) -> Any:
    await asyncio.gather(*(each.before_retirement(worker.address) for each in _plugins(scheduler)))
    result = await getattr(type(scheduler), _METHOD)(scheduler, worker, *arguments, **options)
    if result[1] != "OK" and worker.status != Status.closed:
        for plugin in _plugins(scheduler):
            plugin.retirement_called_off(worker.address)
    return result


def _plugins(scheduler: Scheduler) -> list[DelaysRetirement]:
    return [each for each in scheduler.plugins.values() if isinstance(each, DelaysRetirement)]
