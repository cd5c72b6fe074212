"""Serves a store of map output to other processes, from a worker or from the scheduler."""

import asyncio
import pickle

from mr_dask.storage.scratch import LocalDiskError
from mr_dask.tasks.shuffle.store import DiskStore

_CONCURRENT_PAGES = 4


class ShuffleService:
    def __init__(self, store: DiskStore) -> None:
        self.store = store
        self._pages = asyncio.Semaphore(_CONCURRENT_PAGES)

    async def answer(self, request: bytes) -> bytes:
        question, arguments = pickle.loads(request)
        try:
            if question == "describe" and not (arguments[1].start or arguments[1].stop):
                return pickle.dumps(self.store.describe(*arguments))  # It is all in memory.
            async with self._pages:
                return pickle.dumps(
                    await asyncio.to_thread(getattr(self.store, question), *arguments)
                )
        except (OSError, LocalDiskError) as error:
            return pickle.dumps(error if isinstance(error, OSError) else OSError(str(error)))
