"""Jobs that outlive their client, and what other clients can do with a cluster's jobs."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass

import psutil
import pytest
from support.command import COMMAND, mr_dask
from support.dask_processes import HOSTS, WITH_SUPPORT, DaskProcesses
from support.gates import eventually
from support.numbers_job import assert_right, numbers_job

from mr_dask import ClusterError, InputError, Job, JobCancelledError, UsageError, attach
from mr_dask.formats import IterableInputFormat, TextInputFormat, TextOutputFormat

JOB_FILE = """
import pathlib
from mr_dask import task_context
from support.gates import Gate

def mapper(offset, line):
    print("saw", line)
    if line == "last":
        Gate(pathlib.Path({gate!r})).wait()
    task_context().increment("lines")
    yield line, 1
"""

# With an id it waits for that job, and otherwise it submits one.
SCRIPT = """
import sys, typing, mr_dask, shapes
from mr_dask.formats import IterableInputFormat

class Point(typing.NamedTuple):
    x: int

if sys.argv[2:]:
    [(_, (point, box))] = mr_dask.attach(sys.argv[2], sys.argv[1]).wait_for_completion().records
    print(type(point) is Point, type(box) is shapes.Box)
else:
    source = IterableInputFormat([(1, 2)])
    job = mr_dask.Job(source, lambda key, x: [(key, (Point(x), shapes.Box(x)))])
    print(job.submit(sys.argv[1], detach=True).id)
"""


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """A cluster of its own, since it keeps the jobs that have ended."""
    with DaskProcesses(tmp_path_factory.mktemp("cluster")) as processes:
        yield processes.on_hosts(HOSTS[:1])


def in_a_shell(*command, folder):
    environment = {**os.environ, "PYTHONPATH": WITH_SUPPORT}
    words = list(map(str, command))
    return subprocess.check_output(words, cwd=folder, env=environment, text=True, timeout=90)


def listed(host, job_id):
    jobs = json.loads(mr_dask("jobs", "--json", "--scheduler", host.address).out)["jobs"]
    return next((job for job in jobs if job["id"] == job_id), None)


def drivers(cluster):
    children = psutil.Process(cluster.scheduler.process.pid).children()
    return [each for each in children if "driver_process" in " ".join(each.cmdline())]


def test_a_job_finishes_after_its_client_and_another_shell_follows_it(host, gate, tmp_path):
    (tmp_path / "count.py").write_text(JOB_FILE.format(gate=str(gate.folder)))
    (tmp_path / "a.txt").write_text("the first line\n")
    (tmp_path / "b.txt").write_text("last\n")
    at = "--scheduler", host.address
    run = "run", "count.py", "-i", "*.txt", "-o", "out", "--detach", *at
    [job_id] = in_a_shell(*COMMAND, *run, folder=tmp_path).splitlines()

    gate.arrivals()
    eventually(lambda: [stage["tasks_done"] for stage in listed(host, job_id)["stages"]] == [1, 0])
    [row] = [line for line in mr_dask("jobs", *at).out.splitlines() if job_id in line]
    assert row.split()[:4] == [job_id, "count", "detached", "running"]
    assert "1 of 2 tasks" in row
    with pytest.raises(TimeoutError, match="still running"):
        attach(job_id, host.client).wait_for_completion(0.1)

    gate.open()
    waited = mr_dask("wait", job_id, "--report", tmp_path / "run.html", *at)
    assert (waited.code, waited.out) == (0, "")
    assert ["lines", "2"] in [line.split() for line in waited.err.splitlines()]
    assert (tmp_path / "run.html").exists()
    assert sorted(mr_dask("logs", job_id, *at).out.splitlines()) == [
        "[count map 0] saw the first line",
        "[count map 1] saw last",
    ]
    assert mr_dask("cat", tmp_path / "out").out == "last\t1\nthe first line\t1\n"
    assert listed(host, job_id)["state"] == "done"
    assert "already done" in mr_dask("cancel", job_id, *at).err
    assert not drivers(host)

    unknown = mr_dask("wait", "nope", *at)
    assert unknown.code == 2
    assert f"{job_id} (count)" in unknown.err


def test_records_are_of_the_callers_classes_and_no_credential_is_kept(host, tmp_path):
    @dataclass
    class Local:
        line: str

    (tmp_path / "in.txt").write_text("a\n")
    source = TextInputFormat(tmp_path / "in.txt", storage_options={"token": "hunter2"})
    running = Job(source, lambda at, line: [(at, Local(line))]).submit(host.client, detach=True)
    assert running.wait_for_completion(60).records == [(0, Local("a"))]
    assert running.progress.state == "done"

    def kept(dask_scheduler):
        return repr([vars(plugin) for plugin in dask_scheduler.plugins.values()])

    assert running.id in (everything := host.client.run_on_scheduler(kept))
    assert "hunter2" not in everything + host.scheduler.log


def test_another_run_of_the_script_gets_its_own_classes_and_a_shell_gets_copies(host, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "shapes.py").write_text(
        "import dataclasses\n@dataclasses.dataclass\nclass Box:\n    side: int\n"
    )
    script = sys.executable, "script.py", host.address
    job_id = in_a_shell(*script, folder=tmp_path).strip()
    assert in_a_shell(*script, job_id, folder=tmp_path) == "True True\n"
    waited = mr_dask("wait", job_id, "-q", "--scheduler", host.address)
    assert waited.out == "1\t(Point(x=2), Box(side=2))\n"


def test_a_detached_job_is_cancelled_from_a_shell(host, gate, tmp_path):
    job = numbers_job(lambda _: gate.wait(), output=TextOutputFormat(tmp_path / "new" / "out"))
    running = job.submit(host.client, detach=True)
    gate.arrivals()
    assert mr_dask("cancel", running.id, "--scheduler", host.address).code == 0
    with pytest.raises(JobCancelledError):
        running.wait_for_completion(30)
    assert running.progress.state == "cancelled"
    assert mr_dask("wait", running.id, "--scheduler", host.address).code == 1
    assert not list(tmp_path.glob("new/*"))


def test_a_job_that_its_client_drives_is_listed_and_can_be_cancelled(host, gate):
    running = numbers_job(lambda _: gate.wait()).submit(host.client)
    assert attach(running.id, host.client) is running
    gate.arrivals()
    eventually(lambda: listed(host, running.id)["state"] == "running")
    assert "is not detached" in mr_dask("wait", running.id, "--scheduler", host.address).err
    mr_dask("cancel", running.id, "--scheduler", host.address)
    with pytest.raises(JobCancelledError, match="by another client"):
        running.wait_for_completion(30)
    assert not listed(host, running.id)


def test_a_driver_that_fails_or_crashes_spares_the_scheduler_which_keeps_the_latest(host, tmp_path):
    class Deadly(IterableInputFormat):
        def get_splits(self, context):
            print("about to crash")
            os._exit(7)

    def keep(count):
        sys.modules["mr_dask.cluster.scheduler.detached"].MAX_KEPT_JOBS = count

    crashing = Job(Deadly([(1, 2)])).submit(host.client, detach=True)
    with pytest.raises(ClusterError, match="died with exit status 7"):
        crashing.wait_for_completion(60)
    assert mr_dask("logs", crashing.id, "--scheduler", host.address).out == "about to crash\n"
    assert_right(numbers_job().run(host.client))

    host.client.run_on_scheduler(keep, 1)
    failing = Job(TextInputFormat(tmp_path / "absent")).submit(host.client, detach=True)
    with pytest.raises(InputError, match="absent"):
        failing.wait_for_completion(60)
    host.client.run_on_scheduler(keep, 100)
    with pytest.raises(UsageError, match=rf"It knows {failing.id} \(job\)\.$"):
        attach(crashing.id, host.client)


def test_a_driver_cleans_up_and_ends_when_its_scheduler_is_killed(empty_cluster, tmp_path):
    job = numbers_job(output=TextOutputFormat(tmp_path / "new" / "out"))
    running = job.submit(empty_cluster.address, detach=True)
    eventually(lambda: running.progress.state == "running")
    [driver] = drivers(empty_cluster)
    empty_cluster.scheduler.kill()
    with pytest.raises(ClusterError):
        running.wait_for_completion(60)
    eventually(lambda: not driver.is_running() or driver.status() == "zombie", seconds=30)
    assert not list(tmp_path.glob("new/*"))


@pytest.mark.parametrize("scheduler", [None, "synchronous"])
def test_detaching_needs_a_cluster_that_stays(scheduler):
    with pytest.raises(UsageError, match="outlives the client"):
        numbers_job().submit(scheduler, detach=True)
