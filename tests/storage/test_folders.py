"""Listing through s3fs. MinIO cannot hold some keys that S3 can, so a small server stands in."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

from mr_dask import InputError
from mr_dask.formats import TextInputFormat

FOLDERS = [f"t/dt={day:03}" for day in range(100)]


class Bucket(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.sizes, self.requests, self.before_listing = {}, [], lambda prefix: None

    def listed(self, paths, **options):
        endpoint = f"http://127.0.0.1:{self.server_port}"
        storage = {"anon": True, "endpoint_url": endpoint}
        urls = [f"s3://bucket/{path}" for path in paths.split()]
        files = TextInputFormat(urls, storage_options=storage, **options).list_files()
        return [file.path.removeprefix("s3://bucket/") for file in files]


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        size = self.server.sizes.get(unquote(self.path).removeprefix("/bucket/"))
        self.send_response(404 if size is None else 200)
        self.send_header("Content-Length", size or 0)
        self.end_headers()

    def do_GET(self):
        query = dict(parse_qsl(urlsplit(self.path).query))
        prefix, items = query.get("prefix", ""), {}
        self.server.before_listing(prefix)
        for key, size in sorted(self.server.sizes.items()):
            name, slash, _ = key.removeprefix(prefix).partition("/")
            if key.startswith(prefix) and slash and "delimiter" in query:
                items[f"<CommonPrefixes><Prefix>{prefix}{name}/</Prefix></CommonPrefixes>"] = None
            elif key.startswith(prefix):
                items[f"<Contents><Key>{key}</Key><Size>{size}</Size></Contents>"] = None
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"<ListBucketResult>{''.join(items)}</ListBucketResult>".encode())

    def log_message(self, *arguments):
        self.server.requests.append(self.path)


@pytest.fixture
def bucket(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with Bucket() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_an_empty_object_does_not_hide_the_folder_of_its_name(bucket):
    bucket.sizes = {"d/logs": 0, "d/logs/": 0, "d/logs/a.txt": 2, "d/empty": 0}
    for paths in ("d/logs", "d/logs/", "d/logs/*.txt", "d/l*", "d/*/a.txt"):
        assert bucket.listed(paths) == ["d/logs/a.txt"]
    assert bucket.listed("d", recursive=True) == ["d/empty", "d/logs/a.txt"]
    assert bucket.listed("d/empty") == ["d/empty"]


def test_an_object_with_data_and_a_folder_of_its_name_are_refused(bucket):
    bucket.sizes = {"d/logs": 2, "d/logs/a.txt": 2}
    with pytest.raises(InputError, match="d/logs is both an object with data and a folder"):
        bucket.listed("d", recursive=True)


def test_a_key_with_a_doubled_slash_is_refused_wherever_it_would_be_missed(bucket):
    bucket.sizes = {"d/s//a.txt": 2, "d/s/b.csv": 2}
    for paths in ("d", "d/s", "d/s/*.txt", "d/**/a.txt"):
        with pytest.raises(InputError, match=r"s3://bucket/d/s//a\.txt has a doubled slash"):
            bucket.listed(paths, recursive=True)
    assert bucket.listed("d/s/*.csv d/s//a.txt") == ["d/s/b.csv", "d/s//a.txt"]


@pytest.mark.parametrize("paths", ["t", "t/dt=*", "t/**/*"])
def test_a_hundred_small_folders_are_listed_in_one_request(bucket, paths):
    keys = [f"{folder}/{name}" for folder in FOLDERS for name in ("a", "h=1/b", "_hidden/c")]
    bucket.sizes = dict.fromkeys(keys, 2) | {"t/": 0, "t/dt=001/": 0, "t/dt=001/h=1": 0}
    bucket.sizes |= {"t/dt=empty/": 0, "t-other/a": 2}
    assert bucket.listed(paths, recursive=True) == [key for key in keys if "_" not in key]
    assert len(bucket.requests) <= 6


@pytest.mark.parametrize(
    ("key", "problem"),
    [("t/dt=007//a", "doubled slash"), ("t/dt=007/a/b", "both an object with data and a folder")],
)
def test_listing_many_folders_at_once_misses_no_awkward_key(bucket, key, problem):
    bucket.sizes = {f"{folder}/a": 2 for folder in FOLDERS[:20]} | {key: 2}
    with pytest.raises(InputError, match=problem):
        bucket.listed("t", recursive=True)


@pytest.mark.parametrize(
    ("paths", "most_requests"),
    [("t", 104), ("t/dt=*/*", 106), (" ".join(FOLDERS), 301)],
    ids=["parent", "glob", "each"],
)
def test_a_hundred_full_folders_are_listed_fifty_at_a_time(
    bucket, paths, most_requests, monkeypatch
):
    monkeypatch.setattr("mr_dask.storage.s3.KEYS_PER_LISTING", 10)
    bucket.sizes = {f"{folder}/a": 2 for folder in FOLDERS}
    fifty = threading.Barrier(50, timeout=20)

    def wait_for_others(prefix):
        if "dt=0" in prefix:
            with suppress(threading.BrokenBarrierError):
                fifty.wait()

    bucket.before_listing = wait_for_others
    assert bucket.listed(paths, recursive=True) == list(bucket.sizes)
    assert not fifty.broken
    assert len(bucket.requests) <= most_requests
