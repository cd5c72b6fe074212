import gzip
import io
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from support.archives import warc_record as record
from support.reading import attempt_with, plan_of, read_all, read_skipping, written
from support.requirements import output_of
from warcio.archiveiterator import ArchiveIterator

from mr_dask import InputError
from mr_dask.formats import WarcInputFormat
from mr_dask.testing import check_input_format


def response(headers, body):
    block = b"HTTP/1.1 200 OK\r\n%b\r\n\r\n%b" % (headers, body)
    return record(block, b"response", b"WARC-Target-URI: http://localhost/\r\n")


def chunked(body):
    return b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)


PACKED = {"Transfer-Encoding": "chunked", "Content-Encoding": "gzip"}
PAGES = {
    "/plain": ({}, "<p>é</p>".encode() * 50),
    "/packed": (PACKED, chunked(gzip.compress(b"unpacked"))),
    "/another.warc": ({}, record(b"not one of the crawl's") * 20),
    "/empty": ({}, b""),
}


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        headers, body = PAGES[self.path]
        self.send_response(200)
        for name, value in (headers or {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture(scope="module")
def crawl(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crawl")
    with HTTPServer(("127.0.0.1", 0), Site) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        urls = [f"http://127.0.0.1:{server.server_port}{page}" for page in PAGES]
        options = ["--no-config", "--no-proxy", "--no-hsts", "-q", "-O-", "--warc-file=crawl"]
        try:
            output_of("wget", *options, *urls, cwd=folder)
        finally:
            server.shutdown()
    written(folder / "crawl.warc", gzip.decompress((folder / "crawl.warc.gz").read_bytes()))
    return folder


def by_warcio(data):
    for each in (records := ArchiveIterator(io.BytesIO(data))):
        value = {
            "type": each.rec_type,
            "uri": each.rec_headers["WARC-Target-URI"],
            "headers": dict(each.rec_headers.headers),
            "http_headers": each.http_headers and dict(each.http_headers.headers),
            "content": each.content_stream().read(),
        }
        yield records.get_record_offset(), value


@pytest.mark.parametrize("name", ["crawl.warc", "crawl.warc.gz"])
def test_a_crawl_by_wget_gives_what_warcio_gives(crawl, name):
    pairs = read_all(source := WarcInputFormat(crawl / name))
    assert pairs == list(by_warcio((crawl / "crawl.warc").read_bytes()))
    contents = [value["content"] for _, value in pairs if value["type"] == "response"]
    assert contents == [PAGES["/plain"][1], b"unpacked", PAGES["/another.warc"][1], b""]
    check_input_format(source, [97, 300, 1000, 3000])


def test_a_warc_inside_a_record_is_content_at_every_split_size(tmp_path):
    data = record(record(b"inner") * 2) + record(b"")
    source = WarcInputFormat(written(tmp_path / "in.warc", data))
    assert read_all(source) == list(by_warcio(data))
    check_input_format(source)


def test_a_plan_that_is_only_shown_reads_nothing(tmp_path):
    source = WarcInputFormat(written(tmp_path / "in.warc", b"x" * 100), block_size=10)
    assert len(plan_of(source, estimate=True).splits) == 10
    with pytest.raises(InputError, match="byte 0: this cannot be read as WARC"):
        plan_of(source)


@pytest.mark.parametrize("block_size", [40, 1000])
def test_a_file_that_is_cut_off_inside_a_record_fails(tmp_path, block_size):
    first = record(b"one")
    for length in range(1, len(first)):
        path = written(tmp_path / "in.warc", first + first[:length])
        with pytest.raises(InputError, match=f"byte {len(first)}: this cannot be read as WARC"):
            read_skipping(WarcInputFormat(path, block_size=block_size))


def test_a_wrong_length_or_a_cut_off_gzip_member_fails(tmp_path, crawl):
    short = written(tmp_path / "in.warc", record(b"four").replace(b": 4", b": 2") * 2)
    cut = written(tmp_path / "in.warc.gz", (crawl / "crawl.warc.gz").read_bytes()[:-5])
    for path in (short, cut):
        with pytest.raises(InputError, match="cannot be read"):
            read_skipping(WarcInputFormat(path))


def test_records_that_are_too_long_or_have_no_uri_are_bad(tmp_path):
    headers = b"Transfer-Encoding: chunked\r\nContent-Encoding: gzip"
    bomb = response(headers, chunked(gzip.compress(bytes(100_000))))
    bad = [record(bytes(1001)), bomb, record(b"HTTP/1.1 200 OK", b"response")]
    good = response(b"Set-Cookie: a\r\nSet-Cookie: b", b"kept")
    with attempt_with(max_record_size=1000):
        [(_, kept)], noted = read_skipping(
            WarcInputFormat(written(tmp_path / "in.warc", b"".join([*bad, good])))
        )
    assert (kept["http_headers"], kept["content"]) == ({"Set-Cookie": "a, b"}, b"kept")
    assert [each.offset for each in noted] == [0, len(bad[0]), len(bad[0] + bad[1])]
