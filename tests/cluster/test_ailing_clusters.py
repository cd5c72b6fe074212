"""Clusters that are alive but unwell: paused, frozen, suspended, short of disk, files or links."""

import gc
import os
import resource
import sys
import time
from dataclasses import replace

import dask
import psutil
import pytest
from support.dask_processes import HOSTS, WITH_SUPPORT
from support.gates import eventually
from support.numbers_job import assert_right, attempts, numbers_job

from mr_dask import ClusterError, Job, JobFailedError, task_context
from mr_dask.formats import IterableInputFormat

DROPS_A_REPORT = """
from mr_dask.cluster.worker.run import WorkerRun

async def _call(self, verb, call=WorkerRun._call, dropped=[], **arguments):
    if verb == "report" and b"Outcome" in arguments["message"] and not dropped:
        return dropped.append(arguments)
    return await call(self, verb, **arguments)

if WorkerRun._call.__defaults__ is None:  # Dask runs this twice.
    WorkerRun._call = _call
"""
REACHES_NO_PEER = """
from mr_dask.cluster.worker.workspace import WorkerWorkspace

def ask(*arguments, **options):
    raise ConnectionRefusedError("a firewall")

WorkerWorkspace.ask = ask
"""
ON_ITS_OWN_CLUSTER = """
import pathlib, sys
from support.gates import Gate
from support.numbers_job import assert_right, numbers_job

gate = Gate(pathlib.Path(sys.argv[1]))
assert_right(result := numbers_job(None, lambda _: gate.wait()).run())
assert {attempt.status for attempt in result.attempts} == {"won"}
"""


def test_cached_data_that_pauses_every_worker_is_named_at_once(empty_cluster, caplog):
    empty_cluster.add_worker(HOSTS[0], "--memory-limit", "400MiB")

    def hoard(context):
        context.cached("hoard", lambda: b"x" * (300 << 20))
        time.sleep(0.01)

    running = numbers_job(hoard).submit(empty_cluster.address)
    with pytest.raises(JobFailedError, match=r"paused every worker .* of its 400 MiB.\n.*cached"):
        running.wait_for_completion(90)
    assert "paused every worker" in caplog.text


def test_a_frozen_scheduler_is_named_and_no_worker_is_blamed(empty_cluster, gate):
    client = empty_cluster.on_hosts(HOSTS[:1]).client
    with dask.config.set({"mr-dask.lease": "4s"}):
        under_way = numbers_job(lambda _: gate.wait()).submit(client)
        gate.arrivals()
        with empty_cluster.scheduler.frozen():
            for running in (under_way, numbers_job().submit(client)):
                with pytest.raises(ClusterError, match="scheduler has not answered for 4 s"):
                    running.wait_for_completion(40)


def test_a_job_on_its_own_cluster_goes_on_after_being_suspended(empty_cluster, gate):
    limits = {"DASK_MR_DASK__LEASE": "4s", "DASK_MR_DASK__WORKER_TIMEOUT": "4s"}
    command = [sys.executable, "-c", ON_ITS_OWN_CLUSTER, gate.folder]
    script = empty_cluster.start("script", command, PYTHONPATH=WITH_SUPPORT, **limits)
    gate.arrivals()
    with script.frozen():
        time.sleep(6)
    gate.open()
    assert script.process.wait(60) == 0, script.log


def test_a_job_ends_though_a_report_is_dropped(empty_cluster):
    empty_cluster.on_hosts(HOSTS[:1], preload=DROPS_A_REPORT)
    assert_right(result := numbers_job().submit(empty_cluster.client).wait_for_completion(60))
    assert "never arrived" in attempts(result, "map", "lost")[0].error


def test_a_reducer_that_reaches_no_peer_is_blamed_and_no_map_runs_again(cluster):
    cluster.add_worker(HOSTS[2], preload=REACHES_NO_PEER)
    result = numbers_job(num_reducers=9).run(cluster.on_hosts(HOSTS).client)
    assert_right(result)
    assert len(attempts(result, "map")) == 6
    assert {HOSTS[2] in each.worker for each in attempts(result, "reduce", "lost")} == {True}


def test_retries_leave_a_host_whose_disk_is_full(empty_cluster):
    def fill_disk(dask_worker):
        if HOSTS[0] in dask_worker.address:
            resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, resource.RLIM_INFINITY))

    empty_cluster.add_worker(HOSTS[0])
    empty_cluster.add_worker(HOSTS[0])
    empty_cluster.on_hosts(HOSTS[:2]).client.run(fill_disk)
    job = replace(numbers_job(max_attempts=2), mapper=lambda key, _: [(key, os.urandom(50_000))])
    result = replace(job, reducer=lambda key, _: None, num_reducers=240).run(empty_cluster.client)
    assert result.counters["REDUCE_INPUT_RECORDS"] == 240
    assert {HOSTS[0] in each.worker for each in attempts(result, "map", "failed")} == {True}


def test_too_large_a_result_never_reaches_the_scheduler(cluster):
    def bytes_reported(dask_scheduler, start):
        from mr_dask.cluster.scheduler.plugin import RunPlugin

        if start:
            sizes, report = [], RunPlugin.on_report
            dask_scheduler.spy = sizes, report
            RunPlugin.on_report = lambda *a, **k: sizes.append(len(k["message"])) or report(*a, **k)
            return None
        sizes, RunPlugin.on_report = dask_scheduler.spy
        return sum(sizes)

    source = IterableInputFormat(enumerate(range(8)), 8)
    job = Job(source, lambda key, _: [(key, bytes(3 << 20))], num_reducers=0)
    cluster.client.run_on_scheduler(bytes_reported, start=True)
    limit = dask.config.set({"mr-dask.max-result-size": "4MiB"})
    with limit, pytest.raises(JobFailedError, match="too much to return"):
        job.run(cluster.client)
    assert cluster.client.run_on_scheduler(bytes_reported, start=False) < 4 << 20
    assert len(job.run(cluster.client).records) == 8


def test_a_worker_frees_a_large_job_without_waiting_for_the_collector(cluster):
    def resident():
        return psutil.Process().memory_info().rss

    def large_cycle():
        (cycle := [b"x" * (200 << 20)]).append(cycle)
        return cycle

    before = cluster.client.run(resident)
    cluster.client.run(gc.disable)
    try:
        numbers_job(lambda _: task_context().cached(0, large_cycle)).run(cluster.client)
        sizes = lambda: cluster.client.run(resident).items()  # noqa: E731
        eventually(lambda: all(size - before[name] < 100 << 20 for name, size in sizes()), 20)
    finally:
        cluster.client.run(gc.enable)


def test_an_ended_job_leaves_nothing_that_it_carried_or_cached(cluster):
    def remains():
        gc.collect()
        kinds = {"RunPlugin", "WorkerRun", "WorkerWorkspace", "Cargo"}
        return [type(each).__name__ for each in gc.get_objects() if type(each).__name__ in kinds]

    class Cargo:
        pass

    carried = Cargo()
    assert_right(
        numbers_job(lambda _: task_context().cached(0, lambda: [carried])).run(cluster.client)
    )
    eventually(lambda: not cluster.client.run_on_scheduler(remains), 20)
    eventually(lambda: not any(cluster.client.run(remains).values()), 20)
