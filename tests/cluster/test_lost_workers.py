"""Workers that die or freeze, and map output that is damaged."""

import os
from collections import Counter

import dask
import pytest
from support.dask_processes import HOSTS
from support.gates import eventually
from support.numbers_job import ANSWER, assert_right, attempts, numbers_job

from mr_dask import Job, JobFailedError, Sum, task_context
from mr_dask.formats import IterableInputFormat
from mr_dask.views.summary import summary_text


def held_in_reduce(cluster, gate, **options):
    """A job whose maps have ended, with a reducer at the gate on each worker."""
    running = numbers_job(None, lambda _: gate.wait(), **options).submit(cluster.client)
    gate.arrivals(2)
    return running


def held_in_last_map(cluster, gate, maps=6):
    """A job, and the worker that waits in the last map. The other maps have ended."""
    job = numbers_job(lambda task: task.partition == maps - 1 and gate.wait(), maps=maps)
    running = job.submit(cluster.client)
    [address] = gate.arrivals()
    eventually(lambda: running.progress.stages[0].tasks_done == maps - 1)
    return running, address


@pytest.mark.compatibility
def test_a_lost_worker_costs_only_its_own_tasks_and_outputs(cluster, gate):
    running = held_in_reduce(cluster, gate)
    address, victim = cluster.connected().popitem()
    victim.kill()
    eventually(lambda: running.progress.workers == 1)
    gate.open()
    assert_right(result := running.wait_for_completion(60))
    maps = attempts(result, "map")
    its_own = sorted(each.index for each in maps if each.worker == address)
    assert its_own
    assert sorted(each.index for each in maps if each.attempt) == its_own
    assert not attempts(result, "reduce", "failed")
    assert running.progress.stages[0]._repeats == len(its_own)
    assert f"Repeated {len(its_own)} finished task" in (summary := summary_text(result))
    assert "(its worker left the cluster)" in summary


def test_a_frozen_worker_times_out_and_cleans_up_when_it_wakes(cluster, gate):
    with dask.config.set({"mr-dask.worker-timeout": "3s"}):
        running, address = held_in_last_map(cluster, gate)
    with cluster.connected()[address].frozen():
        gate.open()
        assert_right(result := running.wait_for_completion(60))
    assert address not in {each.worker for each in result.tasks}
    assert "silent for 3 s" in attempts(result, "map", "lost")[0].error


def test_workers_that_sleep_through_their_lease_go_on_when_they_wake(cluster, gate):
    with dask.config.set({"mr-dask.lease": "2s"}):
        running = held_in_reduce(cluster, gate)
    first, second = cluster.connected().values()
    with first.frozen(), second.frozen():
        gate.open()
        with pytest.raises(TimeoutError):
            running.wait_for_completion(3)
    assert_right(running.wait_for_completion(30))


def flip_a_bit(path):
    with path.open("r+b") as file:
        in_first_block = os.pread(file.fileno(), 1, 17)
        os.pwrite(file.fileno(), bytes([in_first_block[0] ^ 1]), 17)


def cut_short(path):
    os.truncate(path, path.stat().st_size // 2)


def fill_with_zeros(path):
    path.write_bytes(bytes(path.stat().st_size))


@pytest.mark.parametrize("damage", [flip_a_bit, cut_short, fill_with_zeros, os.unlink])
def test_damaged_map_output_is_made_again(cluster, gate, damage):
    running, _ = held_in_last_map(cluster, gate, maps=30)
    files = [path for worker in cluster.connected().values() for path in worker.shuffle_files()]
    for path in files:
        if path.stat().st_size:
            damage(path)
    gate.open()
    assert_right(result := running.wait_for_completion(100))
    reruns = [each for each in attempts(result, "map") if each.attempt]
    assert reruns
    if damage is flip_a_bit:
        assert len(reruns) <= len(files)


def test_a_deleted_file_is_not_mistaken_for_a_later_one_of_its_name(cluster, gate):
    def mapper(key, value):
        if key == 1 and not task_context().attempt:
            gate.wait()
            raise OSError("so that the next attempt opens the file anew")
        yield "key", value

    address, worker = cluster.connected().popitem()
    job = Job(IterableInputFormat(enumerate("abc"), 3), mapper)
    running = job._submit(cluster.client, workers=[address])
    gate.arrivals()
    worker.shuffle_files()[0].unlink()
    gate.open()
    assert [value for _, value in running.wait_for_completion(60).records] == ["a", "b", "c"]


def test_reducers_start_again_if_a_rerun_map_gives_other_output(cluster, gate):
    def by_attempt(number, _):
        yield (number + task_context().attempt) % 2, number

    def reducer(key, numbers):
        if key == 1:
            gate.wait()
        yield from ((number, key) for number in numbers)

    source = IterableInputFormat([(number, None) for number in range(40)], 4)
    job = Job(source, by_attempt, reducer, num_reducers=2, partitioner=lambda key, _: key)
    running = job.submit(cluster.client)
    [address] = gate.arrivals()
    eventually(lambda: running.progress.stages[1].tasks_done == 1)
    cluster.connected()[address].kill()
    gate.open()
    result = running.wait_for_completion(60)
    assert sorted(number for number, _ in result.records) == list(range(40))
    assert [each.index for each in attempts(result, "reduce", "discarded")] == [0]


def test_a_chain_remakes_the_shuffles_that_lost_output_needs(cluster, gate):
    def by_remainder(key, numbers):
        yield from ((number % 7, number) for number in numbers)

    def total(key, numbers):
        gate.wait()
        yield key, sum(numbers)

    job = Job(numbers_job(), by_remainder, total, combiner=Sum(), num_reducers=4)
    running = job.submit(cluster.client)
    cluster.connected()[gate.arrivals(2)[0]].kill()
    gate.open()
    result = running.wait_for_completion(60)
    expected = Counter()
    for number in (number for _, numbers in ANSWER for number in numbers):
        expected[number % 7] += number
    assert dict(result.records) == expected
    assert result.stages[0].counters["mapped"] == 240
    assert any(each.attempt for each in attempts(result.stages[0], "map"))


def test_a_worker_that_joins_is_given_work(cluster, gate):
    running = numbers_job(lambda _: gate.wait()).submit(cluster.client)
    gate.arrivals(2)
    cluster.add_worker(HOSTS[2])
    assert set(gate.arrivals(3)) == set(cluster.connected())
    gate.open()
    assert_right(running.wait_for_completion(60))


def test_a_job_outlives_a_restart_of_the_whole_cluster(empty_cluster, gate):
    running = held_in_reduce(empty_cluster.on_hosts(HOSTS[:2], nanny=True), gate)
    empty_cluster.client.restart()
    gate.open()
    assert_right(running.wait_for_completion(60))
    empty_cluster.assert_clean()


def test_a_cluster_without_workers_fails_the_job_in_the_end(empty_cluster):
    with (
        dask.config.set({"mr-dask.no-workers-timeout": "1s"}),
        pytest.raises(JobFailedError, match="no usable worker for 1 s"),
    ):
        numbers_job().run(empty_cluster.client)
    empty_cluster.assert_clean()
