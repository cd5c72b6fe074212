"""Division as users get it: unforced, with the driver asking whenever a slot is idle.

Each mapper is slow only until a second worker has called it, so a job that is shared ends soon.
"""

import os
import time

import pytest
from distributed import Client, LocalCluster, get_worker
from support.command import mr_dask
from support.dask_processes import HOSTS
from support.gates import eventually

from mr_dask import Job
from mr_dask.formats import CombineFileInputFormat, IterableInputFormat, TextInputFormat

LINES = [f"{number:09}" for number in range(3000)]


@pytest.fixture
def slow_until_shared(tmp_path):
    (seen := tmp_path / "seen").mkdir()
    folder = str(seen)

    def step(key, value):
        open(os.path.join(folder, get_worker().id), "w").close()
        if len(os.listdir(folder)) < 2:
            time.sleep(0.01)
        yield key, value if isinstance(value, str) else next(value)

    step.seen = seen
    return step


def one_file(folder):
    (folder / "in").write_text("\n".join(LINES))
    return TextInputFormat(folder / "in")


def combined(folder):
    (folder / "in").mkdir()
    for start in range(0, len(LINES), 100):
        (folder / "in" / f"{start:04}").write_text("\n".join(LINES[start : start + 100]))
    return CombineFileInputFormat(TextInputFormat(folder / "in"), max_split_size="1GiB")


def assert_shared(result):
    assert [line for _, line in result.records] == LINES
    assert result.counters["TASK_DIVISIONS"]
    assert len({attempt.worker for attempt in result.attempts if attempt.status == "won"}) == 2


def test_a_reducer_is_shared_with_an_idle_worker(cluster, slow_until_shared):
    job = Job(IterableInputFormat(enumerate(LINES), num_splits=1), reducer=slow_until_shared)
    result = job.run(cluster.client)
    assert_shared(result)
    assert [task.kind for task in result.tasks] == ["map", "reduce"]


def test_a_worker_that_joins_gets_a_share_of_a_running_map(
    empty_cluster, slow_until_shared, tmp_path
):
    client = empty_cluster.on_hosts(HOSTS[:1]).client
    running = Job(one_file(tmp_path), slow_until_shared, num_reducers=0).submit(client)
    eventually(lambda: any(slow_until_shared.seen.iterdir()))
    empty_cluster.add_worker(HOSTS[1])
    assert_shared(running.wait_for_completion())


@pytest.mark.parametrize("make_input", [one_file, combined])
def test_an_empty_adaptive_cluster_grows_to_fit_one_split(make_input, slow_until_shared, tmp_path):
    options = {"n_workers": 0, "threads_per_worker": 1, "processes": False, "host": "127.0.0.1"}
    options |= {"protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    options |= {"scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as client:
        cluster.adapt(minimum=0, maximum=2, interval="50ms", wait_count=100)
        result = Job(make_input(tmp_path), slow_until_shared, num_reducers=0).run(client)
    assert_shared(result)
    assert len(result.tasks) == 1


def test_a_slow_region_is_not_left_queued_on_one_worker(cluster, slow_until_shared):
    def slow_region(number, _):
        for _ in range(300 * (number in range(40, 60))):
            list(slow_until_shared(number, ""))
        yield number, get_worker().address

    source = IterableInputFormat(enumerate(range(400)), num_splits=400)
    records = Job(source, slow_region, num_reducers=0).run(cluster.client).records
    assert len({worker for _, worker in records[40:60]}) == 2


JOB_FILE = """
import time
import mr_dask

class Slow(mr_dask.Mapper):
    def map(self, offset, line):
        time.sleep(0.01)
        return ()

    def cleanup(self):
        yield "piece", 1

job = mr_dask.Job(mr_dask.formats.TextInputFormat("in"), Slow(), mr_dask.Sum(), divide={divide})
"""


@pytest.mark.parametrize(("divide", "flag"), [(None, "--divide"), (True, "--no-divide")])
def test_the_commands_flags_override_the_job(divide, flag, cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").write_text("\n".join(LINES[:150]))
    (tmp_path / "job.py").write_text(JOB_FILE.format(divide=divide))
    outcome = mr_dask("run", "job.py", flag, "--scheduler", cluster.address)
    assert outcome.code == 0, outcome.err
    assert (outcome.out != "piece\t1\n") == (flag == "--divide")
