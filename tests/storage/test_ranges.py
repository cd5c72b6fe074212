import gzip
import io
import re
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

import aiohttp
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
        if time.time() < web.busy_until:
            web.turned_away += 1
            self.send_response(429)
            self.send_header("Retry-After", web.retry_after)
            return self.end_headers()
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
        if web.encoding:
            self.send_header("Content-Encoding", web.encoding)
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
        server.busy_until = server.turned_away = server.encoding = 0
        server.obeys_range = server.gives_length = True
        server.handle_error = lambda *request: None  # A probe hangs up without reading.
        server.url = f"http://127.0.0.1:{server.server_port}/in.txt"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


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


def test_a_download_that_breaks_off_goes_on_where_it_was(web):
    web.obeys_range, web.faults = False, ["cut"]
    assert values_of(TextInputFormat(web.url)) == LINES


def test_a_download_that_always_breaks_off_is_not_a_short_file(web):
    web.obeys_range, web.faults = False, ["cut"] * 99
    with pytest.raises(OSError, match="cannot be read"):
        read_all(TextInputFormat(web.url))


def test_a_download_does_not_go_on_in_other_contents(web):
    web.obeys_range, web.faults = False, ["cut"]
    records = plan_of(TextInputFormat(web.url)).splits[0].records()
    next(records)
    web.body = b"1" + DATA[1:]
    with pytest.raises(InputError, match="input changed"):
        list(records)


def test_a_slow_mapper_outlasts_aiohttps_limit_on_a_download(web, monkeypatch):
    monkeypatch.setattr(aiohttp.client, "DEFAULT_TIMEOUT", aiohttp.ClientTimeout(total=0.5))
    web.obeys_range = False
    text = TextInputFormat(web.url, storage_options={"skip_instance_cache": True})
    with attempt_with() as attempt:
        records = plan_of(text).splits[0].records()
        next(records)
        time.sleep(0.7)
        assert sum(1 for _ in records) == len(LINES) - 1
    assert attempt.counters["BYTES_READ"] == len(DATA)


@pytest.mark.parametrize("as_date", [False, True])
def test_a_busy_server_is_left_alone_for_as_long_as_it_asks(web, as_date):
    web.busy_until = int(time.time()) + 2
    web.retry_after = formatdate(web.busy_until, usegmt=True) if as_date else "2"
    assert values_of(TextInputFormat(web.url)) == LINES
    assert web.turned_away == 1


def test_a_server_that_asks_for_an_hour_is_not_waited_for(web):
    web.busy_until, web.retry_after = time.time() + 3600, "3600"
    with pytest.raises(InputError, match="429"):
        plan_of(TextInputFormat(web.url))


@pytest.mark.parametrize("obeys_range", [True, False])
@pytest.mark.parametrize(("suffix", "layers"), [(".gz", 1), (".gz", 2), ("", 1)])
def test_gzip_as_the_content_encoding_is_decoded_once(web, suffix, layers, obeys_range):
    web.obeys_range, web.encoding = obeys_range, "gzip"
    for _ in range(layers):
        web.body = gzip.compress(web.body, 1)
    assert values_of(TextInputFormat(web.url + suffix)) == LINES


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
