"""What a checkpoint saves on a rerun, and what it costs on the first."""

import hashlib
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from distributed import Client

from benchmarks import answers, data, jobs
from benchmarks.harness import Answer, Bench
from mr_dask import Job, JobResult, Sum
from mr_dask.formats import TextOutputFormat

FILES = 100
LINES = 100
ROUNDS = 2_500


def stretched(offset: int, line: str) -> Iterator[tuple[int, int]]:
    """A few milliseconds of computing."""
    yield hashlib.pbkdf2_hmac("sha256", line.encode(), b"salt", ROUNDS)[0], 1


def rerun(bench: Bench) -> None:
    """A costly mapper over 100 files, run afresh and then with one file changed."""
    with bench.cluster() as client, bench.folder() as folder:
        (source := folder / "input").mkdir()
        output, kept = folder / "output", folder / "checkpoint"
        job = Job(jobs.lines(source), stretched, Sum(), TextOutputFormat(output, overwrite=True))

        def write(number: int) -> None:
            lines = (f"{time.time()} {number} {line}\n" for line in range(bench.count(LINES)))
            (source / f"{number:03}").write_text("".join(lines))

        def afresh() -> float:
            write(FILES // 2)
            return _timed(job, client, None)[0]

        def again() -> float:
            fresh = answers.in_order(output)
            seconds, result = _timed(job, client, kept)
            answers.expect(answers.in_order(output), fresh, "The output of the rerun")
            answers.expect(result.counters["REUSED_TASKS"], FILES - 1, "The maps reused")
            return seconds

        for number in range(FILES):
            write(number)
        job.run(client, checkpoint=kept)
        whole, changed = bench.compare({"with no checkpoint": afresh, "one file changed": again})
    bench.target("1 of 100 files changed: speed against a fresh run", whole / changed, at_least=10)


def checkpoint_cost(bench: Bench) -> None:
    """The race's index, with and without a new checkpoint on the local disk."""
    copies = 8 * bench.scale
    source = jobs.lines(data.text(copies), block_size=bench.mebibytes(64))
    answer = Answer(answers.in_any_order, data.lines_per_word(copies))

    def trial(client: Client, *, keeps: bool) -> float:
        with bench.folder() as folder:
            job = jobs.index(source, folder / "output", reducers=bench.workers)
            seconds, _ = _timed(job, client, folder / "checkpoint" if keeps else None)
            answer.check(folder / "output", bench.name)
        return seconds

    with bench.cluster() as client:
        plain, kept = (partial(trial, client, keeps=keeps) for keeps in (False, True))
        without, with_one = bench.compare({"with no checkpoint": plain, "with a new one": kept})
    bench.target("Index: time with a checkpoint against none", with_one / without, at_most=1.15)


def _timed(job: Job, client: Client, checkpoint: Path | None) -> tuple[float, JobResult]:
    began = time.perf_counter()
    result = job.run(client, checkpoint=checkpoint)
    return time.perf_counter() - began, result
