"""What keeps a run's cost in proportion on a large cluster, each seen on a small one."""

import asyncio
from types import SimpleNamespace

import pytest
from distributed import get_worker
from support.dask_processes import HOSTS
from support.gates import Gate, eventually
from support.numbers_job import assert_right, attempts, numbers_job

from mr_dask import InputError, Job, OutputError, task_context
from mr_dask.cluster.scheduler.published import PublishedValues
from mr_dask.cluster.worker.downloads import Downloads
from mr_dask.driver.tracker.tracker import Tracker
from mr_dask.formats import IterableInputFormat, KeyValueTextInputFormat, TextOutputFormat
from mr_dask.protocol.commit import publishing
from mr_dask.testing import read_splits


def test_a_reducer_fetches_while_a_lost_map_is_made_again(cluster, gate, tmp_path, monkeypatch):
    def noting_waits(tracker, report):
        waiting.extend(serial for serial, vitals in report.vitals.items() if vitals.waits)
        handle_report(tracker, report)

    waiting, handle_report = [], Tracker._handle_report
    monkeypatch.setattr(Tracker, "_handle_report", noting_waits)
    first_maps, rerun = Gate(tmp_path / "first-maps"), Gate(tmp_path / "rerun")
    job = numbers_job(
        lambda task: (rerun if task.attempt else first_maps).wait(),
        lambda _: gate.wait(),
        maps=3,
        num_reducers=6,
        speculative=False,
    )
    running = job.submit(cluster.on_hosts(HOSTS).client)
    first_maps.arrivals(3)
    first_maps.open()
    gate.arrivals(3)
    cluster.connected().popitem()[1].kill()
    eventually(lambda: running.progress.workers == 2)
    gate.open()
    rerun.arrivals()
    eventually(lambda: waiting)
    rerun.open()

    assert_right(result := running.wait_for_completion(60))
    [remade] = [each for each in attempts(result, "map") if each.attempt]
    assert any(each.start < remade.end < each.end for each in attempts(result, "reduce", "won"))


def test_reducers_sizes_are_exact_though_few_maps_told_theirs(cluster):
    source = IterableInputFormat([(n, "x" * (n % 50) ** 2) for n in range(1000)], 100)
    job = Job(source, reducer=lambda key, _: [(key, 1)], num_reducers=50, divide=False)
    sizes, shuffled = zip(
        *(
            (task.input_bytes, task.counters["REDUCE_SHUFFLE_BYTES"])
            for task in job.run(cluster.client).tasks
            if task.kind == "reduce"
        ),
        strict=True,
    )
    assert sizes == shuffled
    assert len(set(sizes)) > 10


@pytest.mark.compatibility
def test_each_attempt_runs_on_the_worker_that_it_was_placed_on(cluster):
    def mapper(key, _):
        yield task_context().partition, get_worker().address

    job = Job(IterableInputFormat(enumerate(range(40)), 40), mapper, num_reducers=0)
    result = job.run(cluster.client)
    assert dict(result.records) == {task.index: task.worker for task in result.tasks}


def test_workers_copy_the_parts_of_a_large_output(cluster, s3, monkeypatch):
    copied_by_driver = []
    monkeypatch.setattr("mr_dask.protocol.commit.committer._PARTS_FOR_WORKERS", 20)
    monkeypatch.setattr(
        "mr_dask.protocol.commit.publishing._transfer",
        lambda run, folder, parts: copied_by_driver.extend(parts),
    )
    folder, options = s3.new_folder(), {"storage_options": s3.storage_options}
    pairs = [(f"key {n}", f"value {n}") for n in range(40)]
    output = TextOutputFormat(folder, **options)
    result = Job(IterableInputFormat(pairs, 40), output=output, num_reducers=0).run(cluster.client)
    assert not copied_by_driver
    assert len(result.tasks) == len(s3.fs.find(folder)) - 1 == 40
    splits = read_splits(KeyValueTextInputFormat(folder, **options))
    assert [pair for split in splits for pair in split] == pairs


def test_a_cancelled_commit_waits_for_its_workers_copies(cluster, s3, gate, monkeypatch):
    def copy_late(run, parts):
        gate.wait()
        publishing._transfer(run, run.output, parts)

    monkeypatch.setattr("mr_dask.protocol.commit.committer._PARTS_FOR_WORKERS", 2)
    monkeypatch.setattr(publishing, "_copy_on_worker", copy_late)
    output = TextOutputFormat(folder := s3.new_folder(), storage_options=s3.storage_options)
    # The gate's module reaches the workers with the mapper.
    source, mapper = IterableInputFormat(enumerate("abcd"), 4), lambda *pair: gate and [pair]
    running = Job(source, mapper, output=output, num_reducers=0).submit(cluster.client)
    gate.arrivals()
    running._driver.cancel()
    with pytest.raises(TimeoutError):
        running.wait_for_completion(2)
    assert not s3.fs.glob(f"{folder}/part-*")
    gate.open()
    assert len(running.wait_for_completion(60).output_files) == len(s3.fs.find(folder)) - 1 == 4


def test_a_copy_that_lands_after_a_failed_commit_is_not_taken_for_output(cluster, s3, monkeypatch):
    def fail(*_):
        raise OutputError("The store has refused.")

    output = TextOutputFormat(folder := s3.new_folder(), storage_options=s3.storage_options)
    job = Job(IterableInputFormat(enumerate("abcd"), 4), output=output, num_reducers=0)
    with monkeypatch.context() as patch:
        patch.setattr("mr_dask.protocol.commit.committer._PARTS_FOR_WORKERS", 2)
        patch.setattr(publishing.Publisher, "_assemble", fail)
        with pytest.raises(OutputError, match="refused"):
            job.run(cluster.client)
    assert not s3.fs.glob(f"{folder}/part-*")
    s3.fs.pipe_file(f"{folder}/part-m-00001", b"1\tb\n")
    with pytest.raises(InputError):
        read_splits(KeyValueTextInputFormat(folder, storage_options=s3.storage_options))
    assert len(job.run(cluster.client).output_files) == len(s3.fs.find(folder)) - 1 == 4


def test_no_worker_is_sent_to_one_that_has_left():
    present = {str(n) for n in range(10)}
    published, value = PublishedValues(present), bytes(100_000)
    published.values["table"] = value
    assert [published.get("table", str(n)) for n in range(9)] == [value] * 8 + ["0"]
    present.remove("0")
    assert published.get("table", "9") == value


@pytest.mark.parametrize("unreachable", [(), (0, 9)])
def test_workers_pass_a_large_value_on_and_fall_back_on_the_scheduler(monkeypatch, unreachable):
    workers = {str(n): Downloads(SimpleNamespace(address=str(n)), "run") for n in range(200)}
    published, value, sent_by_scheduler = PublishedValues(workers), bytes(100_000), []
    published.values["table"] = value

    async def call_scheduler(_, handler, verb, name, worker):
        sent_by_scheduler.append(answer := published.get(name, worker))
        return answer

    async def call_worker(_, address, handler, name):
        if int(address) in unreachable:
            raise ConnectionRefusedError
        return await workers[address].relay(name)

    async def all_at_once():
        return await asyncio.gather(*(each.get("table") for each in workers.values()))

    monkeypatch.setattr("mr_dask.cluster.rpc.call_scheduler", call_scheduler)
    monkeypatch.setattr("mr_dask.cluster.rpc.call_worker", call_worker)
    assert asyncio.run(all_at_once()) == [value] * 200
    assert sent_by_scheduler.count(value) == 8 + 8 * len(unreachable)
