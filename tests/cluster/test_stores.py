"""Whole jobs on a cluster, from and to real stores."""

import random
from collections import Counter

import dask
import pytest
from support.minio import SECRET

from mr_dask import Job, JobFailedError, Sum
from mr_dask.formats import KeyValueTextInputFormat, TextInputFormat, TextOutputFormat
from mr_dask.testing import read_splits


def counts_in(url, **options):
    splits = read_splits(KeyValueTextInputFormat(url, **options))
    return {word: int(count) for split in splits for word, count in split}


def test_nine_in_ten_maps_run_beside_their_block(cluster, hdfs):
    def mapper(offset, line):
        yield line[0], 1

    lines = 60 * 8
    line, folder = b"x" * (hdfs.block_size // 8 - 1) + b"\n", hdfs.new_folder()
    with hdfs.fs.open(f"{folder}/in", "wb", block_size=2**30) as file:
        file.write(line * lines)
    job = Job(TextInputFormat(f"{folder}/in"), mapper, Sum(), TextOutputFormat(f"{folder}/out"))
    splits = job.plan().splits
    assert len(splits) == 60
    assert {split.hosts[0] for split in splits} == set(hdfs.hosts)

    # A busy test machine makes short maps long. The benchmark measures the default wait.
    with dask.config.set({"mr-dask.locality-wait": "10s"}):
        result = job.run(cluster.on_hosts(hdfs.hosts).client)
    maps = [task for task in result.tasks if task.kind == "map"]
    local = sum(f"//{splits[task.index].hosts[0]}:" in task.worker for task in maps)
    assert result.counters["DATA_LOCAL_MAPS"] == local >= 54
    assert result.counters["LOCAL_BYTES"] == local * hdfs.block_size
    assert result.counters["REMOTE_BYTES"] == (60 - local) * hdfs.block_size
    assert counts_in(f"{folder}/out") == {"x": lines}


@pytest.fixture
def words(s3):
    """A folder on S3 whose `in` holds these words."""
    words = [f"w{number}" for number in random.Random(0).choices(range(300), k=20_000)]
    s3.fs.pipe_file(f"{(folder := s3.new_folder())}/in", "\n".join(words).encode())
    return folder, words


def s3_job(s3, folder, mapper):
    source = TextInputFormat(f"{folder}/in", block_size="16KiB", storage_options=s3.storage_options)
    output = TextOutputFormat(f"{folder}/out", storage_options=s3.storage_options)
    return Job(source, mapper, Sum(), output, num_reducers=3)


@pytest.mark.compatibility
def test_a_job_runs_from_s3_to_s3(cluster, s3, words):
    folder, expected = words
    s3_job(s3, folder, lambda _, word: [(word, 1)]).run(cluster.address)
    assert counts_in(f"{folder}/out", storage_options=s3.storage_options) == Counter(expected)
    names = [path.rpartition("/")[2] for path in s3.fs.find(folder)]
    assert names == ["in", "_SUCCESS", "part-r-00000", "part-r-00001", "part-r-00002"]


def test_credentials_are_in_no_log_key_or_error(cluster, s3, words, gate, caplog):
    def mapper(offset, word):
        gate.wait()
        raise ValueError(word)

    def memory_of(dask_scheduler):
        return str([dask_scheduler.transition_log, dask_scheduler.get_events()])

    caplog.set_level("DEBUG", "mr_dask")
    running = s3_job(s3, words[0], mapper).submit(cluster.client)
    cluster.connected()[gate.arrivals(2)[0]].kill()
    gate.open()
    with pytest.raises(JobFailedError, match="ValueError") as caught:
        running.wait_for_completion(60)
    texts = [str(caught.value), str(caught.value.result.attempts), caplog.text]
    texts += [daemon.log for daemon in [cluster.scheduler, *cluster.workers.values()]]
    texts += [keys := cluster.client.run_on_scheduler(memory_of)]
    assert "-map-" in keys
    assert not any(SECRET in text for text in texts)
