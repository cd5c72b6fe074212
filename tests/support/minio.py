"""A real S3 server on loopback: MinIO, from conda-forge's minio-server package."""

import os
import shutil
import tempfile
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from unittest import mock

import fsspec
import pytest

from support.proxy import proxy_before
from support.requirements import require
from support.servers import CACHE, fetch, free_port, running, wait_until_ready

KEY = "dummy-access-key"
SECRET = "dummy-secret-key"
BUCKET = "tests"
BINARY = shutil.which("minio") or shutil.which(CACHE / "minio" / "bin" / "minio")


@dataclass(frozen=True)
class S3:
    endpoint: str

    @property
    def storage_options(self):
        return {"key": KEY, "secret": SECRET, "endpoint_url": self.endpoint}

    @property
    def fs(self):
        return fsspec.filesystem("s3", use_listings_cache=False, **self.storage_options)

    def new_folder(self):
        """The URL of a folder that no other test uses."""
        return f"s3://{BUCKET}/{uuid.uuid4().hex}"


@contextmanager
def minio_server():
    address = f"127.0.0.1:{free_port()}"
    settings = {
        "MINIO_ROOT_USER": KEY,
        "MINIO_ROOT_PASSWORD": SECRET,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
    }
    with (
        mock.patch.dict(os.environ, AWS_EC2_METADATA_DISABLED="true"),
        tempfile.TemporaryDirectory() as home,
        running(
            [BINARY, "server", "--quiet", "--address", address, f"{home}/data"],
            env={**os.environ, **settings, "HOME": home},
        ) as process,
    ):
        server = S3(f"http://{address}")
        health = f"{server.endpoint}/minio/health/cluster"
        wait_until_ready("MinIO", lambda: fetch(health) is not None, [process])
        server.fs.mkdir(BUCKET)
        yield server


@pytest.fixture(scope="session")
def s3():
    require(BINARY, f"needs MinIO: micromamba create -p {CACHE}/minio -c conda-forge minio-server")
    with minio_server() as server:
        yield server


@pytest.fixture
def s3_proxy(s3):
    with proxy_before(s3.endpoint) as proxy:
        yield proxy
