import gzip
import json
import shutil
from pathlib import Path

import pytest
from support.command import mr_dask

from mr_dask.storage.codecs.compression import CODEC_NAMES

pytestmark = pytest.mark.compatibility

SEQUENCE_FILE = Path(__file__).parents[1] / "hadoop/sequence/none-text-text.seq"


def count_words(*options):
    Path("in.txt").write_text("b a b\n")
    arguments = ["-i", "in.txt", "-o", "out", "--reducers", 3, "--scheduler", "synchronous"]
    outcome = mr_dask("run", "wordcount", *arguments, *options)
    assert outcome.code == 0, outcome.err


def test_text_goes_into_a_pipe_unchanged_and_files_never_join():
    Path("a").write_bytes(b"\x1b[0m\x92\r\nlast")
    Path("b.gz").write_bytes(gzip.compress(b"next\n"))
    Path("empty").touch()
    assert mr_dask("cat", "a", "empty", "b.gz").out_bytes == b"\x1b[0m\x92\r\nlast\nnext\n"


@pytest.mark.parametrize("codec", CODEC_NAMES)
def test_every_codec_reads_back(codec):
    count_words("--output-compression", codec)
    assert sorted(mr_dask("cat", "out").out.splitlines()) == ["a\t1", "b\t2"]


@pytest.mark.parametrize("name", ["jsonl", "parquet", "avro"])
def test_rows_print_as_json_lines(name):
    count_words("--output-format", name)
    rows = map(json.loads, sorted(mr_dask("cat", "out").out.splitlines()))
    assert list(rows) == [{"key": "a", "value": 1}, {"key": "b", "value": 2}]


def test_csv_parts_join_under_one_header():
    count_words("--output-format", "csv", "--output-delimiter", ";")
    header, *rows = mr_dask("cat", "out").out.splitlines()
    assert (header, sorted(rows)) == ("key;value", ["a;1", "b;2"])


def test_without_a_header_equal_first_rows_are_all_printed():
    for name in ("a.csv", "b.csv"):
        Path(name).write_text("1,2\n")
    assert mr_dask("cat", "*.csv", "--no-header").out == "1,2\n1,2\n"


def test_a_sequence_file_is_known_without_its_suffix():
    shutil.copy(SEQUENCE_FILE, "part-r-00000")
    printed = mr_dask("cat", "part-r-00000").out
    assert printed == mr_dask("cat", SEQUENCE_FILE, "--input-format", "sequence").out
    assert "\t" in printed


def test_pickles_are_read_only_when_asked_for():
    count_words("--output-format", "pairs")
    assert "--input-format pairs" in mr_dask("cat", "out").err
    printed = mr_dask("cat", "out", "--input-format", "pairs").out
    assert sorted(printed.splitlines()) == ["a\t1", "b\t2"]


def test_an_option_for_reading_prints_records():
    Path("old.txt").write_bytes("café\r\n".encode("cp1252"))
    Path("t[1].csv").write_text("title\nid;n\n7;8\n")
    assert mr_dask("cat", "old.txt", "--encoding", "cp1252").out == "café\n"
    assert json.loads(mr_dask("cat", "t[1].csv", "--skip-rows", 1).out) == {"id": "7", "n": "8"}


@pytest.mark.parametrize("name", ["cut.gz", "cut.parquet", "cut.avro", "missing"])
def test_a_broken_file_is_named(name):
    if name != "missing":
        Path(name).write_bytes(gzip.compress(b"line\n")[:-6])
    outcome = mr_dask("cat", name)
    assert outcome.code == 1
    assert name in outcome.err


@pytest.mark.parametrize(
    ("row", "options", "cell"),
    [
        ('1,"Open', ["--quote", "none"], '"Open'),
        ("1,'a,b'", ["--quote", "'"], "a,b"),
        ('1,"say \\"hi\\""', ["--escape", "\\"], 'say "hi"'),
        ("1,a\\,b", ["--escape", "\\\\"], "a,b"),
        ('1, "Anna"', ["--strip-spaces"], "Anna"),
    ],
)
def test_the_csv_options_reach_the_reader(row, options, cell):
    Path("in.csv").write_text(f"n,t\n{row}\n")
    assert json.loads(mr_dask("cat", "in.csv", *options).out) == {"n": "1", "t": cell}
