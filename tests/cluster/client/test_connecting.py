"""The ways to name a cluster, and the kinds of worker that it can have."""

import datetime
import os
import random
from collections import defaultdict

import dask
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from distributed import Client, LocalCluster, Security
from support.dask_processes import HOSTS, DaskProcesses, leavings
from support.gates import Gate, eventually
from support.numbers_job import assert_right, numbers_job
from support.servers import free_port

from mr_dask import ClusterError, Job, Sum, UsageError
from mr_dask.formats import IterableInputFormat

IN_PROCESS = {
    "processes": False,
    "dashboard_address": "127.0.0.1:0",
    "worker_dashboard_address": "127.0.0.1:0",
}


@pytest.mark.parametrize("name", ["address", "scheduler_file", "client"])
def test_a_remote_scheduler_is_reached_by(cluster, name):
    assert_right(result := numbers_job().run(getattr(cluster, name)))
    assert {task.worker for task in result.tasks} == set(cluster.connected())
    assert cluster.client.status == "running"


def test_the_current_client_is_the_default(cluster):
    with Client(cluster.address):
        assert_right(result := numbers_job().run())
    assert {task.worker for task in result.tasks} == set(cluster.connected())


@pytest.mark.parametrize(
    "where", [{}, {"protocol": "tcp", "host": "127.0.0.1"}], ids=["inproc", "tcp"]
)
def test_a_cluster_object_may_have_its_workers_in_this_process(where):
    with LocalCluster(n_workers=2, threads_per_worker=2, **where, **IN_PROCESS) as cluster:
        assert_right(numbers_job().run(cluster))
        with Client(cluster, set_as_default=False) as client:
            eventually(lambda: not leavings(client))


def test_an_address_where_nothing_listens_is_explained():
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "0.3s"}),
        pytest.raises(ClusterError, match="Cannot reach the scheduler at tcp://"),
    ):
        numbers_job().run(f"tcp://127.0.0.1:{free_port()}")


@pytest.mark.parametrize("scheduler", ["threads", 4])
def test_something_that_is_no_scheduler_is_refused(scheduler):
    with pytest.raises(UsageError, match="Give an address"):
        numbers_job().run(scheduler)


def make_security(folder):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test")])
    day = datetime.timedelta(days=1)
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    (folder / "cert").write_bytes(draft.sign(key, hashes.SHA256()).public_bytes(pem))
    (folder / "key").write_bytes(key.private_bytes(pem, form, serialization.NoEncryption()))
    cert, key = str(folder / "cert"), str(folder / "key")
    return Security(
        require_encryption=True, tls_ca_file=cert, tls_client_cert=cert, tls_client_key=key
    )


@pytest.mark.compatibility
def test_workers_of_several_threads_shuffle_over_tls(tmp_path, gate):
    with DaskProcesses(tmp_path, security=make_security(tmp_path)) as cluster:
        cluster.on_hosts(HOSTS[:2], threads=3)
        running = numbers_job(lambda _: gate.wait(), maps=12).submit(cluster.client)
        gate.arrivals(6)
        gate.open()
        assert_right(result := running.wait_for_completion(60))
        assert all(task.worker.startswith("tls://") for task in result.tasks)
        cluster.assert_clean()
        assert_right(numbers_job().submit(cluster.client, detach=True).wait_for_completion(60))


@pytest.mark.parametrize("budget", ["8KiB", "64MiB"])
def test_map_output_crosses_the_network_in_pages_at_any_budget(cluster, budget):
    chance = random.Random(budget)
    pairs = [(chance.randrange(500), chance.randbytes(100)) for _ in range(3000)]
    expected = defaultdict(list)
    for key, value in pairs:
        expected[key].append(value)
    job = Job(IterableInputFormat(pairs, 6), None, lambda k, xs: [(k, list(xs))], num_reducers=2)
    with dask.config.set({"mr-dask.task-memory": budget}):
        result = job.run(cluster.client)
    assert dict(result.records) == expected
    assert {task.worker for task in result.tasks if task.kind == "map"} == set(cluster.connected())
    assert (result.counters["SPILLS"] > 6) == (budget != "64MiB")


def test_keys_group_alike_on_workers_with_different_hash_seeds(cluster):
    assert len(set(cluster.client.run(lambda: os.environ["PYTHONHASHSEED"]).values())) == 2
    keys = ["k", b"k", None, ("k", None)]
    source = IterableInputFormat([(key, 1) for key in keys] * 6, 6)
    result = Job(source, None, Sum(), num_reducers=5).run(cluster.client)
    assert len(result.records) == 4
    assert dict(result.records) == dict.fromkeys(keys, 6)


def test_an_adaptive_cluster_grows_from_nothing_and_shrinks_without_losing_output(gate):
    def in_map(task):
        if task.partition < 2:
            gate.wait()

    with LocalCluster(n_workers=0, threads_per_worker=1, **IN_PROCESS) as cluster:
        cluster.adapt(minimum=0, maximum=2, interval="50ms", wait_count=4, target_duration="0.1s")
        late = Gate(gate.folder.with_name("late"))
        job = numbers_job(in_map, lambda _: late.wait(), num_reducers=1)
        running = job.submit(cluster)
        gate.arrivals(2)
        gate.open()
        reducing = late.arrivals()
        eventually(lambda: list(cluster.scheduler.workers) == reducing)
        late.open()
        assert_right(result := running.wait_for_completion(60))
        assert len(result.attempts) == len(result.tasks)
        eventually(lambda: not cluster.scheduler.workers)
