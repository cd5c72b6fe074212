"""Whether jobs stay exact while their processes fail. It counts, and times nothing."""

import asyncio
import itertools
import logging
import multiprocessing
import os
import random
import signal
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from pathlib import Path

import dask.config
from distributed import Client, Scheduler, Worker

from benchmarks.harness import Bench
from mr_dask import Job, JobResult, MapReduceError, Sum, task_context
from mr_dask.formats import TextInputFormat, TextOutputFormat

JOBS = 100
# Different addresses, so that map output crosses the network.
HOSTS = ("127.0.0.2", "127.0.0.3", "127.0.0.4")
WORKER_TIMEOUT = 1.5
SETTINGS = {
    "mr-dask.worker-timeout": WORKER_TIMEOUT,
    "mr-dask.task-memory": "64KiB",
    # With this, a worker is retired in a fraction of a second.
    "distributed.scheduler.active-memory-manager.interval": "100ms",
}
# Whether a job has a checkpoint, and what is killed besides workers. Five, against four jobs.
PLOTS = ((True, "client"), (False, None), (True, "scheduler"), (True, None), (False, None))
# Division and placement may change the others.
EXACT_COUNTERS = (
    *("MAP_INPUT_RECORDS", "MAP_OUTPUT_RECORDS", "REDUCE_INPUT_GROUPS", "REDUCE_OUTPUT_RECORDS"),
    *("BYTES_WRITTEN", "lines"),
)
_JOB_SECONDS = 120

# Every process is forked from one that has done the imports, and so starts at once.
_FORKS = multiprocessing.get_context("forkserver")
_PRELOAD = [__name__, "mr_dask.cluster.client.backend", "mr_dask.cluster.worker.entry_points"]


def _quietly(function: Callable, *arguments: object) -> None:
    logging.disable(logging.CRITICAL)
    with dask.config.set(SETTINGS):
        function(*arguments)


def _start(function: Callable, *arguments: object) -> multiprocessing.Process:
    (process := _FORKS.Process(target=_quietly, args=(function, *arguments))).start()
    return process


def _end(process: multiprocessing.Process) -> None:
    process.kill()
    process.join()


def _serve(kind: type, options: dict, tell: Connection) -> None:
    async def serve() -> None:
        async with kind(dashboard_address=f"{options['host']}:0", **options) as server:
            tell.send(server.address)
            await server.finished()

    asyncio.run(serve())


class Server:
    """A scheduler or a worker in a process of its own."""

    def __init__(self, kind: type, **options: object) -> None:
        hear, tell = _FORKS.Pipe(duplex=False)
        with hear:
            with tell:
                self.process = _start(_serve, kind, options | {"dashboard": False}, tell)
            self.address = hear.recv()


class Cluster:
    """A scheduler, and a worker on each host. `restore` replaces whichever has gone."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.scheduler: Server | None = None
        self.workers: dict[str, Server] = {}

    def restore(self) -> None:
        if not self.scheduler:
            self.scheduler = Server(Scheduler, host="127.0.0.1", port=0)
            self.client = Client(self.scheduler.address, set_as_default=False)
        for host in HOSTS:
            if not (host in self.workers and self.workers[host].process.is_alive()):
                options = {"host": host, "nthreads": 1, "local_directory": self.folder / host}
                self.workers[host] = Server(Worker, scheduler_ip=self.scheduler.address, **options)

    def kill(self, host: str, chance: random.Random) -> None:
        _end(self.workers[host].process)

    def freeze(self, host: str, chance: random.Random) -> None:
        os.kill(pid := self.workers[host].process.pid, signal.SIGSTOP)
        try:
            time.sleep(chance.uniform(0.3, 1.3) * WORKER_TIMEOUT)
        finally:
            os.kill(pid, signal.SIGCONT)

    def retire(self, host: str, chance: random.Random) -> None:
        self.client.retire_workers([self.workers[host].address], close_workers=True)
        self.workers[host].process.join(_JOB_SECONDS)

    def close(self) -> None:
        """Kill the scheduler, and with it the workers, which cannot go on without one."""
        if self.scheduler:
            self.client.close()
            _end(self.scheduler.process)
        for worker in self.workers.values():
            _end(worker.process)
        self.scheduler = None


def _jobs(source: Path, output: Path) -> dict[str, Job]:
    """They pause, so that faults find them at work. Four tasks on three workers get divided."""

    def index(offset, line):
        task_context().increment("lines")
        time.sleep(0.0015)
        return ((word, offset) for word in line.split())

    def straggling(offset, line):
        if not (offset or task_context().attempt):
            time.sleep(1.5)
        return index(offset, line)

    def listed(word, offsets):
        time.sleep(0.003)
        yield word, list(offsets)

    def by_line(word, offsets):
        return ((offset % 300, len(word)) for offset in offsets)

    def added(line, lengths):
        time.sleep(0.002)
        yield line, sum(lengths)

    lines = TextInputFormat(source, block_size=source.stat().st_size // 4)
    parts = TextOutputFormat(output, overwrite=True)
    first = Job(lines, index, listed, num_reducers=4)
    return {
        "map only": Job(lines, index, output=parts, num_reducers=0),
        "one shuffle": Job(lines, index, listed, parts, num_reducers=4),
        "speculative": Job(lines, straggling, listed, parts, num_reducers=4, speculative=True),
        "chain": Job(first, by_line, added, parts, combiner=Sum(), num_reducers=4),
    }


def _evidence(result: JobResult, output: Path) -> tuple[dict, list]:
    parts = {path.name: path.read_bytes() for path in output.iterdir() if path.name != "_SUCCESS"}
    return parts, [[stage.counters[name] for name in EXACT_COUNTERS] for stage in result.stages]


def _what_happened(result: JobResult) -> dict[str, bool]:
    attempts = [(n, each) for n, stage in enumerate(result.stages) for each in stage.attempts]
    counters = sum((stage.counters for stage in result.stages), Counter())
    return {
        "divided a task": counters["TASK_DIVISIONS"] > 0,
        "lost an attempt": any(each.status == "lost" for _, each in attempts),
        "raced two attempts": any(
            (m, one.kind, one.index, one._piece) == (n, other.kind, other.index, other._piece)
            and max(one.start, other.start) < min(one.end, other.end)
            for (m, one), (n, other) in itertools.combinations(attempts, 2)
        ),
        "reused a task": counters["REUSED_TASKS"] > 0,
    }


def _drive(address, source, output, kind, checkpoint, share, tell) -> None:
    """A client. `share` is how much of the tasks is done, or -1 while none can be running."""
    with Client(address) as client:
        running = _jobs(source, output)[kind].submit(client, checkpoint=checkpoint)
        while (progress := running.progress).state not in ("done", "failed", "cancelled"):
            done = sum(each.tasks_done for each in progress.stages)
            total = sum(each.tasks_total for each in progress.stages)
            share.value = done / total if progress.state == "running" else -1
            time.sleep(0.01)
        share.value = -1
        try:
            result = running.wait_for_completion()
        except MapReduceError as error:
            tell.send(str(error))
        else:
            tell.send((_evidence(result, output), _what_happened(result)))


class Run:
    """A job whose client is a process of its own."""

    def __init__(self, cluster: Cluster, *job: object) -> None:
        cluster.restore()
        self._share = _FORKS.RawValue("d", -1)
        self._hear, tell = _FORKS.Pipe(duplex=False)
        with tell:
            self._process = _start(_drive, cluster.scheduler.address, *job, self._share, tell)

    def reaches(self, share: float, delay: float) -> bool:
        """Wait until this share of the tasks is done, and a little more. False if it has ended."""
        while self._share.value < share and not self._hear.poll(0.01):
            pass
        time.sleep(delay)
        return self._share.value >= 0 and not self._hear.poll()

    def outcome(self) -> tuple | str:
        with suppress(EOFError):
            if self._hear.poll(_JOB_SECONDS):
                return self._hear.recv()
        return "The client gave no answer."

    def close(self, seconds: float = 10) -> None:
        self._process.join(seconds)
        _end(self._process)
        self._hear.close()


def _disturb(
    run: Run, cluster: Cluster, victim: str | None, chance: random.Random
) -> Iterator[str]:
    """Strike one or two workers, then the victim. Yields each fault that met the job running."""
    hosts = chance.sample(HOSTS, 1 if victim else chance.randint(1, 2))
    shares = sorted(chance.uniform(0, 0.75) for _ in range(len(hosts) + bool(victim)))
    for host, share in zip(hosts, shares, strict=False):
        fault = chance.choice([cluster.kill, cluster.freeze, cluster.retire])
        if run.reaches(share, chance.random() / 10):
            fault(host, chance)
            cluster.restore()
            yield fault.__name__
    if victim and run.reaches(shares[-1], chance.random() / 10):
        run.close(0) if victim == "client" else cluster.close()
        yield victim


def _settles(leavings: Callable[[], list]) -> bool:
    deadline = time.monotonic() + 20
    while (left := leavings()) and time.monotonic() < deadline:
        time.sleep(0.05)
    if left:
        print(f"  left behind: {left}", flush=True)
    return not left


def chaos(bench: Bench) -> None:
    """Seeded jobs that lose workers. Some lose their client or scheduler too, and resume."""
    from support.dask_processes import leavings

    _FORKS.set_forkserver_preload(_PRELOAD)
    faults, happened, passed, seeds = Counter(), Counter(), Counter(), range(bench.count(JOBS))
    with bench.folder() as folder, closing(Cluster(folder / "workers")) as cluster:

        def left_behind() -> list:
            files = [*folder.glob("workers/*/*/*/mr-dask-*"), *output.parent.glob("[._]*")]
            return files + leavings(cluster.client)

        words = random.Random(0)
        lines = (" ".join(f"w{words.randrange(400)}" for _ in range(12)) for _ in range(1000))
        (source := folder / "input").write_text("\n".join(lines))
        clean = {}
        for kind in (kinds := list(_jobs(source, folder))):
            result = _jobs(source, output := folder / "clean" / kind)[kind].run("synchronous")
            clean[kind] = _evidence(result, output)

        for seed in seeds:
            kind, output = kinds[seed % len(kinds)], folder / str(seed) / "output"
            is_kept, victim = PLOTS[seed % len(PLOTS)]
            job = source, output, kind, output.with_name("checkpoint") if is_kept else None
            with closing(Run(cluster, *job)) as run:
                faults.update(hits := list(_disturb(run, cluster, victim, random.Random(seed))))
                outcome = None if victim in hits else run.outcome()
            if outcome is None:
                with closing(Run(cluster, *job)) as run:
                    outcome = run.outcome()
            checks = dict.fromkeys(["identical output", "exact counters"], False)
            if isinstance(outcome, str):
                print(f"  {outcome}", flush=True)
            else:
                found = zip(checks, outcome[0], clean[kind], strict=True)
                checks = {name: ours == right for name, ours, right in found}
                happened.update({name: int(did) for name, did in outcome[1].items()})
            checks["nothing left behind"] = _settles(left_behind)
            passed.update({name: int(met) for name, met in checks.items()})
            wrong = "".join(f"; NOT {name}" for name, met in checks.items() if not met)
            print(f"  seed {seed}, {kind}: {', '.join(hits) or 'no fault'}{wrong}", flush=True)

    by_kind = ", ".join(f"{count} {name}" for name, count in sorted(faults.items()))
    bench.figure("faults that hit a running job", f"{faults.total()} ({by_kind})")
    for name, count in happened.items():
        bench.figure(f"jobs that {name}", f"{count} of {len(seeds)}")
    divided = happened["divided a task"]
    bench.target("Chaos: divided a task", divided, at_least=len(seeds) // 3, unit="jobs")
    for name in checks:
        bench.target(f"Chaos: {name}", passed[name], at_least=len(seeds), unit="jobs")
