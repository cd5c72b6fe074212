"""Jobs that share a cluster, and jobs that are cancelled or lose their client or scheduler."""

import signal
import sys

import psutil
import pytest
from distributed import Client
from support.dask_processes import HOSTS, WITH_SUPPORT
from support.gates import eventually
from support.numbers_job import assert_right, numbers_job

from mr_dask import ClusterError, JobCancelledError
from mr_dask.formats import TextOutputFormat

# It has no __main__ guard. Its arguments are the gate, the output and, if any, the scheduler.
SCRIPT = """
import pathlib, signal, sys
from support.gates import Gate
from support.numbers_job import numbers_job
from mr_dask.formats import TextOutputFormat

gate, output = Gate(pathlib.Path(sys.argv[1])), TextOutputFormat(sys.argv[2])
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
print("begun")
print(numbers_job(None, lambda _: gate.wait(), output=output).run(*sys.argv[3:]).counters["mapped"])
"""


@pytest.fixture
def output(tmp_path):
    (tmp_path / "results").mkdir()
    return tmp_path / "results" / "out"


@pytest.fixture
def start_script(_shared_processes, tmp_path, gate, output):
    def start(*scheduler, **environment):
        (tmp_path / "job.py").write_text(SCRIPT)
        (tmp_path / "temp").mkdir()
        command = [sys.executable, tmp_path / "job.py", gate.folder, output, *scheduler]
        environment |= {"PYTHONPATH": WITH_SUPPORT, "TMPDIR": f"{tmp_path}/temp"}
        return _shared_processes.start(tmp_path.name, command, **environment)

    return start


def held_job(gate, output):
    return numbers_job(None, lambda _: gate.wait(), output=TextOutputFormat(output))


def test_several_jobs_and_other_work_share_a_cluster(cluster):
    other = cluster.client.submit(abs, -3)
    jobs = [numbers_job(maps=maps).submit(cluster.client) for maps in (3, 6, 9, 12)]
    for running in jobs:
        assert_right(running.wait_for_completion(60))
    assert other.result() == 3
    other.release()


def test_tasks_that_wait_behind_another_job_move_to_a_free_worker(cluster, gate):
    first = numbers_job(lambda _: gate.wait(), maps=1).submit(cluster.client)
    [busy] = gate.arrivals()
    assert_right(second := numbers_job().submit(cluster.client).wait_for_completion(40))
    assert busy not in {attempt.worker for attempt in second.attempts}
    gate.open()
    assert_right(first.wait_for_completion(60))


def test_cancelling_stops_one_job_and_spares_another(cluster, gate, output):
    doomed = held_job(gate, output).submit(cluster.client)
    gate.arrivals(2)
    spared = numbers_job().submit(cluster.client)
    doomed.cancel()
    with pytest.raises(JobCancelledError):
        doomed.wait_for_completion(30)
    assert_right(spared.wait_for_completion(30))
    cluster.assert_clean()
    assert not list(output.parent.iterdir())


def test_a_job_can_be_cancelled_as_it_starts(cluster, gate, output):
    for state in ("starting", "planning", "running"):
        running = held_job(gate, output).submit(cluster.client)
        while running.progress.state not in (state, "running"):
            pass
        running.cancel()
        with pytest.raises(JobCancelledError):
            running.wait_for_completion(30)
    assert not list(output.parent.iterdir())


def test_a_script_needs_no_main_guard(start_script, gate):
    gate.open()
    script = start_script()
    script.process.wait(90)
    assert script.log == "begun\n240\n"


def test_ctrl_c_leaves_no_process_and_no_file(start_script, gate, output, tmp_path):
    script = start_script()
    gate.arrivals()
    children = psutil.Process(script.process.pid).children(recursive=True)
    script.signal(signal.SIGINT)
    assert script.process.wait(60) == -signal.SIGINT
    assert script.log.count("Traceback") == 1
    eventually(
        lambda: not any(each.is_running() and each.status() != "zombie" for each in children)
    )
    assert not list(output.parent.iterdir())
    assert not list(tmp_path.glob("temp/**/mr-dask-*"))


def test_a_killed_clients_files_go_and_the_next_run_clears_its_staging(
    cluster, start_script, gate, output
):
    script = start_script(cluster.address)
    gate.arrivals(2)
    assert all(worker.shuffle_files() for worker in cluster.connected().values())
    script.kill()
    cluster.assert_clean()
    assert list(output.parent.iterdir())
    assert len(numbers_job(output=TextOutputFormat(output)).run(cluster.client).output_files) == 4
    assert list(output.parent.iterdir()) == [output]
    assert len(list(output.iterdir())) == 5


def test_a_silent_clients_lease_runs_out(cluster, start_script, gate, output):
    script = start_script(cluster.address, DASK_MR_DASK__LEASE="3s")
    gate.arrivals(2)
    with script.frozen():
        eventually(lambda: not any(each.shuffle_files() for each in cluster.connected().values()))
    script.process.wait(60)
    assert "silent for longer than its lease" in script.log
    assert not list(output.parent.iterdir())


def test_closing_the_client_fails_the_job(cluster, gate, output):
    with Client(cluster.address, set_as_default=False) as client:
        running = held_job(gate, output).submit(client)
        gate.arrivals(2)
    with pytest.raises(ClusterError, match="client was closed"):
        running.wait_for_completion(30)
    assert not list(output.parent.iterdir())


def test_losing_the_scheduler_fails_the_job(empty_cluster, gate, output):
    [worker] = empty_cluster.on_hosts(HOSTS[:1]).connected().values()
    empty_cluster.client.close()
    running = held_job(gate, output).submit(empty_cluster.address)
    gate.arrivals()
    empty_cluster.scheduler.kill()
    with pytest.raises(ClusterError, match="lost its scheduler"):
        running.wait_for_completion(20)
    assert not list(output.parent.iterdir())
    eventually(lambda: not worker.shuffle_files())
