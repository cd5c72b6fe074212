"""Tasks that raise, stall, straggle, or kill the process that runs them."""

import ctypes
import os
import resource
import time
from dataclasses import replace

import dask
import pytest
from support.dask_processes import HOSTS
from support.numbers_job import assert_right, attempts, numbers_job

from mr_dask import Job, JobFailedError
from mr_dask.formats import TextInputFormat, TextOutputFormat


def first_try_of_map_2(action):
    return lambda task: (task.partition, task.attempt) == (2, 0) and action()


def test_a_failed_attempt_is_retried_on_another_worker(cluster):
    assert_right(result := numbers_job(first_try_of_map_2(lambda: 1 / 0)).run(cluster.client))
    failed, won = (each for each in attempts(result, "map") if each.index == 2)
    assert (failed.status, won.status) == ("failed", "won")
    assert failed.worker != won.worker


def test_the_last_error_shows_the_users_code_and_the_earlier_errors(cluster, tmp_path):
    def fail(task):
        if task.partition == 2:
            raise ValueError(f"fault {task.attempt}")

    job = numbers_job(fail, max_attempts=3, output=TextOutputFormat(tmp_path / "out"))
    with pytest.raises(JobFailedError, match=r"map 2 .* after 3 attempts") as caught:
        job.run(cluster.client)
    last, earlier = str(caught.value).split("Earlier attempts:")
    assert 'raise ValueError(f"fault {task.attempt}")' in last
    assert "fault 2" in last
    assert "fault 0" in earlier
    assert "fault 1" in earlier
    assert "distributed" not in last
    assert not list(tmp_path.iterdir())


def test_a_stalled_task_is_stopped_and_retried(cluster):
    def spin():
        while True:
            time.sleep(0.01)

    with dask.config.set({"mr-dask.task-timeout": "2s"}):
        assert_right(result := numbers_job(first_try_of_map_2(spin)).run(cluster.client))
    assert "no progress for 2 s" in attempts(result, "map", "failed")[0].error


def test_a_slow_task_that_counts_is_not_stalled(cluster):
    def work(task):
        if task.partition == 2:
            time.sleep(0.05)

    with dask.config.set({"mr-dask.task-timeout": "1s"}):
        assert_right(result := numbers_job(work).run(cluster.client))
    assert not attempts(result, "map", "failed")


def test_a_straggler_is_overtaken_by_a_second_attempt(cluster, gate):
    job = numbers_job(first_try_of_map_2(gate.wait), speculative=True)
    assert_right(result := job.submit(cluster.client).wait_for_completion(40))
    statuses = [each.status for each in attempts(result, "map") if each.index == 2]
    assert statuses == ["discarded", "won"]


def test_a_straggler_is_left_alone_by_default(cluster, gate):
    running = numbers_job(first_try_of_map_2(gate.wait)).submit(cluster.client)
    gate.arrivals()
    with pytest.raises(TimeoutError):
        running.wait_for_completion(2)
    gate.open()
    assert len(attempts(running.wait_for_completion(60), "map")) == 6


def exit_at_once():
    os._exit(7)


def segfault():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)


def use_up_memory():
    hoard = b"x" * 2**29
    time.sleep(60)
    return hoard


@pytest.mark.parametrize(
    ("crash", "cause"),
    [(exit_at_once, "exit status 7"), (segfault, "SIGSEGV"), (use_up_memory, "of memory")],
)
def test_a_deadly_record_fails_the_job_and_kills_only_one_worker(
    empty_cluster, tmp_path, crash, cause
):
    for host in HOSTS[:2]:
        empty_cluster.add_worker(host, "--memory-limit", "400MiB", nanny=crash is use_up_memory)
    before = empty_cluster.on_hosts(HOSTS[:2]).connected()
    (tmp_path / "in").mkdir()
    for name in ("a", "b", "deadly", "e", "f"):
        (tmp_path / "in" / name).write_text(f"{name}\n")

    def mapper(offset, line):
        yield line, line == "deadly" and crash()

    job = Job(TextInputFormat(tmp_path / "in"), mapper, max_attempts=2)
    with pytest.raises(JobFailedError, match=f"(?s)in/deadly.*kills the process.*{cause}"):
        job.run(empty_cluster.client)
    assert len(before.keys() - empty_cluster.connected().keys()) == 1
    empty_cluster.assert_clean()


def test_a_full_disk_is_named_and_nothing_is_committed(cluster, tmp_path):
    def limit_files(size):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    job = numbers_job(output=TextOutputFormat(tmp_path / "out"))
    job = replace(job, mapper=lambda key, _: [(key, os.urandom(100_000))])
    cluster.client.run(limit_files, 2**20)
    try:
        with pytest.raises(JobFailedError, match=r"cannot be written in \S+/local/.*\nFree some"):
            job.run(cluster.client)
    finally:
        cluster.client.run(limit_files, resource.RLIM_INFINITY)
    assert not list(tmp_path.iterdir())
