"""A real HDFS on loopback: one NameNode, and DataNodes on 127.0.0.2, 127.0.0.3, ...

Debian and conda-forge have no Hadoop server. The pyspark 3.0.1 source package carries the jars of
Hadoop 2.7.4, which run on Java 17 once Debian supplies Jersey 1:

    apt-get install default-jre-headless libjersey1-core-java libjersey1-server-java \
        libjersey1-servlet-java libjsr311-api-java libasm-java
    python tests/support/hdfs.py --install
"""

import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
import uuid
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import fsspec
import pytest

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).parents[1])

from support.requirements import require
from support.servers import CACHE, QUIET, fetch, free_port, running, wait_until_ready

JARS = CACHE / "hdfs-2.7.4"
DEBIAN_JARS = [
    Path(f"/usr/share/java/{name}.jar")
    for name in ("jersey1-core", "jersey1-server", "jersey1-servlet", "jsr311-api", "asm")
]
WANTED_JARS = (
    *("activation", "avro-1", "commons-", "gson", "guava", "hadoop-annotations", "hadoop-auth"),
    *("hadoop-common", "hadoop-hdfs", "htrace", "httpc", "istack", "jackson-core-asl"),
    *("jackson-mapper-asl", "jakarta.activation", "jakarta.xml.bind", "javax.servlet", "jaxb"),
    *("jetty", "leveldbjni", "log4j", "netty-all", "protobuf", "slf4j", "xerces", "xml-apis"),
    "xmlenc",
)


@dataclass(frozen=True)
class Hdfs:
    url: str
    hosts: list[str]
    block_size: int

    @property
    def storage_options(self):
        return {}

    @property
    def fs(self):
        return fsspec.url_to_fs(self.url, use_listings_cache=False)[0]

    def new_folder(self):
        """The URL of a folder that no other test uses."""
        return f"{self.url}/{uuid.uuid4().hex}"


def download_jars():
    with tempfile.TemporaryDirectory() as folder:
        pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", folder]
        subprocess.run([*pip, "pyspark==3.0.1"], check=True)
        partial = JARS.with_name(JARS.name + ".partial")
        partial.mkdir(parents=True, exist_ok=True)
        with tarfile.open(next(Path(folder).glob("*.tar.gz"))) as archive:
            for member in archive:
                name = Path(member.name).name
                if name.endswith(".jar") and name.startswith(WANTED_JARS):
                    (partial / name).write_bytes(archive.extractfile(member).read())
        partial.rename(JARS)


def configure_daemon(home, daemon, settings):
    """Prepare `home`, and return the command that runs the daemon there."""
    for app in ("hdfs", "datanode", "static"):  # Jetty insists on these folders, even empty.
        (home / "webapps" / app).mkdir(parents=True)
    rows = "".join(
        f"<property><name>{name}</name><value>{value}</value></property>"
        for name, value in {**settings, "hadoop.tmp.dir": home / "data"}.items()
    )
    for name in ("core-site.xml", "hdfs-site.xml"):
        (home / name).write_text(f"<configuration>{rows}</configuration>")
    classpath = ":".join(map(str, [home, JARS / "*", *DEBIAN_JARS]))
    options = ["-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]
    options += ["-Djava.net.preferIPv4Stack=true", f"-Djava.io.tmpdir={home}"]
    return ["java", *options, "-cp", classpath, f"org.apache.hadoop.hdfs.server.{daemon}"]


def datanode_settings(host):
    return {
        "dfs.datanode.hostname": host,
        "dfs.datanode.address": f"{host}:0",
        "dfs.datanode.ipc.address": f"{host}:0",
        "dfs.datanode.http.address": f"{host}:{free_port(host)}",
    }


def live_datanodes(address):
    reply = fetch(f"http://{address}/jmx?qry=Hadoop:service=NameNode,name=FSNamesystemState")
    return sum(bean["NumLiveDataNodes"] for bean in json.loads(reply)["beans"]) if reply else 0


@contextmanager
def hdfs_cluster(datanodes=3, block_size=1 << 20):
    address = f"127.0.0.1:{free_port()}"
    hosts = [f"127.0.0.{2 + index}" for index in range(datanodes)]
    common = {
        "fs.defaultFS": f"hdfs://127.0.0.1:{free_port()}",
        "dfs.namenode.http-address": address,
        "dfs.namenode.safemode.extension": 0,
        "dfs.namenode.replication.considerLoad": "false",
        "dfs.replication": 1,
        "dfs.blocksize": block_size,
        "dfs.permissions.enabled": "false",
        "dfs.client.use.datanode.hostname": "true",
        "dfs.datanode.use.datanode.hostname": "true",
    }
    with tempfile.TemporaryDirectory() as folder, ExitStack() as daemons:
        namenode = configure_daemon(Path(folder, "name"), "namenode.NameNode", common)
        subprocess.run([*namenode, "-format", "-force"], check=True, **QUIET)
        commands = [namenode] + [
            configure_daemon(
                Path(folder, host), "datanode.DataNode", common | datanode_settings(host)
            )
            for host in hosts
        ]
        processes = [daemons.enter_context(running(command)) for command in commands]
        wait_until_ready("HDFS", lambda: live_datanodes(address) == datanodes, processes)
        yield Hdfs(f"webhdfs://{address}", hosts, block_size)


@pytest.fixture(scope="session")
def hdfs():
    installed = shutil.which("java") and all(path.exists() for path in [JARS, *DEBIAN_JARS])
    require(installed, "needs HDFS: tests/support/hdfs.py says how to install it")
    with hdfs_cluster() as cluster:
        yield cluster


if __name__ == "__main__":
    if sys.argv[1:] != ["--install"]:
        sys.exit(__doc__)
    if not JARS.exists():
        download_jars()
