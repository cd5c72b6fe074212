"""Mappers that wait."""

import time

from benchmarks import answers
from benchmarks.harness import Bench
from mr_dask import Job
from mr_dask.formats import IterableInputFormat


def _call_service(key: int, value: int) -> list[tuple[int, int]]:
    time.sleep(0.05)
    return [(key, value)]


def mapper_threads(bench: Bench) -> None:
    """2,000 calls that each sleep 50 ms, in one split, with 32 threads on each of two workers."""
    pairs = list(enumerate(range(bench.count(2_000))))
    source = IterableInputFormat(pairs, num_splits=1)
    job = Job(source, _call_service, num_reducers=0, mapper_threads=32)

    def trial() -> float:
        result = job.run(client)
        answers.expect(result.records, pairs, "The records")
        return result.seconds

    with bench.cluster() as client:
        [seconds] = bench.compare({"32 threads": trial})
    bench.target("2,000 calls of 50 ms with `mapper_threads=32`", seconds, at_most=3, unit="s")
