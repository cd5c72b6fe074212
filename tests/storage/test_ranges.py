import gzip
import io
import os
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

import fsspec
import pytest
from support.reading import attempt_with, plan_of, read_all, values_of, written

from mr_dask import BlockLocation, InputError, MapReduceError, register_block_locations
from mr_dask.core.attempt import AttemptCancelled
from mr_dask.core.sizes import KIB, MIB
from mr_dask.formats import CombineFileInputFormat, CsvInputFormat, TextInputFormat
from mr_dask.protocol.reading import read_split
from mr_dask.storage import block_locations, ranges

pytestmark = pytest.mark.compatibility

LINES = [f"{number:099}" for number in range(36_000)]
DATA = "".join(f"{line}\n" for line in LINES).encode()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        web, body = self.server, self.server.body
        body = body[self.path.rpartition("?")[2]] if isinstance(body, dict) else body
        if "missing" in self.path:
            return self.send_error(404)
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        fault = web.faults.pop(0) if web.faults and (not asked or asked[2] != "0") else None
        if fault == "busy":
            return self.send_error(503)
        if asked and web.obeys_range:
            start, last = map(int, asked.groups())
            if start >= len(body):
                return self.send_error(416)
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {start}-{last}/{len(body)}")
            body = b"DataNode error" if fault == "noise" else body[start : last + 1]
            if start > 0:
                web.asked_ahead.set()
        else:
            self.send_response(200)
        if web.gives_length:
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return self.wfile.write(body[:-9] if fault == "cut" else body)

    def log_message(self, *message):
        pass


@pytest.fixture
def web(monkeypatch):
    monkeypatch.setattr(ranges, "_RETRY_DELAYS", (0, 0, 0))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.body, server.faults, server.asked_ahead = DATA, [], threading.Event()
        server.obeys_range = server.gives_length = True
        server.handle_error = lambda *request: None  # A probe hangs up without reading.
        server.url = f"http://127.0.0.1:{server.server_port}/in.txt"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture(params=["local", "memory", "s3", "hdfs"])
def store(request, tmp_path):
    """A folder's URL, its storage options, and a way to put a file in it."""
    folder, options = str(tmp_path), {}
    if request.param == "memory":
        folder = f"memory:/{tmp_path}"
    elif request.param != "local":
        server = request.getfixturevalue(request.param)
        folder, options = server.new_folder(), server.storage_options

    def put(name, data):
        with fsspec.open(f"{folder}/{name}", "wb", **options) as file:
            file.write(data)

    return folder, options, put


def test_each_split_fetches_little_more_than_itself(store):
    folder, options, put = store
    put("in.txt", DATA)
    put("_hidden", b"x")
    text = TextInputFormat(f"{folder}/*.{{txt,log}}", block_size="1MiB", storage_options=options)
    lines, splits = [], plan_of(text).splits
    assert [split.path for split in splits] == [f"{folder}/in.txt"] * 4
    for split in splits:
        with attempt_with() as attempt:
            lines += [line for _, line in read_split(text, split)]
        assert split.length <= attempt.counters["BYTES_READ"] <= split.length + 16 * KIB
    assert lines == LINES


@pytest.mark.parametrize("new", [b"longer\n", b"b\n"])
def test_a_file_replaced_after_planning_is_an_error(store, new):
    folder, options, put = store
    put("in", b"a\n")
    if os.path.isdir(folder):
        os.utime(f"{folder}/in", (0, 0))
    text = TextInputFormat(folder, storage_options=options)
    (split,) = plan_of(text).splits
    put("in", new)
    with pytest.raises(InputError, match="/in: input changed since planning"):
        read_split(text, split)


def test_a_file_that_changes_while_it_is_read_is_an_error(store):
    folder, options, put = store
    put("in", DATA)
    if os.path.isdir(folder):
        os.utime(f"{folder}/in", (0, 0))
    (split,) = plan_of(TextInputFormat(folder, block_size="1GiB", storage_options=options)).splits
    records = split.records()
    next(records)
    put("in", DATA.replace(b"0", b"1"))
    with pytest.raises(InputError, match="input changed"):
        list(records)


def test_a_file_removed_after_planning_is_an_error(tmp_path):
    text = TextInputFormat(path := written(tmp_path / "in", b"a"))
    (split,) = plan_of(text).splits
    path.unlink()
    with pytest.raises(InputError, match=r"input changed.*gone"):
        read_split(text, split)


def test_a_remote_gzip_file_splits(store, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    folder, options, put = store
    put("in.gz", gzip.compress(DATA, 1))
    text = TextInputFormat(folder, block_size="1MiB", storage_options=options)
    assert len(plan_of(text).splits) == 4
    assert values_of(text) == LINES


def test_a_cancelled_attempt_stops_at_its_next_read(tmp_path):
    (split,) = plan_of(TextInputFormat(written(tmp_path / "in", DATA))).splits
    with attempt_with() as attempt:
        records = split.records()
        next(records)
        attempt.cancelled = True
        with pytest.raises(AttemptCancelled):
            list(records)
    assert 0 < attempt.bytes_done <= MIB


@pytest.mark.parametrize("obeys_range", [True, False])
@pytest.mark.parametrize("gives_length", [True, False])
def test_any_web_server_gives_each_line_once(web, obeys_range, gives_length):
    web.obeys_range, web.gives_length = obeys_range, gives_length
    text = TextInputFormat(web.url, block_size="1MiB")
    splits = plan_of(text).splits
    assert len(splits) == (4 if obeys_range else 1)
    assert values_of(text) == LINES
    with splits[0].open() as stream:
        stream.seek(-100, io.SEEK_END)
        assert stream.read() == DATA[-100:]
        stream.seek(100)
        assert stream.read(100) == DATA[100:200]


def test_an_empty_file_on_the_web_has_no_records(web):
    web.body = b""
    assert read_all(TextInputFormat(web.url)) == []


def test_the_next_range_is_fetched_while_this_one_is_mapped(web):
    records = plan_of(TextInputFormat(web.url)).splits[0].records()
    next(records)
    assert web.asked_ahead.wait(30)


def test_passing_errors_and_ranges_of_the_wrong_length_are_tried_again(web):
    web.faults = ["busy", "noise", "cut"]
    assert values_of(TextInputFormat(web.url)) == LINES
    assert web.faults == []


def test_a_download_that_breaks_off_is_not_a_short_file(web):
    web.obeys_range, web.faults = False, ["cut"]
    with pytest.raises(OSError, match="cannot be read"):
        read_all(TextInputFormat(web.url))


def test_csv_files_whose_urls_differ_only_in_the_query_keep_their_own_headers(web):
    web.body = {"id=1": b"a\n1\n2\n", "id=2": b"b\n3\n4\n"}
    tables = CsvInputFormat([f"{web.url}?{query}" for query in web.body], block_size=3)
    assert values_of(tables) == [{"a": "1"}, {"a": "2"}, {"b": "3"}, {"b": "4"}]


@pytest.mark.parametrize("secret", ["hush", "hush/hush+"])
def test_keys_in_an_s3_url_are_refused_and_not_shown(s3, secret):
    url = s3.new_folder().replace("://", f"://key:{secret}@")
    text = TextInputFormat(url, storage_options=s3.storage_options)
    with pytest.raises(MapReduceError, match="storage_options") as raised:
        plan_of(text)
    assert "hush" not in f"{text!r}{raised.value}"


@pytest.mark.parametrize("query", ["token=hush", "hush"])
def test_no_plan_or_error_shows_a_urls_token(web, query):
    text = TextInputFormat(f"{web.url}?{query}")
    plan = plan_of(text)
    web.faults = ["busy"] * 9
    with pytest.raises(OSError, match=r"in\.txt cannot be read.*503") as unreadable:
        read_all(text)
    with pytest.raises(InputError, match="missing does not exist") as missing:
        plan_of(TextInputFormat(f"{web.url}/missing?{query}"))
    assert "hush" not in f"{text!r}{plan.to_json()}{plan.splits}{unreadable.value}{missing.value}"


def test_wrong_s3_credentials_are_reported_and_not_shown(s3):
    options = {**s3.storage_options, "secret": "hush-hush"}
    with pytest.raises(InputError, match=r"cannot be listed.*\n.*storage_options") as raised:
        plan_of(TextInputFormat(s3.new_folder(), storage_options=options))
    assert "hush" not in str(raised.value)


def test_hdfs_gives_its_own_block_size_and_hosts(hdfs):
    with fsspec.open(url := f"{hdfs.new_folder()}/in", "wb") as file:
        file.write(DATA)
    plan = plan_of(TextInputFormat(url))
    assert [split.start for split in plan.splits] == list(range(0, len(DATA), hdfs.block_size))
    assert all(len(split.hosts) == 1 and split.hosts[0] in hdfs.hosts for split in plan.splits)
    assert plan.remote_bytes == 0


def test_hdfs_sends_little_more_than_the_split(hdfs):
    with fsspec.open(url := f"{hdfs.new_folder()}/in", "wb") as file:
        file.write(DATA)
    text, sent = TextInputFormat(url), []
    split = plan_of(text).splits[0]
    hooks = {"response": [lambda response, **_: sent.append(len(response.content))]}
    with mock.patch.object(split.file._location.fs.session, "hooks", hooks):
        read_split(text, split)
    assert split.length < sum(sent) < split.length + 32 * KIB


def test_small_files_on_hdfs_are_combined_by_host(hdfs):
    folder = hdfs.new_folder()
    for number in range(8):
        with fsspec.open(f"{folder}/{number}", "wb") as file:
            file.write(b"%d" % number)
    combined = CombineFileInputFormat(TextInputFormat(folder))
    plan = plan_of(combined, 1)
    assert (plan.remote_bytes, len(plan.splits) <= len(hdfs.hosts)) == (0, True)
    assert sorted(values_of(combined)) == list("01234567")


def test_a_newer_webhdfs_is_asked_in_the_documented_way(web):
    web.body = (
        b'{"BlockLocations": {"BlockLocation": [{"offset": 0, "length": 5, "hosts": ["a", "b"]}]}}'
    )
    fs = fsspec.filesystem("webhdfs", host="127.0.0.1", port=web.server_port)
    assert block_locations._ask_webhdfs(fs, "/in") == [BlockLocation(0, 5, ("a", "b"))]


def test_another_filesystem_can_register_its_block_locations(tmp_path, monkeypatch):
    monkeypatch.setattr(block_locations, "_providers", {})
    register_block_locations("file", lambda fs, path: [BlockLocation(0, fs.size(path), ["here"])])
    (split,) = plan_of(TextInputFormat(written(tmp_path / "in", b"a"))).splits
    assert split.hosts == ("here",)
