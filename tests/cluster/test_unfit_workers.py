"""A cluster that cannot run a job says so before any work."""

import os
import shutil
import subprocess
import sys
import types
from dataclasses import replace

import fsspec
import pytest
from support.dask_processes import HOSTS, DaskProcesses
from support.gates import eventually
from support.numbers_job import assert_right, numbers_job
from support.requirements import require

from mr_dask import ClusterError, Job
from mr_dask.formats import TextInputFormat, TextOutputFormat

WITHOUT_MR_DASK = "import sys; sys.modules['mr_dask'] = None"
ANOTHER_VERSION = "from mr_dask.core import version; version.VERSION = '0.0.0'"


@pytest.mark.parametrize(
    ("preload", "message"),
    [(WITHOUT_MR_DASK, "lacks mr_dask"), (ANOTHER_VERSION, "It has mr_dask 0.0.0")],
    ids=["none", "another version"],
)
def test_a_worker_with_other_software_is_named(cluster, tmp_path, preload, message):
    cluster.add_worker(HOSTS[2], preload=preload)
    cluster.on_hosts(HOSTS)
    job = numbers_job(lambda _: (tmp_path / "ran").touch(), output=TextOutputFormat(tmp_path / "o"))
    with pytest.raises(ClusterError, match=f"worker tcp://{HOSTS[2]}.*{message}"):
        job.run(cluster.client)
    assert not list(tmp_path.iterdir())


def test_an_unfit_worker_that_joins_later_is_passed_over(cluster, gate, caplog):
    running = numbers_job(lambda _: gate.wait()).submit(cluster.client)
    gate.arrivals(2)
    cluster.add_worker(HOSTS[2], preload=WITHOUT_MR_DASK)
    eventually(lambda: "The job goes on without it" in caplog.text)
    gate.open()
    assert_right(running.wait_for_completion(60))


def test_a_scheduler_without_mr_dask_is_named(tmp_path):
    with (
        DaskProcesses(tmp_path, preload=WITHOUT_MR_DASK) as cluster,
        pytest.raises(ClusterError, match=r"Install mr_dask .* on the scheduler"),
    ):
        numbers_job().run(cluster.address)


def test_a_package_that_the_workers_lack_is_named(cluster, monkeypatch):
    monkeypatch.setitem(sys.modules, "only_here", module := types.ModuleType("only_here"))
    with pytest.raises(ClusterError, match=r"No module named 'only_here'.*\nInstall"):
        numbers_job(lambda _: module).run(cluster.client)


def test_paths_that_a_worker_cannot_see_are_named(cluster, tmp_path):
    hiding = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', tmp_path]
    can_hide = shutil.which("unshare") and not subprocess.call([*hiding, "true"])
    require(can_hide, "needs mount namespaces: unshare -rm")
    cluster.add_worker(HOSTS[2], prefix=hiding)
    cluster.on_hosts(HOSTS)
    (source := tmp_path / "in").write_text("line")
    with pytest.raises(ClusterError, match=f"{HOSTS[2]}.*cannot see {source}"):
        Job(TextInputFormat(source)).run(cluster.client)
    with pytest.raises(ClusterError, match=f"{HOSTS[2]}.*{tmp_path}/out: a worker cannot see"):
        numbers_job(output=TextOutputFormat(tmp_path / "out")).run(cluster.client)
    assert list(tmp_path.iterdir()) == [source]


def test_memory_files_are_refused_across_processes(cluster, tmp_path):
    fsspec.filesystem("memory").pipe_file(f"{tmp_path}/in", b"line")
    reading = Job(TextInputFormat(f"memory://{tmp_path}/in"))
    writing = replace(numbers_job(), output=TextOutputFormat(f"memory://{tmp_path}/out"))
    for job in (reading, writing):
        with pytest.raises(ClusterError, match="memory://"):
            job.run(cluster.client)


def test_a_job_that_crashes_as_it_is_loaded_does_not_kill_workers_for_ever(empty_cluster):
    class Deadly:
        def __reduce__(self):
            return os._exit, (1,)

    deadly = Deadly()
    empty_cluster.add_worker(nanny=True)
    with pytest.raises(ClusterError, match="3 workers died as they loaded the job"):
        numbers_job(lambda _: deadly).run(empty_cluster.address)
