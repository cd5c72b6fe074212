"""Google Cloud Storage on loopback: PyPI's gcp-storage-emulator."""

import os
import sys
import tempfile
import uuid
from dataclasses import dataclass
from unittest import mock

import pytest

from support.servers import fetch, free_port, running, wait_until_ready

BUCKET = "tests"
# Without these, gcsfs asks Google's own hosts about the machine and the bucket.
OFFLINE = {"NO_GCE_CHECK": "true", "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false"}


@dataclass(frozen=True)
class Gcs:
    endpoint: str

    @property
    def storage_options(self):
        return {"endpoint_url": self.endpoint, "token": "anon", "project": "tests"}

    def new_folder(self):
        return f"gs://{BUCKET}/{uuid.uuid4().hex}"


@pytest.fixture(scope="session")
def gcs():
    port = free_port()
    command = [sys.executable, "-m", "gcp_storage_emulator", "start", "--in-memory"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--default-bucket", BUCKET]
    with (
        mock.patch.dict(os.environ, OFFLINE),
        tempfile.TemporaryDirectory() as home,
        running(command, cwd=home) as process,
    ):
        server = Gcs(f"http://127.0.0.1:{port}")
        bucket = f"{server.endpoint}/storage/v1/b/{BUCKET}"
        wait_until_ready("The GCS emulator", lambda: fetch(bucket), [process])
        yield server
