"""What dividing running tasks gains, and what it costs where it is not needed."""

import math
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks import answers, data, jobs
from benchmarks.harness import Bench, Trial, word_counts
from mr_dask import Job
from mr_dask.cluster.client.local import local_cluster

BLOCK_MEBIBYTES = 4, 16, 64, 128, 256, 1024
_SLEEPERS = 16


def _word_count(bench: Bench, client: object, block_size: int, divide: bool | None) -> Trial:
    copies = 8 * bench.scale

    def job(output: Path) -> Job:
        source = jobs.lines(data.text(copies), block_size=block_size)
        return replace(jobs.word_count(source, output), divide=divide)

    return bench.trial(client, job, word_counts(copies))


def block_size(bench: Bench) -> None:
    """Word count of 320 MB on a running cluster at each block size, with and without dividing."""
    with bench.cluster() as client:
        trials = {
            f"{size} MiB, {way}": _word_count(bench, client, bench.mebibytes(size), divide)
            for size in BLOCK_MEBIBYTES
            for way, divide in (("divided", None), ("undivided", False))
        }
        divided = bench.compare(trials)[::2]
    claim = "The worst block size, divided: time against the best"
    bench.target(claim, max(divided) / min(divided), at_most=1.15)


def needless(bench: Bench) -> None:
    """Word count of 320 MB in two equal splits and two reducers, which leaves nothing to divide."""
    copies = 8 * bench.scale
    path = data.text(copies)
    source = jobs.lines(path, block_size=math.ceil(path.stat().st_size / bench.workers))

    def job(divide: bool | None, output: Path) -> Job:
        return replace(jobs.word_count(source, output, reducers=bench.workers), divide=divide)

    with bench.cluster() as client:
        trials = {
            name: bench.trial(client, partial(job, divide), word_counts(copies))
            for name, divide in (("dividing on", None), ("dividing off", False))
        }
        on, off = bench.compare(trials, 2 * bench.repeats + 1)
    bench.target("Dividing on: time against off", on / off, at_most=1.02)


def _doze(offset: int, line: str) -> list[tuple[int, str]]:
    time.sleep(0.01)
    return [(offset, line)]


def sleepers(bench: Bench) -> None:
    """One split of 3,000 lines, for a mapper that sleeps 10 ms, on one worker and on 16."""
    with bench.folder() as folder, local_cluster(_SLEEPERS, memory_limit="1GiB") as client:
        lines = [f"{number:09}" for number in range(bench.count(3_000))]
        (folder / "in").write_text("\n".join(lines))
        job = Job(jobs.lines(folder / "in"), _doze, num_reducers=0)

        def trial(workers: list[str]) -> float:
            result = job._submit(client, workers).wait_for_completion()
            answers.expect([line for _, line in result.records], lines, "The records")
            return result.seconds

        everyone = list(client.nthreads())
        trial(everyone)
        [one] = bench.compare({"1 worker": partial(trial, everyone[:1])}, bench.slow_repeats)
        [many] = bench.compare({f"{_SLEEPERS} workers": partial(trial, everyone)})
    bench.target(f"{_SLEEPERS} workers on one split: speed against one", one / many, at_least=12)
