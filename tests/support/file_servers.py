"""Servers on loopback that are only read, each of a local folder: SFTP, FTP and HTTP."""

import getpass
import os
import shutil
import socket
import subprocess
import sys
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.requirements import require
from support.servers import free_port, running, wait_until_ready

SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
FTP_PASSWORD = "dummy-password"
WEB_SERVER = """
import sys
from aiohttp import web
app = web.Application()
app.router.add_static("/", sys.argv[1])
web.run_app(app, host="127.0.0.1", port=int(sys.argv[2]))
"""


@dataclass(frozen=True)
class FileServer:
    """`url` gives what lies in `root`."""

    url: str
    root: Path
    storage_options: dict

    def new_folder(self):
        (self.root / (name := uuid.uuid4().hex)).mkdir()
        return f"{self.url}/{name}"

    def on_disk(self, url):
        return self.root / url.removeprefix(f"{self.url}/")


@contextmanager
def listening(name, command, port):
    def is_ready():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with running(list(map(str, command))) as process:
        wait_until_ready(name, is_ready, [process])
        yield


@pytest.fixture(scope="session")
def sftp(tmp_path_factory):
    """OpenSSH, which lets in only a key that is made here, and runs nothing but SFTP."""
    require(SSHD, "needs: apt-get install openssh-server")
    home, root, port = tmp_path_factory.mktemp("sshd"), tmp_path_factory.mktemp("sftp"), free_port()
    for key in ("host", "user"):
        subprocess.run(
            ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", home / key], check=True
        )
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # Its service would have made this.
    (home / "config").write_text(
        f"""
        ListenAddress 127.0.0.1:{port}
        HostKey {home}/host
        AuthorizedKeysFile {home}/user.pub
        AuthenticationMethods publickey
        StrictModes no
        PidFile none
        DisableForwarding yes
        Subsystem sftp internal-sftp
        ForceCommand internal-sftp -R
        """
    )
    options = {"key_filename": str(home / "user"), "look_for_keys": False, "allow_agent": False}
    with listening("sshd", [SSHD, "-D", "-e", "-f", home / "config"], port):
        yield FileServer(f"sftp://{getpass.getuser()}@127.0.0.1:{port}{root}", root, options)


@pytest.fixture(scope="session")
def ftp(tmp_path_factory):
    root, port = tmp_path_factory.mktemp("ftp"), free_port()
    command = [sys.executable, "-m", "pyftpdlib", "-i", "127.0.0.1", "-p", port, "-d", root]
    with listening("pyftpdlib", [*command, "-u", "me", "-P", FTP_PASSWORD], port):
        yield FileServer(f"ftp://me:{FTP_PASSWORD}@127.0.0.1:{port}", root, {})


@pytest.fixture(scope="session")
def http(tmp_path_factory):
    root, port = tmp_path_factory.mktemp("http"), free_port()
    with listening("aiohttp", [sys.executable, "-c", WEB_SERVER, root, port], port):
        yield FileServer(f"http://127.0.0.1:{port}", root, {})
