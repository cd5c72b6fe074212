"""Writes an output the way a job does, with no cluster, on any kind of store."""

import itertools
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import fsspec
import pyarrow.fs
import pytest
from fsspec.implementations.arrow import ArrowFSWrapper

from mr_dask.core.attempt import Attempt
from mr_dask.core.context import TaskContext
from mr_dask.formats import TextInputFormat, TextOutputFormat
from mr_dask.storage.location import locate
from support.proxy import Proxy
from support.reading import values_of, written

_serials = itertools.count()


class Run:
    """One run's committer, and the attempts that write for it."""

    def __init__(self, output):
        self.output = output
        self.id = uuid.uuid4().hex
        self.committer = output._create_committer(self.id)

    def attempt(self, pairs, partition=0):
        """Returns the receipt."""
        with Attempt(self.id, f"r-{partition:05}", next(_serials)).as_current():
            return self.output._write_attempt(pairs, TaskContext(partition=partition))

    def commit(self, *receipts, **counters):
        return self.committer.commit(receipts, counters)


@contextmanager
def claimed(output, inputs=()):
    run = Run(output)
    try:
        run.committer.claim(inputs)
        yield run
    finally:
        run.committer.release()


def write_parts(output, *parts):
    """Commit one part for each list of pairs. Returns the files' URLs."""
    with claimed(output) as run:
        return run.commit(*map(run.attempt, parts, itertools.count()))


@dataclass(frozen=True)
class Place:
    """A folder of a test's own. Outputs are named relative to it."""

    kind: str
    url: str
    storage_options: dict
    # The same folder on this machine's disk, if that is where its server keeps it.
    on_disk: Path | None = None
    proxy: Proxy | None = None

    def __truediv__(self, name):
        return locate(self.url, self.storage_options) / name

    def inside(self, name):
        on_disk = self.on_disk and self.on_disk / str(name)
        return Place(self.kind, f"{self.url}/{name}", self.storage_options, on_disk, self.proxy)

    def output(self, name="out", **options):
        url = f"{self.url}/{name}"
        return TextOutputFormat(url, storage_options=self.storage_options, **options)

    def input(self, name="out", **options):
        return TextInputFormat(
            f"{self.url}/{name}", storage_options=self.storage_options, **options
        )

    def lines(self, name="out"):
        return values_of(self.input(name))

    def put(self, name, data):
        if self.on_disk:
            written(self.on_disk / name, data)
        else:
            file = self / name
            file.fs.pipe_file(file.path, data)

    def remove(self, name):
        file = locate(self.on_disk / name) if self.on_disk else self / name
        file.fs.rm_file(file.path)

    def get(self, name):
        file = self / name
        return file.fs.cat_file(file.path)

    def tree(self):
        """Every file, and every empty folder, by relative path."""
        root = locate(self.url, self.storage_options)
        paths = root.fs.find(root.path, withdirs=self.kind in ("local", "hdfs"))
        parents = {path.rpartition("/")[0] for path in paths} | {root.path}
        return sorted(path[len(root.path) + 1 :] for path in paths if path not in parents)


class ArrowDisk(ArrowFSWrapper):
    """The local disk, through the wrapper by which hdfs:// reaches pyarrow's HDFS client."""

    protocol = "arrow"

    def __init__(self, **options):
        super().__init__(pyarrow.fs.LocalFileSystem(), **options)


@pytest.fixture(params=["local", "s3"])
def place(request, tmp_path):
    if request.param == "local":
        return Place("local", str(tmp_path), {}, tmp_path)
    if request.param == "proxied-s3":
        s3, proxy = map(request.getfixturevalue, ("s3", "s3_proxy"))
        # What botocore would retry by itself is left to us.
        options = {
            "endpoint_url": proxy.endpoint,
            "config_kwargs": {"retries": {"max_attempts": 0}},
        }
        return Place("s3", s3.new_folder(), s3.storage_options | options, proxy=proxy)
    if request.param == "arrow":
        fsspec.register_implementation("arrow", ArrowDisk, clobber=True)
        return Place("arrow", f"arrow://{tmp_path}", {}, tmp_path)
    if request.param == "memory":
        return Place("memory", f"memory://{uuid.uuid4().hex}", {})
    server = request.getfixturevalue(request.param)
    url = server.new_folder()
    on_disk = server.on_disk(url) if hasattr(server, "on_disk") else None
    return Place(request.param, url, server.storage_options, on_disk)


def on(*kinds):
    """Runs a test that takes `place` on these kinds of store, and not on a disk and S3."""
    return pytest.mark.parametrize("place", kinds, indirect=True)
