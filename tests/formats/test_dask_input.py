import os
import random
import time

import dask.bag
import dask.dataframe
import pandas
import pytest
from support.dividing import divide_at_random
from support.reading import read_all, values_of

from mr_dask import Job, JobFailedError, Sum, UsageError, batch_mapper, task_context
from mr_dask.formats import DaskInputFormat

FRAME = pandas.DataFrame({"word": list("abcabca"), "n": range(7)})


def frame_in(partitions):
    return dask.dataframe.from_pandas(FRAME, npartitions=partitions)


@pytest.mark.compatibility
def test_a_bag_gives_each_item_after_its_partition_and_place():
    bag = dask.bag.from_sequence("abcde", partition_size=2).filter(lambda item: item not in "cd")
    assert read_all(DaskInputFormat(bag)) == [((0, 0), "a"), ((0, 1), "b"), ((2, 0), "e")]


@pytest.mark.compatibility
def test_a_dataframe_gives_rows_and_batches():
    rows = DaskInputFormat(frame_in(3).assign(n=lambda frame: frame.n * 2))
    assert values_of(rows) == FRAME.assign(n=FRAME.n * 2).to_dict("records")
    job = Job(rows, batch_mapper(lambda batch: [(batch["word"], batch["n"])]), Sum())
    assert job.run("synchronous").records == [("a", 18), ("b", 10), ("c", 14)]


def test_a_bag_feeds_a_batch_mapper():
    items = DaskInputFormat(dask.bag.range(5, 2))
    job = Job(items, batch_mapper(lambda batch: [(batch["value"], 1)]))
    assert job.run("synchronous").records == [(n, 1) for n in range(5)]


def test_a_retry_does_not_see_what_a_mapper_did_to_an_item():
    def spoil(_, item):
        item.append("seen")
        if not task_context().attempt:
            raise OSError("once")
        yield 0, item

    items = DaskInputFormat(dask.bag.from_sequence([[1]]))
    assert Job(items, spoil).run("synchronous").records == [(0, [1, "seen"])]


def test_shared_work_gets_a_warning_until_it_is_persisted(caplog):
    groups = dask.bag.range(40, 8).groupby(lambda n: n % 5, shuffle="tasks")
    expected = [(rest, list(range(rest, 40, 5))) for rest in range(5)]
    assert sorted(values_of(DaskInputFormat(groups))) == expected
    assert "collection.persist()" in caplog.text
    caplog.clear()
    assert sorted(values_of(DaskInputFormat(groups.persist(scheduler="sync")))) == expected
    assert not caplog.text


@pytest.mark.parametrize("given", [[1], FRAME, frame_in(1).n], ids=["list", "pandas", "series"])
def test_another_kind_of_collection_is_refused(given):
    with pytest.raises(UsageError, match="Give a dask"):
        DaskInputFormat(given)


def test_workers_with_one_thread_compute_the_partitions(cluster):
    processes = DaskInputFormat(dask.bag.range(6, 6).map(lambda _: os.getpid()))
    result = Job(processes).run(cluster.address)
    assert {pid for _, pid in result.records} <= set(cluster.client.run(os.getpid).values())
    assert len(result.records) == 6


@pytest.mark.compatibility
def test_a_shuffle_needs_no_other_thread(threads):
    with threads.as_current():  # With a client, Dask would choose its own shuffle service.
        rows = DaskInputFormat(frame_in(3).shuffle("word"))
    assert sorted(row["n"] for _, row in Job(rows).run(threads).records) == list(range(7))


@pytest.mark.compatibility
def test_a_collection_that_is_still_being_persisted_is_waited_for(threads):
    slow = dask.bag.range(8, 8).map(lambda n: time.sleep(0.05) or n)
    # At this priority it gets a thread only once the job's tasks have them all.
    running = Job(DaskInputFormat(threads.persist(slow, priority=-99).map(str))).submit(threads)
    assert [item for _, item in running.wait_for_completion(60).records] == list("01234567")


def test_a_persisted_frame_is_read_from_this_process_and_on_no_other_cluster(threads, cluster):
    job = Job(DaskInputFormat(threads.persist(frame_in(2))))
    with threads.as_current():
        assert [row for _, row in job.run("synchronous").records] == FRAME.to_dict("records")
    with pytest.raises(JobFailedError, match="where its collection was persisted"):
        job.run(cluster.address)


@pytest.mark.parametrize(
    ("kind", "is_steady"), [("rows", True), ("batches", True), ("bag", False), ("batches", False)]
)
def test_division_loses_nothing_even_if_a_partitions_order_varies(
    threads, monkeypatch, kind, is_steady
):
    def numbers(_):
        return random.Random(0 if is_steady else None).sample(range(300), 300)

    monkeypatch.setattr("mr_dask.formats.common.tables._ROWS_PER_BATCH", 3)
    divide_at_random(monkeypatch, 1)
    if kind == "bag":
        items, mapper = dask.bag.range(1, 1).map_partitions(numbers), lambda _, n: [(n, 1)]
    else:
        items = dask.dataframe.from_map(lambda _: pandas.DataFrame({"n": numbers(_)}), [0])
        mapper = batch_mapper(lambda batch: [(batch["n"], 1)])
        mapper = mapper if kind == "batches" else lambda _, row: [(row["n"], 1)]
    result = Job(DaskInputFormat(items), mapper, num_reducers=0).run(threads)
    assert sorted(result.records) == [(n, 1) for n in range(300)]
    assert bool(result.counters["TASK_DIVISIONS"]) == is_steady


def test_a_checkpoint_never_serves_a_collection(tmp_path):
    def run(text):
        (tmp_path / "in.txt").write_text(text)
        lines = dask.bag.range(1, 1).map(lambda _: (tmp_path / "in.txt").read_text())
        return Job(DaskInputFormat(lines)).run("synchronous", checkpoint=tmp_path / "kept").records

    assert [run("old"), run("new")] == [[((0, 0), "old")], [((0, 0), "new")]]
