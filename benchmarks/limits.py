"""Jobs that are much larger than a worker's memory, and jobs of very many tasks."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import psutil
from distributed import Client

from benchmarks import answers, data, jobs
from benchmarks.harness import Answer, Bench, sorted_records, word_counts
from mr_dask import Job, JobResult
from mr_dask.core.sizes import MIB
from mr_dask.formats import IterableInputFormat

LIMIT = 512 * MIB


def pid_and_peak_bytes() -> tuple[int, int]:
    # ru_maxrss would include what the parent held when it forked.
    kibibytes = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return os.getpid(), int(kibibytes) << 10


@contextmanager
def small_workers(bench: Bench, what: str) -> Iterator[Client]:
    """A cluster whose workers must get through `what` within their limit."""
    with bench.cluster(LIMIT) as client:
        before = client.run(os.getpid).values()
        yield client
        after = dict(client.run(pid_and_peak_bytes).values())
    restarted = len(set(before) - set(after))
    bench.target(f"{what} in 512 MiB workers: restarts", restarted, at_most=0, unit="workers")
    peak = max(after.values()) / MIB
    bench.target(f"{what}: a worker's peak memory", peak, at_most=LIMIT / MIB, unit="MiB")


def big_sort(bench: Bench) -> None:
    """Sorting 5 GB, and a tenth of it, in workers of 512 MiB."""

    def trial(count: int):
        job = partial(jobs.sort, data.records(count), block_size=bench.mebibytes(128))
        return bench.trial(client, job, sorted_records(count))

    count = bench.count(5_000_000)
    with small_workers(bench, "Sorting 5 GB") as client:
        (small,) = bench.compare({"a tenth": trial(count)})
        (large,) = bench.compare({"the whole": trial(10 * count)}, bench.slow_repeats)
    bench.target("Ten times the input: time against the tenth", large / small, at_most=12)


def big_key(bench: Bench) -> None:
    """Reducing one key with 2 GB of values, in workers of 512 MiB. Their order is checked."""
    count = bench.count(20_000_000)
    answer = Answer(
        lambda output: b"".join(answers.lines(answers.parts(output))).decode(),
        f"all\t{data.records_digest(count)}\n",
    )
    job = partial(jobs.one_key, jobs.lines(data.records(count), encoding=None))
    with small_workers(bench, "One key of 2 GB") as client:
        bench.compare({"the job": bench.trial(client, job, answer)}, bench.slow_repeats)


def _nothing(number: int) -> None:
    pass


def many_tasks(bench: Bench) -> None:
    """Word count of 40 MB in 10,000 maps and 1,000 reducers, against as many empty Dask tasks."""
    path = data.text(bench.scale)
    source = jobs.lines(path, block_size=path.stat().st_size // bench.count(10_000))
    tasks, parts = [], []

    def keep(result: JobResult, output: Path) -> None:
        tasks[:] = result.tasks
        parts[:] = map(Path.read_bytes, answers.parts(output))

    def empty_tasks() -> float:
        began = time.perf_counter()
        futures = client.map(_nothing, range(len(tasks)), pure=False)
        client.gather(futures)
        seconds = time.perf_counter() - began
        del futures
        while client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)):
            time.sleep(0.1)  # Forgetting them would slow the next trial.
        return seconds

    def write_parts() -> float:
        with bench.folder() as folder:
            began = time.perf_counter()
            for number, content in enumerate(parts):
                (folder / str(number)).write_bytes(content)
            return time.perf_counter() - began

    with bench.cluster() as client:
        job = partial(jobs.word_count, source, reducers=bench.count(1000))
        trials = {
            "the job": bench.trial(client, job, word_counts(bench.scale), inspect=keep),
            "empty tasks": empty_tasks,
            "writing the parts": write_parts,
        }
        ours, empty, writing = bench.compare(trials, bench.slow_repeats)
    bench.figure("tasks", f"{len(tasks):,}")
    claim = "10,000 maps and 1,000 reducers: time, less writing, against as many empty tasks"
    bench.target(claim, (ours - writing) / empty, at_most=3)


def many_jobs(bench: Bench) -> None:
    """200 jobs that each carry 10 MiB, on a scheduler and two workers that outlive them."""
    from support.dask_processes import HOSTS, DaskProcesses

    def run() -> None:
        cargo = os.urandom(10 * MIB)
        source = IterableInputFormat(enumerate(range(4)), num_splits=4)
        job = Job(source, lambda key, _: [(key, len(cargo))], num_reducers=2)
        answers.expect(len(job.run(cluster.client).records), 4, "The number of records")

    def sizes() -> list[int]:
        time.sleep(1)  # The workers are still clearing the last job away as it returns.
        daemons = [cluster.scheduler, *cluster.workers.values()]
        return [psutil.Process(each.process.pid).memory_info().rss for each in daemons]

    with bench.folder() as folder, DaskProcesses(folder) as cluster:
        cluster.on_hosts(HOSTS[:2])
        for number in range(max(bench.count(200), 11)):
            run()
            if number == 9:
                before = sizes()
        growth = [(after - size) / MIB for size, after in zip(before, sizes(), strict=True)]
    for name, grown in (
        ("The scheduler", growth[0]),
        ("The worker that grew most", max(growth[1:])),
    ):
        bench.target(
            f"{name}: growth from the tenth job to the last", grown, at_most=50, unit="MiB"
        )
