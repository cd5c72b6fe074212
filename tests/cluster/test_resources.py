import threading
import time

import dask
import pytest
from distributed import Client, Scheduler, SpecCluster, Worker, get_worker
from support.dividing import divide_at_random
from support.gates import eventually

from mr_dask import ClusterError, Job, JobFailedError
from mr_dask.formats import IterableInputFormat, TextOutputFormat

GPU = {"GPU": 1}


@pytest.fixture
def mixed():
    """Only one worker has a GPU, and it has more threads than that."""
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "dashboard": False}
    workers = {
        name: {"cls": Worker, "options": {"nthreads": 3, "resources": resources, **local}}
        for name, resources in (("cpu", {}), ("gpu", GPU))
    }
    with (
        SpecCluster(workers, {"cls": Scheduler, "options": local}) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        client.wait_for_workers(2)
        yield client


def numbers(count, splits):
    return IterableInputFormat(enumerate(range(count)), num_splits=splits)


def test_tasks_of_any_jobs_take_turns_on_the_worker_that_has_it(mixed):
    def use(key, _):
        lock = vars(get_worker()).setdefault("gpu_lock", threading.Lock())
        was_free = lock.acquire(blocking=False)
        time.sleep(0.02)
        if was_free:
            lock.release()
        yield get_worker().name, was_free

    job = Job(numbers(8, 8), use, resources=GPU)
    for running in [job.submit(mixed), job.submit(mixed)]:
        assert running.wait_for_completion().records == [("gpu", True)] * 8


def test_a_piece_that_waits_leaves_it_to_the_later_ones(mixed, monkeypatch, tmp_path):
    divide_at_random(monkeypatch, 0)
    job = Job(numbers(200, 1), None, None, TextOutputFormat(tmp_path / "out"), resources=GPU)
    result = job.submit(mixed).wait_for_completion(60)
    assert result.tasks[-1].counters["TASK_DIVISIONS"]
    [part] = (tmp_path / "out").glob("part-*")
    assert part.read_text() == "".join(f"{number}\t{number}\n" for number in range(200))


def test_one_that_no_worker_has_is_named_at_once(mixed):
    job = Job(numbers(1, 1), resources={"GPU": 2})
    with pytest.raises(ClusterError, match="dask worker --resources 'GPU=2'"):
        job.run(mixed)
    assert job.run("synchronous").records == [(0, 0)]


def test_so_is_one_whose_last_worker_has_left(mixed):
    job = Job(numbers(100, 100), lambda *_: time.sleep(0.1), resources=GPU)
    with dask.config.set({"mr-dask.no-workers-timeout": 1}):
        running = job.submit(mixed)
    eventually(lambda: running.progress.state == "running")
    mixed.retire_workers(names=["gpu"], close_workers=True)
    with pytest.raises(JobFailedError, match="No worker has the resources"):
        running.wait_for_completion(60)


def test_an_annotation_gets_a_warning(mixed):
    with dask.annotate(resources={"TPU": 1}), pytest.warns(UserWarning, match="resources="):
        assert Job(numbers(1, 1)).run(mixed).records == [(0, 0)]
