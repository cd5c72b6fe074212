"""The cluster that a job starts for itself."""

import json
import os
import subprocess
import sys
import urllib.request
from contextlib import suppress

import dask
import psutil
import pytest
from support.gates import eventually

from mr_dask import InputError, Job
from mr_dask.cluster.client.connect import dashboard_link
from mr_dask.cluster.client.local import local_cluster
from mr_dask.formats import TextInputFormat

pytestmark = pytest.mark.compatibility

TWO_JOBS = """
import json, multiprocessing, os, sys, psutil
from mr_dask import Job
from mr_dask.formats import IterableInputFormat

launches = []
sys.addaudithook(lambda event, args: event == "subprocess.Popen" and launches.append(args[1]))

def look(*_):
    import distributed
    distributed.get_worker().unclosed = file = open("left-open", "w")
    file.write("flushed")
    yield os.path.basename(os.getcwd()), ("/elsewhere" in sys.path, os.environ.get("FLAVOUR"))

def run():
    before = dict(os.environ)
    [seen] = Job(IterableInputFormat([(0, 0)]), look).run().records
    assert dict(os.environ) == before
    assert not psutil.Process().children()
    assert open("left-open").read() == "flushed"
    return seen

os.chdir("first")
first = run()
os.chdir("../second")
sys.path.insert(0, "/elsewhere")
os.environ["FLAVOUR"] = "mint"
second = run()
assert multiprocessing.get_start_method(allow_none=True) is None
print(json.dumps([first, second, sum(each[0] == sys.executable for each in launches)]))
"""


def test_each_job_of_an_unguarded_script_sees_its_own_moment_and_leaves_nothing(tmp_path):
    (tmp_path / "first").mkdir()
    (tmp_path / "second").mkdir()
    (tmp_path / "job.py").write_text(TWO_JOBS)
    ended = subprocess.run([sys.executable, "job.py"], cwd=tmp_path, capture_output=True, text=True)
    assert ended.stderr == ""
    first, second, interpreters_started = json.loads(ended.stdout)
    assert first == ["first", [False, None]]
    assert second == ["second", [True, "mint"]]
    assert interpreters_started == 2


WITHOUT_NUMPY = """
import gc, sys
from mr_dask import Job
from mr_dask.formats import IterableInputFormat

def look(*_):
    was_loaded = "numpy" in sys.modules
    import numpy
    yield was_loaded, int(numpy.arange(4).sum())

finders = list(sys.meta_path)
assert Job(IterableInputFormat([(0, 0)]), look).run(workers=1).records == [(False, 6)]
assert gc.isenabled() and not any("mr_dask" in repr(each) for each in {*sys.meta_path} - {*finders})
assert list(look()) == [(False, 6)]
"""


def test_numpy_loads_only_when_the_job_imports_it():
    subprocess.run([sys.executable, "-c", WITHOUT_NUMPY], check=True)


SPINNING = """
import os, pathlib, re, subprocess
from mr_dask import Job
from mr_dask.formats import IterableInputFormat

def spin(*_):
    subprocess.Popen(["sleep", "600"])
    pathlib.Path("spinning").touch()
    re.match("(a+)+$", "a" * 60 + "b")

Job(IterableInputFormat([(0, 0)]), spin).run()
"""


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def test_a_worker_that_holds_the_gil_ends_when_the_client_is_killed(tmp_path):
    options = {"cwd": tmp_path, "env": os.environ | {"TMPDIR": str(tmp_path)}}
    with psutil.Popen([sys.executable, "-c", SPINNING], **options) as client:
        try:
            eventually((tmp_path / "spinning").exists)
        finally:
            family = client.children(recursive=True)
            client.kill()
    try:
        assert len(family) >= 3
        eventually(lambda: not any(map(is_running, family)))
    finally:
        for process in filter(is_running, family):
            process.kill()


def test_a_job_that_is_refused_leaves_no_process(tmp_path):
    before = psutil.Process().children()
    with pytest.raises(InputError):
        Job(TextInputFormat(tmp_path / "missing")).run()
    assert psutil.Process().children() == before


def only_worker(client, other_than=None):
    def pids():
        return set(client.run(os.getpid, on_error="ignore").values()) - {other_than}

    eventually(pids)
    return psutil.Process(pids().pop())


def test_a_worker_is_replaced_by_a_tuned_one_however_it_ends(monkeypatch):
    monkeypatch.delenv("MKL_NUM_THREADS", raising=False)
    with (
        dask.config.set({"distributed.nanny.pre-spawn-environ.MKL_NUM_THREADS": 3}),
        local_cluster(1, "400MiB") as client,
    ):
        (worker := only_worker(client)).kill()
        worker = only_worker(client, other_than=worker.pid)
        client.run(lambda: setattr(sys, "hoard", b"x" * 400 * 2**20), on_error="ignore")
        worker = only_worker(client, other_than=worker.pid)
        (server := worker.parent()).kill()
        eventually(lambda: not is_running(server))
        client.restart()
        # As the process began, which is when malloc reads them.
        environment = only_worker(client, other_than=worker.pid).environ()
        [tick] = client.run(dask.config.get, "distributed.admin.tick.interval").values()
    assert tick == "500ms"
    assert environment["MALLOC_MMAP_THRESHOLD_"] == str(4 * 2**20)
    assert environment["MKL_NUM_THREADS"] == "3"


def test_the_dashboard_loads_at_its_first_visit():
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with local_cluster(1, dashboard=True) as client:
        assert "bokeh" not in str(client.cluster.scheduler.http_application.applications)
        for _ in range(2):
            with direct.open(dashboard_link(client)) as page:
                assert b"Dask Diagnostic UI" in page.read()
