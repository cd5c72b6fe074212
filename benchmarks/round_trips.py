"""What a distant store costs: the requests that are waited for in turn, on the tests' MinIO."""

import io
import multiprocessing
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection

import pyarrow
import pyarrow.parquet

from benchmarks import answers
from benchmarks.harness import Bench
from mr_dask import Job, Sum
from mr_dask.formats import (
    CombineFileInputFormat,
    ParquetInputFormat,
    TextInputFormat,
    TextOutputFormat,
)

DELAY_SECONDS = 0.03
LINE = b"x" * 99 + b"\n"


def _count(key: object, value: object) -> Iterator[tuple[str, int]]:
    yield "records", 1


def _run_proxy(endpoint: str, pipe: Connection) -> None:
    from support.proxy import longest_chain, proxy_before

    with proxy_before(endpoint, DELAY_SECONDS) as proxy:
        pipe.send(proxy.endpoint)
        while pipe.recv():
            requests = proxy.take_requests()
            pipe.send((longest_chain(requests), len(requests)))


@contextmanager
def _proxy(endpoint: str) -> Iterator[tuple[str, Callable[[], tuple[int, int]]]]:
    """Its address, and a way to take the chain and the count of the requests since the last time.

    It has a process of its own, so that the client's work does not hold up its clock.
    """
    spawning = multiprocessing.get_context("spawn")
    ours, theirs = spawning.Pipe()
    process = spawning.Process(target=_run_proxy, args=(endpoint, theirs), daemon=True)
    process.start()

    def take() -> tuple[int, int]:
        ours.send(True)
        return ours.recv()

    try:
        yield ours.recv(), take
    finally:
        process.kill()


def _parquet_file(rows: int) -> bytes:
    pyarrow.parquet.write_table(pyarrow.table({"n": range(rows)}), stored := io.BytesIO())
    return stored.getvalue()


def round_trips(bench: Bench) -> None:
    """The longest chain of requests that do not overlap, on MinIO with 30 ms added to each."""
    from support.minio import BINARY, minio_server

    if not BINARY:
        raise FileNotFoundError("MinIO is not installed.\n.ci/run says how to get it.")
    small, days, tables, parts = map(bench.count, (2000, 100, 100, 200))

    def measure(name: str, work: Callable[[], object], expected: object, at_most: int) -> int:
        """The run with the median chain counts. Returns its number of requests."""
        runs = []
        for _ in range(bench.repeats):
            take()
            answers.expect(str(work()), str(expected), name)
            runs.append(take())
        chain, requests = sorted(runs)[len(runs) // 2]
        bench.figure(f"{name}, requests", f"{requests:,}")
        bench.target(name, chain, at_most=at_most, unit="round trips")
        return requests

    def count(source: TextInputFormat | ParquetInputFormat) -> list:
        return Job(CombineFileInputFormat(source), _count, Sum()).run(client).records

    def plan() -> int:
        source = TextInputFormat(f"{root}/days", recursive=True, storage_options=options)
        return len(Job(source, _count).plan().splits)

    def write() -> int:
        outputs.append(f"{root}/output-{len(outputs)}")
        output = TextOutputFormat(outputs[-1], storage_options=options)
        source = TextInputFormat(folder / "lines", block_size=len(LINE))
        return len(Job(source, _count, output=output, num_reducers=0).run(client).output_files)

    def cat() -> int:
        command = [sys.executable, "-m", "mr_dask", "cat", outputs[-1]]
        command += [f"--storage-option={name}={value}" for name, value in options.items()]
        return subprocess.run(command, check=True, capture_output=True).stdout.count(b"\n")

    with (
        minio_server() as s3,
        _proxy(s3.endpoint) as (endpoint, take),
        bench.cluster() as client,
        bench.folder() as folder,
    ):
        root, options, outputs = (
            s3.new_folder(),
            s3.storage_options | {"endpoint_url": endpoint},
            [],
        )
        s3.fs.pipe({f"{root}/small/{n:04}.txt": LINE * 10 for n in range(small)})
        s3.fs.pipe({f"{root}/days/dt={n:03}/part.txt": LINE for n in range(days)})
        s3.fs.pipe({f"{root}/tables/{n:03}.parquet": _parquet_file(50) for n in range(tables)})
        (folder / "lines").write_bytes(LINE * parts)
        text = TextInputFormat(f"{root}/small", storage_options=options)
        parquet = ParquetInputFormat(f"{root}/tables", storage_options=options)

        name = f"Read {small:,} files of 1 kB, combined"
        requests = measure(name, lambda: count(text), [("records", 10 * small)], 150)
        bench.target(f"{name}: requests", requests, at_most=2200, unit="requests")
        measure(f"Plan {days} `dt=` folders", plan, days, 10)
        name = f"Read {tables} small Parquet files, combined"
        measure(name, lambda: count(parquet), [("records", 50 * tables)], 30)
        measure(f"Write and commit {parts} parts", write, parts, 250)
        measure(f"`mr-dask cat` of {parts} parts", cat, parts, 30)
