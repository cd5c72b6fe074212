"""Workers that leave gracefully hand their map output over."""

import os
import time
from collections import Counter
from pathlib import Path

from support.dask_processes import HOSTS
from support.gates import eventually
from support.numbers_job import RECORDS, assert_right, attempts, numbers_job

from mr_dask import Job
from mr_dask.formats import IterableInputFormat, TextOutputFormat
from mr_dask.views.summary import summary_text


def held_in_last_map(cluster, gate):
    """A job whose other maps have ended, and the addresses of its busy and its idle worker."""
    running = numbers_job(lambda task: task.partition == 11 and gate.wait(), maps=12).submit(
        cluster.client
    )
    [busy] = gate.arrivals()
    eventually(lambda: running.progress.stages[0].tasks_done == 11)
    [idle] = set(cluster.connected()) - {busy}
    return running, busy, idle


def retire(cluster, address):
    worker = cluster.connected()[address]
    assert list(cluster.client.retire_workers([address])) == [address]
    worker.process.wait(30)
    assert not list(worker.folder.glob("local/**/mr-dask-*"))


def on_scheduler(cluster):
    folder = cluster.client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.local_directory)
    return list(Path(folder).glob("mr-dask-*/*"))


def test_a_retired_worker_hands_its_output_to_one_that_stays(cluster, gate):
    running, busy, idle = held_in_last_map(cluster, gate)
    retire(cluster, idle)
    assert not on_scheduler(cluster)
    gate.open()
    assert_right(result := running.wait_for_completion(60))
    assert {each.worker for each in attempts(result, "map")} == {busy, idle}
    assert len(result.attempts) == len(result.tasks)


def test_the_finished_pieces_of_a_part_file_are_handed_over_too(cluster, gate, tmp_path):
    def mapper(number, _):
        with open(tmp_path / "calls", "a") as calls:
            print(number, file=calls)
        if number == 0:
            (tmp_path / str(os.getpid())).touch()
        # The first piece dawdles until a later one has ended, and then stands still.
        if (tmp_path / str(os.getpid())).exists():
            gate.wait() if (tmp_path / "last").exists() else time.sleep(0.03)
        elif number == 999:
            (tmp_path / "last").touch()
        yield number, number

    source = IterableInputFormat([(number, None) for number in range(1000)], 1)
    job = Job(
        source, mapper, output=TextOutputFormat(tmp_path / "out"), num_reducers=0, divide=True
    )
    running = job.submit(cluster.client)
    [idle] = set(cluster.connected()) - set(gate.arrivals())
    retire(cluster, idle)
    gate.open()
    result = running.wait_for_completion(60)
    assert idle in {each.worker for each in attempts(result, "map", "won")}
    assert Path(result.output_files[0]).read_text() == "".join(f"{n}\t{n}\n" for n in range(1000))
    assert sorted(map(int, (tmp_path / "calls").read_text().split())) == list(range(1000))


def test_a_retiring_workers_long_task_keeps_what_it_has_done_and_gives_up_the_rest(
    cluster, tmp_path
):
    def mapper(number, _):
        with open(tmp_path / "calls", "a") as calls:
            print(number, file=calls)
        time.sleep(0 if os.path.exists(tmp_path / "hurry") else 0.02)
        yield number % 3, number

    # Each worker has a task, so that neither would be asked to divide.
    source = IterableInputFormat([(number, None) for number in range(4000)], 2)
    output = TextOutputFormat(tmp_path / "out")
    job = Job(source, mapper, lambda k, numbers: [(k, list(numbers))], output=output, divide=True)
    running = job.submit(cluster.client)
    eventually(lambda: running.progress.stages and running.progress.stages[0]._running == 2)
    retire(cluster, min(cluster.connected()))
    (tmp_path / "hurry").touch()
    result = running.wait_for_completion(60)
    lines = "".join(f"{key}\t{list(range(key, 4000, 3))}\n" for key in range(3))
    assert Path(result.output_files[0]).read_text() == lines
    assert sorted(map(int, (tmp_path / "calls").read_text().split())) == list(range(4000))


def test_a_job_outlasts_its_workers_lifetime_and_maps_each_record_once(empty_cluster, tmp_path):
    """The only worker has no peer, so its output waits on the scheduler."""

    def in_map(task):
        with open(tmp_path / "calls", "a") as calls:
            print(os.getpid(), file=calls)
        time.sleep(0.025)

    empty_cluster.add_worker(HOSTS[0], "--lifetime", "4s", "--lifetime-restart", nanny=True)
    running = numbers_job(in_map, maps=12).submit(empty_cluster.client)
    eventually(lambda: on_scheduler(empty_cluster))
    assert_right(result := running.wait_for_completion(100))
    calls = Counter((tmp_path / "calls").read_text().split())
    assert len(calls) > 1
    assert calls.total() == RECORDS
    assert "Repeated" not in summary_text(result)
    assert not on_scheduler(empty_cluster)
