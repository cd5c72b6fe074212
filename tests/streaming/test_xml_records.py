import dask
import pytest
from support.reading import read_all

from mr_dask import InputError
from mr_dask.streaming.xml_records import MarkedInputFormat

READER = "-mapper cat -reducer NONE -inputreader 'StreamXmlRecordReader,"
PAGES = [b"<page>one</page>", b'<page id="2">\n\xff<<b/></page>', b"<page></page>"]


def test_a_mapper_gets_each_record_as_a_key(parts):
    data = b"<all><page>a\nb</page>between<page>c</page></all>"
    assert parts(READER + "begin=<page>,end=</page>,maxrec=5'", data) == [
        b"<page>a\t\nb</page>\t\n<page>c</page>\t\n"
    ]


def test_slowmatch_takes_patterns_and_passes_over_cdata(parts):
    data = b"<![CDATA[<p1>]]><p2><![CDATA[</p>]]></p><px></p>"
    line = READER + r"begin=<p\d>,end=</p>,slowmatch=true' --max-split-size 9B"
    assert parts(line, data) == [b"<p2><![CDATA[</p>]]></p>\t\n"]


def records(path, size):
    with dask.config.set({"mr-dask.read-buffer-size": 7}):
        source = MarkedInputFormat(path, "<page", "</page>", False, max_split_size=size)
        return [key for key, _ in read_all(source)]


def test_the_split_size_changes_nothing(tmp_path):
    (path := tmp_path / "in").write_bytes(data := PAGES[0] + b"<" + b"".join(PAGES[1:]) + b"\n")
    for size in range(1, len(data) + 1):
        assert records(path, size) == PAGES


def test_a_begin_mark_inside_a_record_gives_the_record_once_or_an_error(tmp_path):
    (path := tmp_path / "in").write_bytes(data := b"<page>........<pageid>1</pageid></page>")
    assert records(path, 20) == [data]
    with pytest.raises(InputError, match="holds another <page"):
        records(path, 10)


@pytest.mark.parametrize(("length", "message"), [(9, "file ends before"), (3000, "within 1")])
def test_a_record_that_never_ends_fails_the_job(streaming, length, message):
    with dask.config.set({"mr-dask.max-record-size": "1KiB"}):
        outcome = streaming(READER + "begin=<a>,end=</a>'", b"<a></a><a>" + b"x" * length)
    assert outcome.code == 1
    assert "byte 7" in outcome.err
    assert message in outcome.err
