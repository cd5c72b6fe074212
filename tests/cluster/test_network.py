"""Three hosts that share only a network: each is a network namespace with a private folder."""

import json
import shutil
import subprocess
import sys
import uuid
from contextlib import ExitStack

import pytest
from support.dask_processes import WITH_SUPPORT, DaskProcesses
from support.gates import eventually
from support.numbers_job import ANSWER
from support.requirements import require

# These addresses exist only inside the namespaces, which have no way out.
HUB, *HOSTS = (f"192.0.2.{number}" for number in range(1, 5))
PRIVATE_FOLDER = ["sh", "-c", 'mkdir local && mount -t tmpfs none local && exec "$@"', "sh"]
CLIENT = """
import json, pathlib, sys
from distributed import Client
from support.gates import Gate
from support.numbers_job import attempts, numbers_job

gate, client = Gate(pathlib.Path(sys.argv[1])), Client(scheduler_file=sys.argv[2])
client.wait_for_workers(3)
result = numbers_job(None, lambda _: gate.wait(), num_reducers=12).run(client)
rerun = [each.worker for each in attempts(result, "map", "discarded")]
pathlib.Path("result").write_text(json.dumps([sorted(result.records), result.counters, rerun]))
"""


def ip(words, check=True):
    return subprocess.run(["ip", *words.split()], check=check, capture_output=not check)


@pytest.fixture
def namespaces():
    """The name of each address's namespace. The hub has a bridge, to which each host is wired."""
    names = {address: f"mr-dask-{uuid.uuid4().hex[:8]}" for address in [HUB, *HOSTS]}
    hub = names[HUB]
    with ExitStack() as made:
        for name in names.values():
            can = shutil.which("ip") and not ip(f"netns add {name}", check=False).returncode
            require(can, "needs network namespaces: iproute2, and root")
            made.callback(ip, f"netns delete {name}")
            ip(f"-n {name} link set lo up")
        ip(f"-n {hub} link add wire type bridge")
        for number, host in enumerate(HOSTS):
            ip(f"-n {hub} link add port{number} type veth peer name wire netns {names[host]}")
            ip(f"-n {hub} link set port{number} master wire up")
        for address, name in names.items():
            ip(f"-n {name} address add {address}/24 dev wire")
            ip(f"-n {name} link set wire up")
        yield names


@pytest.mark.parametrize(
    "cuts",
    [["port0 nomaster"], [f"port{number} type bridge_slave isolated on" for number in (0, 1)]],
    ids=["from everyone", "from one other host"],
)
def test_a_host_that_is_cut_off_mid_shuffle_changes_nothing(namespaces, tmp_path, gate, cuts):
    inside = {address: ["ip", "netns", "exec", name] for address, name in namespaces.items()}
    with DaskProcesses(tmp_path, host=HUB, prefix=inside[HUB]) as cluster:
        for host in HOSTS:
            cluster.add_worker(host, prefix=inside[host] + PRIVATE_FOLDER)
        client = cluster.start(
            "client",
            [*inside[HUB], sys.executable, "-c", CLIENT, gate.folder, cluster.scheduler_file],
            PYTHONPATH=WITH_SUPPORT,
            DASK_MR_DASK__WORKER_TIMEOUT="3s",
        )
        gate.arrivals(3)
        assert not any(worker.shuffle_files() for worker in cluster.workers.values())
        for cut in cuts:
            ip(f"-n {namespaces[HUB]} link set {cut}")
        gate.open()
        eventually(lambda: client.process.poll() is not None)
        assert client.process.returncode == 0, client.log
    records, counters, rerun = json.loads((client.folder / "result").read_text())
    assert list(map(tuple, records)) == ANSWER
    assert counters["mapped"] == 240
    # Two hosts that miss only each other cost no map, as the third can reach both.
    assert {worker.split(":")[1] for worker in rerun} == (
        {f"//{HOSTS[0]}"} if len(cuts) == 1 else set()
    )
