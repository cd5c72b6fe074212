import gzip
import re
from xml.etree import ElementTree

import pytest
from support.reading import attempt_with, read_all, read_skipping, values_of, written

from mr_dask import InputError, UsageError
from mr_dask.formats import XmlInputFormat
from mr_dask.testing import check_input_format

DUMP = """<?xml version="1.0"?><!DOCTYPE d [<!ENTITY e "<!-- >">]>
<!-- <b> --><d><pp/><p a="/>" b='"'>é<p2/>\r\n<![CDATA[<!--]]]></p\n>
<p/><q><p\ti="1" /></q><?x <!-- ?><p><!-- <? --></p></d>
""".encode()


def xml(tmp_path, data, **options):
    return XmlInputFormat(written(tmp_path / "in.xml", data), "p", **options)


def shape(element):
    return element.attrib, element.text, [(shape(child), child.tail) for child in element]


def test_every_split_size_gives_the_elements_that_a_parser_finds(tmp_path):
    pairs = read_all(source := xml(tmp_path, DUMP))
    expected = list(map(shape, ElementTree.fromstring(DUMP).iter("p")))
    assert [shape(ElementTree.fromstring(text)) for _, text in pairs] == expected
    assert all(DUMP.startswith(text.encode(), offset) for offset, text in pairs)
    check_input_format(source)
    with attempt_with(read_buffer_size=1):
        assert read_all(source) == pairs
        check_input_format(source, [7, 50])


def test_a_compressed_file_without_a_root_splits(tmp_path):
    path = written(tmp_path / "in.gz", gzip.compress(b"<meta>1</meta>" + b"<p>a</p>\n" * 5))
    assert values_of(XmlInputFormat(path, "p")) == ["<p>a</p>"] * 5
    check_input_format(XmlInputFormat(path, "p"))


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("<p/><!-- <p>a</p> --><p/>", "byte 12: this tag of <p> is inside a comment"),
        ("<!-- <p/> -->", "byte 8: this tag of <p> is inside a comment"),
        ("<p><![CDATA[</p>]]></p>", "byte 15: this tag of <p> is inside a CDATA"),
        ("<p/><?x <p/> ?>", "byte 11: this tag of <p> is inside a processing"),
        ("<!ENTITY e '\"<p/>'>", "byte 16: this tag of <p> is inside an entity"),
        ("<p><p/></p>", "byte 6: this <p> is inside the one at byte 3"),
        ("<p/><p><p></p></p>", "byte 10: this <p> is inside the one at byte 7"),
        ("<p/><p/></p>", "byte 11: this </p> has no start tag"),
        ("<p/></p>", "byte 7: this </p> has no start tag"),
        ("<p a='1></p>", "byte 3: this tag is not well-formed"),
    ],
)
def test_what_a_split_could_misread_fails_at_every_split_size(tmp_path, body, problem):
    for size in range(1, len(body) + 8):
        with pytest.raises(InputError, match=re.escape(problem)):
            read_skipping(xml(tmp_path, f"<d>{body}</d>".encode(), block_size=size))


@pytest.mark.parametrize("block_size", [7, 1000])
def test_a_file_that_is_cut_off_anywhere_fails(tmp_path, block_size):
    for length in range(DUMP.index(b"<pp"), DUMP.index(b"</d>") + 4):
        with pytest.raises(InputError, match="the file ends"):
            read_skipping(xml(tmp_path, DUMP[:length], block_size=block_size))


@pytest.mark.parametrize("start", [b"<p>", b"<p a='", b"<p><!--", b"<p></p "])
def test_an_element_that_never_closes_is_refused_at_the_limit(tmp_path, start):
    source = xml(tmp_path, start + b"x" * 1_000_000)
    with attempt_with(max_record_size=1000, read_buffer_size=1000) as attempt:
        with pytest.raises(InputError, match="byte 0: this <p> does not close within"):
            read_all(source)
        assert attempt.counters["BYTES_READ"] < 100_000


def test_entities_are_never_expanded(tmp_path):
    laughs = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(20))
    data = f'<!DOCTYPE d [<!ENTITY e0 "ha">{laughs}]><d><p>&e20;</p></d>'.encode()
    assert values_of(xml(tmp_path, data)) == ["<p>&e20;</p>"]


@pytest.mark.parametrize(
    ("declared", "stored", "given"),
    [
        ("ISO-8859-1", "latin-1", None),
        ("utf-16", "utf-8", None),
        ("UTF-8", "utf-8-sig", None),
        ("UTF-8", "cp1252", "cp1252"),
        ("UTF-16", "utf-16", "utf-16"),
    ],
)
def test_text_is_decoded_as_declared_or_as_given(tmp_path, declared, stored, given):
    data = f"<?xml version='1.0' encoding='{declared}'?><d><p>é</p></d>".encode(stored)
    assert values_of(xml(tmp_path, data, encoding=given, block_size=9)) == ["<p>é</p>"]


def test_an_element_that_does_not_decode_is_a_bad_record(tmp_path):
    pairs, [bad] = read_skipping(xml(tmp_path, b"<p/><p>\xe9</p><p/>"))
    assert (pairs, bad.offset) == ([(0, "<p/>"), (12, "<p/>")], 4)


def test_a_wrong_tag_is_pointed_out(tmp_path, caplog):
    assert read_all(xml(tmp_path, b"<d><x:p/></d>")) == []
    assert "has no <p> element" in caplog.text
    with pytest.raises(UsageError, match="bare name"):
        XmlInputFormat("in.xml", "<p>")
