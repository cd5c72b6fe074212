"""Made-up sweeps, from a machine whose costs are known."""

import heapq

from mr_dask.core.sizes import MIB
from mr_dask.tuning.points import Crew, Point
from support.results import attempt, result_of

START_SECONDS = 0.1
TASK_SECONDS = 0.01
MAP_SECONDS_PER_MIB = 0.02
REDUCE_SECONDS_PER_MIB = 0.004
REDUCERS = 4


def simulated(block_mib, workers, total_mib=300, cores=64, jitter=(1, 1, 1)):
    lengths = [min(block_mib, total_mib - start) for start in range(0, total_mib, block_mib)]
    maps = [(length, TASK_SECONDS + length * MAP_SECONDS_PER_MIB) for length in lengths]
    reducers = [(1, total_mib * REDUCE_SECONDS_PER_MIB / REDUCERS)] * REDUCERS
    attempts, now = [], START_SECONDS
    for kind, tasks in (("map", maps), ("reduce", reducers)):
        free = [(now, worker) for worker in range(workers)]
        for index, (length, seconds) in enumerate(tasks):
            start, worker = free[0]
            heapq.heapreplace(free, (start + seconds, worker))
            details = {"worker": str(worker), "input_bytes": length * MIB, "cpu_seconds": seconds}
            attempts.append(attempt(kind, index, start, start + seconds, **details))
        now = max(free)[0]
    crew = Crew([str(worker) for worker in range(workers)], workers, min(workers, cores))
    return Point(block_mib * MIB, crew, [now * factor for factor in jitter], result_of(attempts))


def grid(blocks_mib=(1, 10, 128), workers=(1, 2), **options):
    return [simulated(block, count, **options) for count in workers for block in blocks_mib]
