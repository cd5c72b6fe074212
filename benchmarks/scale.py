"""Large clusters: a thousand simulated workers, and 32 real ones."""

import json
import sys
import time
from dataclasses import replace
from functools import partial

from benchmarks import answers, jobs
from benchmarks.harness import Bench
from benchmarks.processes import run_process
from benchmarks.simulated_cluster import TASK_SECONDS
from mr_dask import Job, Sum
from mr_dask.cluster.client.local import local_cluster
from mr_dask.cluster.client.submitter import Submitter
from mr_dask.core.sizes import MIB
from mr_dask.driver.backend import Dispatch
from mr_dask.formats import IterableInputFormat
from mr_dask.tasks.messages import Assignment
from mr_dask.tasks.shipping.pickling import SharedCode
from mr_dask.tasks.spec import SplitRange, TaskSpec

_REAL_WORKERS = 32
_NAP_SECONDS = 0.1


def thousand_workers(bench: Bench) -> None:
    """Simulated: 100,000 maps and 10,000 reducers of 10 s on 1,000 workers, 5 % being replaced."""
    maps, reducers, workers = map(bench.count, (100_000, 10_000, 1_000))
    tasks = maps + reducers

    def simulate(*sizes: int) -> dict[str, float]:
        with bench.folder() as folder:
            command = [sys.executable, "-m", "benchmarks.simulated_cluster", *sizes, folder]
            return json.loads(run_process(command, folder).stdout)

    whole, quarter = simulate(maps, reducers, workers), simulate(maps // 4, reducers // 4, workers)
    slot_seconds, own = workers * whole["seconds"], 1000 * whole["driver_seconds"] / tasks
    dask = 1000 * _seconds_to_submit(bench, round(whole["attempts"] / whole["submissions"]))
    dask *= whole["attempts"] / tasks
    bench.figure("the job's simulated time", f"{whole['seconds']:,.0f} s")
    bench.figure("attempts", f"{whole['attempts']:,}")
    bench.figure("reports a second", f"{whole['reports'] / whole['seconds']:,.0f}")
    bench.figure("slots at work that was kept", f"{tasks * TASK_SECONDS / slot_seconds:.1%}")
    bench.figure("CPU for each task", f"{own:.2f} ms in the driver, {dask:.2f} ms in Dask's client")
    bench.figure("our messages through the scheduler", f"{whole['bytes'] / tasks:,.0f} B a task")
    bench.target("The driver's CPU for each task", own + dask, at_most=1, unit="ms")
    bench.target("The driver's peak memory", whole["peak_bytes"] / MIB, at_most=1024, unit="MiB")
    claim = "Bytes through the scheduler, against a quarter of the maps and reducers"
    bench.target(claim, whole["bytes"] / quarter["bytes"], at_most=4.4)
    bench.target("Busy slots", 100 * whole["busy_seconds"] / slot_seconds, at_least=90, unit="%")


def _seconds_to_submit(bench: Bench, at_once: int) -> float:
    """This process's CPU for each attempt that passes through a real scheduler and worker."""
    from support.dask_processes import HOSTS, DaskProcesses

    with bench.folder() as folder, DaskProcesses(folder) as cluster:
        cluster.on_hosts(HOSTS[:2])
        workers, count = list(cluster.connected()), bench.count(4_000)
        [split] = Job(jobs.lines(__file__)).plan().splits
        template = Assignment(0, 0, TaskSpec(0, SplitRange((split,)), (0,), 0), 0, [0])
        submitter, began = Submitter(cluster.client, "no-run", SharedCode()), time.process_time()
        for first in range(0, count, at_once):
            serials = range(first, min(first + at_once, count))
            submitter.submit(
                [
                    Dispatch(replace(template, serial=n), workers[n % 2], "map", False, {})
                    for n in serials
                ]
            )
            for serial in serials:
                submitter.ended(serial)
            while submitter._ending:
                time.sleep(0.05)
                submitter.review(0, True)
        return (time.process_time() - began) / count


def _nap(number: int, _: None) -> list[tuple[int, int]]:
    time.sleep(_NAP_SECONDS)
    return [(number % 64, number)]


def real_workers(bench: Bench) -> None:
    """32 worker processes, 320 maps that each sleep for 2 s, and 32 reducers."""
    count = 64 * bench.count(100)
    source = IterableInputFormat([(number, None) for number in range(count)], max(count // 20, 1))
    job = Job(source, _nap, Sum(), num_reducers=_REAL_WORKERS)
    expected = {key: sum(range(key, count, 64)) for key in range(64)}

    def trial(client: object) -> float:
        result = job.run(client)
        answers.expect(dict(result.records), expected, "The sums")
        return result.seconds

    with local_cluster(_REAL_WORKERS, memory_limit="1GiB") as client:
        [seconds] = bench.compare({"the job": partial(trial, client)})
    asleep = count * _NAP_SECONDS / (_REAL_WORKERS * seconds)
    bench.figure("the slots' time that was spent in the mapper", f"{asleep:.0%}")
