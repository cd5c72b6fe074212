"""Real `dask scheduler` and `dask worker` processes, each in a folder of its own."""

import glob
import itertools
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import psutil
import pytest
from distributed import Client

from mr_dask.cluster.worker import entry_points as worker_entry_points
from support.gates import eventually
from support.servers import wait_until_ready

# Different addresses, because workers that share one read each other's files directly.
HOSTS = ("127.0.0.2", "127.0.0.3", "127.0.0.4")
# The PYTHONPATH of a client that imports this folder's modules.
WITH_SUPPORT = os.pathsep.join(sys.path)


@dataclass
class Daemon:
    process: subprocess.Popen
    folder: Path

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def signal(self, number):
        """To it and its children."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def kill(self):
        if self.process.returncode is None:
            self.signal(signal.SIGKILL)
            self.process.wait()

    @contextmanager
    def frozen(self):
        self.signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.signal(signal.SIGCONT)

    def shuffle_files(self):
        # Path.glob raises if a folder goes while it looks.
        found = glob.glob("local/*/*/mr-dask-*/shuffle-*", root_dir=self.folder)
        return sorted(self.folder / path for path in found)


class DaskProcesses(ExitStack):
    """A `prefix` is a command that runs the rest of its line, such as `ip netns exec NAME`."""

    def __init__(self, folder, *, host="127.0.0.1", security=None, prefix=(), preload=None):
        super().__init__()
        self.folder, self._security = Path(folder), security
        self.scheduler_file = self.folder / "scheduler.json"
        self.workers = {}
        self._numbers = itertools.count(1)
        self._common = ["--scheduler-file", self.scheduler_file, "--no-dashboard"]
        if security:
            self._common += ["--protocol", "tls", "--tls-ca-file", security.tls_ca_file]
            self._common += ["--tls-cert", security.tls_client_cert]
            self._common += ["--tls-key", security.tls_client_key]
        self.scheduler = self._dask("scheduler", "scheduler", host, ["--port", 0], prefix, preload)

    def start(self, name, command, **environment):
        """Run a command in a new folder and a process group of its own, until the cluster ends."""
        (folder := self.folder / name).mkdir(parents=True)
        with (folder / "log").open("w") as log:
            process = subprocess.Popen(
                list(map(str, command)),
                cwd=folder,
                env={**os.environ, **environment},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.callback((daemon := Daemon(process, folder)).kill)
        return daemon

    def _dask(self, role, name, host, options, prefix, preload):
        options = [*self._common, "--host", host, "--dashboard-address", f"{host}:0", *options]
        options += ["--preload", preload] if preload else []
        command = [*prefix, sys.executable, "-m", f"distributed.cli.dask_{role}", *options]
        return self.start(name, command, PYTHONHASHSEED=str(next(self._numbers)))

    def add_worker(self, host=HOSTS[0], *options, threads=1, nanny=False, prefix=(), preload=None):
        """Returns at once. `preload` is Python source that runs as the worker starts."""
        name = f"worker-{next(self._numbers)}"
        options = ["--name", name, "--nthreads", threads, "--local-directory", "local", *options]
        options += [] if nanny else ["--no-nanny"]
        self.workers[name] = self._dask("worker", name, host, options, prefix, preload)
        return self.workers[name]

    @cached_property
    def address(self):
        def read():
            with suppress(OSError, ValueError):
                return json.loads(self.scheduler_file.read_text())["address"]

        wait_until_ready("The scheduler", read, [self.scheduler.process])
        return read()

    @cached_property
    def client(self):
        client = Client(self.address, security=self._security, set_as_default=False)
        return self.enter_context(client)

    def connected(self):
        """The workers that the scheduler knows, by address."""
        known = self.client.scheduler_info(n_workers=-1)["workers"]
        return {address: self.workers[worker["name"]] for address, worker in known.items()}

    def on_hosts(self, hosts, **options):
        """Have one worker on each of these hosts, starting any that is missing."""
        alive = [each for each in self.workers.values() if each.process.poll() is None]
        for host in hosts:
            if not any(host in each.process.args for each in alive):
                alive.append(self.add_worker(host, **options))
        pids = sorted(each.process.pid for each in alive)
        eventually(lambda: sorted(each.process.pid for each in self.connected().values()) == pids)
        return self

    def leavings(self):
        return leavings(self.client)

    def assert_clean(self):
        try:
            eventually(lambda: not self.leavings(), seconds=20)
        except TimeoutError:
            raise AssertionError(f"left behind: {self.leavings()}") from None


def leavings(client):
    """Whatever jobs have left on the scheduler, on the workers and in this process."""

    def ours(names):
        # An editable install has an import hook of its own, which is named after the package.
        texts = (text for text in map(str, names) if "__editable__" not in text)
        return [text for text in texts if "mr-dask" in text or "mr_dask" in text]

    def on_scheduler(dask_scheduler):
        found = [*dask_scheduler.handlers, *dask_scheduler.plugins]
        found += os.listdir(dask_scheduler.local_directory)
        return [*ours(found), *dask_scheduler.tasks]

    def on_worker(dask_worker):
        entry_points = sys.modules.get(entry_points_name)
        members = entry_points._memberships if entry_points else ()
        loaders = (vars(each).get("__loader__") for each in list(sys.modules.values()) if each)
        found = [*dask_worker.handlers, *dask_worker.plugins, *threading.enumerate()]
        found += [*sys.meta_path, *loaders, *os.listdir(dask_worker.local_directory)]
        found += [file.path for file in psutil.Process().open_files() if "shuffle-" in file.path]
        children = psutil.Process().children() if os.getpid() != client_pid else ()
        return [*ours(found), *dask_worker.state.tasks, *members, *map(str, children)]

    client_pid, entry_points_name = os.getpid(), worker_entry_points.__name__
    on_workers = [each for found in client.run(on_worker).values() for each in found]
    return [*client.run_on_scheduler(on_scheduler), *on_workers, *ours(threading.enumerate())]


@pytest.fixture(scope="session")
def _shared_processes(tmp_path_factory):
    with DaskProcesses(tmp_path_factory.mktemp("cluster")) as processes:
        yield processes


@pytest.fixture
def cluster(_shared_processes):
    """Two one-thread workers, shared between tests. Each test must leave no trace on them."""
    for worker in _shared_processes.workers.values():
        if not set(HOSTS[:2]).intersection(worker.process.args):
            worker.kill()
    yield _shared_processes.on_hosts(HOSTS[:2])
    _shared_processes.assert_clean()


@pytest.fixture
def empty_cluster(tmp_path_factory):
    """A scheduler for one test, which adds the workers."""
    with DaskProcesses(tmp_path_factory.mktemp("cluster")) as processes:
        yield processes
