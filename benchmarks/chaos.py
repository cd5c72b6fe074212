"""Whether jobs stay exact while their workers fail. It counts, and times nothing."""

import logging
import os
import random
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import dask.config
from distributed import Client, LocalCluster, Nanny, Status

from benchmarks.harness import Bench
from mr_dask import Job, JobResult, MapReduceError, RunningJob, Sum, task_context
from mr_dask.formats import TextInputFormat, TextOutputFormat

JOBS = 100
# Different addresses, so that map output crosses the network.
HOSTS = ("127.0.0.2", "127.0.0.3", "127.0.0.4")
WORKER_TIMEOUT = 1
SETTINGS = {
    "mr-dask.worker-timeout": WORKER_TIMEOUT,
    "mr-dask.task-memory": "64KiB",
    # With these, a worker is replaced or retired in a fraction of a second.
    "distributed.worker.multiprocessing-method": "forkserver",
    "distributed.scheduler.active-memory-manager.interval": "100ms",
}
# These say where a reducer ran, which decides how its runs fit into memory.
PLACED_COUNTERS = {"MERGE_PASSES"}


class Workers:
    """A worker on each host. Its nanny replaces one that is killed, and `restore` a retired one."""

    def __init__(self, client: Client, folder: Path) -> None:
        self.client, self.folder = client, folder
        self.nannies: dict[str, Nanny] = {}

    def restore(self) -> None:
        async def start(host: str) -> Nanny:
            options = {"nthreads": 1, "local_directory": self.folder / host, "dashboard": False}
            options |= {"dashboard_address": f"{host}:0", "silence_logs": logging.CRITICAL}
            return await Nanny(self.client.scheduler.address, host=host, **options)

        while True:
            for host in HOSTS:
                if host not in self.nannies or self.nannies[host].status == Status.closed:
                    self.nannies[host] = self.client.sync(start, host)
            if {each.worker_address for each in self.nannies.values()} == set(
                self.client.nthreads()
            ) and all(each.status == Status.running for each in self.nannies.values()):
                return
            time.sleep(0.05)

    def kill(self, host: str, chance: random.Random) -> None:
        os.kill(self.nannies[host].pid, signal.SIGKILL)

    def freeze(self, host: str, chance: random.Random) -> None:
        os.kill(pid := self.nannies[host].pid, signal.SIGSTOP)
        try:
            time.sleep(chance.uniform(0.5, 2) * WORKER_TIMEOUT)
        finally:
            os.kill(pid, signal.SIGCONT)

    def retire(self, host: str, chance: random.Random) -> None:
        self.client.retire_workers([self.nannies[host].worker_address])
        self.client.sync(self.nannies[host].finished)


@contextmanager
def _workers(folder: Path) -> Iterator[Workers]:
    options = {"dashboard_address": "127.0.0.1:0", "silence_logs": logging.CRITICAL}
    with (
        dask.config.set(SETTINGS),
        LocalCluster(n_workers=0, host="127.0.0.1", **options) as cluster,
        Client(cluster) as client,
    ):
        workers = Workers(client, folder)
        try:
            yield workers
        finally:
            for nanny in workers.nannies.values():
                client.sync(nanny.close)


def _jobs(source: Path, output: Path) -> dict[str, Job]:
    """They pause now and then, so that faults find them at work on any machine."""

    def index(offset, line):
        task_context().increment("lines")
        time.sleep(0.001)
        return ((word, offset) for word in line.split())

    def listed(word, offsets):
        time.sleep(0.002)
        yield word, list(offsets)

    def by_line(word, offsets):
        return ((offset % 300, len(word)) for offset in offsets)

    lines, parts = TextInputFormat(source, block_size=4096), TextOutputFormat(output)
    first = Job(lines, index, listed, num_reducers=6)
    return {
        "map only": Job(lines, index, output=parts, num_reducers=0),
        "one shuffle": Job(lines, index, listed, parts, num_reducers=6),
        "speculative": Job(lines, index, listed, parts, num_reducers=6, speculative=True),
        "chain": Job(first, by_line, listed, parts, combiner=Sum(), num_reducers=6),
    }


def _evidence(result: JobResult, output: Path) -> tuple[dict, list]:
    parts = {path.name: path.read_bytes() for path in output.iterdir() if path.name != "_SUCCESS"}
    counters = [
        {name: count for name, count in stage.counters.items() if name not in PLACED_COUNTERS}
        for stage in result.stages
    ]
    return parts, counters


def _reaches(running: RunningJob, share: float) -> bool:
    """Wait until this share of the tasks is done. False if the job ends first."""
    while (progress := running.progress).state in ("starting", "planning", "running"):
        done = sum(stage.tasks_done for stage in progress.stages)
        if progress.stages and done >= share * sum(each.tasks_total for each in progress.stages):
            return True
        time.sleep(0.01)
    return False


def _disturb(running: RunningJob, workers: Workers, chance: random.Random) -> Iterator[str]:
    """Strike one or two workers. Yields the name of each fault that met the job still running."""
    hosts = chance.sample(HOSTS, chance.randint(1, 2))
    for host, share in zip(hosts, sorted(chance.uniform(0, 0.95) for _ in hosts), strict=True):
        fault, delay = (
            chance.choice([workers.kill, workers.freeze, workers.retire]),
            chance.random(),
        )
        if _reaches(running, share):
            time.sleep(delay / 10)
            if running.progress.state == "running":
                fault(host, chance)
                yield fault.__name__


def _settles(leavings: Callable[[], list]) -> bool:
    deadline = time.monotonic() + 20
    while (left := leavings()) and time.monotonic() < deadline:
        time.sleep(0.05)
    if left:
        print(f"  left behind: {left}", flush=True)
    return not left


def chaos(bench: Bench) -> None:
    """Seeded jobs on three workers, of which one or two are killed, frozen or retired mid-job."""
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from support.dask_processes import leavings

    faults, passed, seeds = Counter(), Counter(), range(bench.count(JOBS))
    with bench.folder() as folder, _workers(folder / "workers") as workers:

        def left_behind() -> list:
            files = [*folder.glob("workers/*/*/*/mr-dask-*"), *output.parent.glob("[._]*")]
            return files + leavings(workers.client)

        words = random.Random(0)
        lines = (" ".join(f"w{words.randrange(400)}" for _ in range(12)) for _ in range(1000))
        (source := folder / "input").write_text("\n".join(lines))
        clean = {}
        for kind in (kinds := list(_jobs(source, folder))):
            result = _jobs(source, output := folder / "clean" / kind)[kind].run("synchronous")
            clean[kind] = _evidence(result, output)

        for seed in seeds:
            kind, output = kinds[seed % len(kinds)], folder / str(seed) / "output"
            workers.restore()
            running = _jobs(source, output)[kind].submit(workers.client)
            faults.update(hits := list(_disturb(running, workers, random.Random(seed))))
            checks = dict.fromkeys(["identical output", "exact counters"], False)
            try:
                result = running.wait_for_completion(120)
            except (MapReduceError, TimeoutError) as error:
                print(f"  {error}", flush=True)
                running.cancel()
                with suppress(MapReduceError):
                    running.wait_for_completion()
            else:
                found = zip(checks, _evidence(result, output), clean[kind], strict=True)
                checks = {name: ours == right for name, ours, right in found}
                passed["redone"] += any(len(s.attempts) > len(s.tasks) for s in result.stages)
            workers.restore()
            checks["nothing left behind"] = _settles(left_behind)
            passed.update({name: int(met) for name, met in checks.items()})
            wrong = "".join(f"; NOT {name}" for name, met in checks.items() if not met)
            print(f"  seed {seed}, {kind}: {', '.join(hits) or 'no fault'}{wrong}", flush=True)

    by_kind = ", ".join(f"{count} {name}" for name, count in sorted(faults.items()))
    bench.figure("faults that hit a running job", f"{faults.total()} ({by_kind})")
    bench.figure("jobs that had to repeat some work", f"{passed['redone']} of {len(seeds)}")
    for name in checks:
        bench.target(f"Chaos: {name}", passed[name], at_least=len(seeds), unit="jobs")
