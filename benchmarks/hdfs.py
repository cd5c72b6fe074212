"""Data locality, on the real HDFS that the tests use."""

import logging
import statistics
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from distributed import Client, Nanny, Scheduler, SpecCluster

from benchmarks import data, jobs
from benchmarks.harness import Bench, word_counts
from mr_dask import JobResult
from mr_dask.core.sizes import MIB, format_size

BLOCK = 2 * MIB
COPIES_IN_SIXTY_BLOCKS = 3.14


@contextmanager
def _worker_on_each(hosts: Sequence[str]) -> Iterator[Client]:
    def on(host: str, kind: type, **options: object) -> dict:
        return {"cls": kind, "options": {"host": host, "dashboard_address": f"{host}:0", **options}}

    workers = {host: on(host, Nanny, nthreads=1, silence_logs=logging.ERROR) for host in hosts}
    with (
        SpecCluster(workers, on("127.0.0.1", Scheduler), silence_logs=logging.ERROR) as cluster,
        Client(cluster) as client,
    ):
        client.wait_for_workers(len(hosts))
        yield client


def locality(bench: Bench) -> None:
    """60 blocks on three DataNodes with one replica, read in aligned splits and in even ones.

    An even split is 100/128 of a block, as when 300 MiB is cut into three equal parts.
    """
    from support.hdfs import JARS, hdfs_cluster

    if not JARS.exists():
        raise FileNotFoundError("HDFS is not installed.\ntests/support/hdfs.py says how to get it.")
    copies = COPIES_IN_SIXTY_BLOCKS * max(bench.scale, 0.1)
    results: dict[str, list[JobResult]] = {"aligned": [], "even": []}

    def trial(name: str, **splitting: int):
        job = partial(jobs.word_count, jobs.lines(url, **splitting))
        return bench.trial(
            client, job, word_counts(copies), inspect=lambda result, _: results[name].append(result)
        )

    with hdfs_cluster(block_size=BLOCK) as hdfs, _worker_on_each(hdfs.hosts) as client:
        url = f"{hdfs.url}/text.txt"
        hdfs.fs.put_file(str(data.text(copies)), "/text.txt")
        bench.warm_up(client)
        even = trial("even", max_split_size=BLOCK * 100 // 128)
        bench.compare({"aligned": trial("aligned"), "even": even})

    def median(name: str, counter: str) -> float:
        return statistics.median(result.counters[counter] for result in results[name])

    for name in results:
        remote, local = median(name, "REMOTE_BYTES"), median(name, "LOCAL_BYTES")
        share = f"{format_size(remote)} of {format_size(remote + local)}"
        bench.figure(f"{name}, bytes read off-host", share)
    maps = sum(task.kind == "map" for task in results["aligned"][0].tasks)
    bench.figure("aligned, maps", str(maps))
    local_share = 100 * median("aligned", "DATA_LOCAL_MAPS") / maps
    bench.target("HDFS: data-local maps", local_share, at_least=90, unit="%")
