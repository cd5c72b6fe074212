import gzip

import pyarrow
import pyarrow.feather
import pyarrow.orc
import pyarrow.parquet
import pytest
from support.archives import tar_of, warc_record, zip_of
from support.command import mr_dask

FILES = {
    "in.log": b"1 a\n at b\n2 c\n",
    "in.xml": b"<d><p>a</p><p>b</p></d>",
    "in.json": b'["a", "b"]',
    "in.warc.gz": gzip.compress(warc_record(b"b")),
    "in.tgz": gzip.compress(tar_of({"x": b"a", "y": b"b"})),
    "in.zip": zip_of({"x.csv": b"a;1\nb;2\n", "y.txt": b"b"}),
}
TABLE = pyarrow.table({"word": ["a", "b", "b c"], "n": [1, 2, 3]})


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, data in FILES.items():
        (tmp_path / name).write_bytes(data)
    pyarrow.orc.write_table(TABLE, "in.orc")
    pyarrow.feather.write_feather(TABLE, "in.feather")
    pyarrow.parquet.write_table(TABLE, "in.parquet")


def run(job, path, *options):
    return mr_dask("run", job, "-i", path, "--scheduler", "synchronous", *options)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("in.xml --input-format xml --tag p", "<p>a</p> 1 <p>b</p> 1"),
        ("in.json --input-format jsonarray", "a 1 b 1"),
        ("in.tgz --input-format archive --members y", "b 1"),
        (
            "in.zip --input-format archive --members *.csv --inner csv --no-header --delimiter ;",
            "1 1 2 1 a 1 b 1",
        ),
        ("in.orc --columns word", "a 1 b 2 c 1"),
        ("in.feather --columns n", "1 1 2 1 3 1"),
        ("in.parquet --filter n>1 --filter word!='b'", "3 1 b 1 c 1"),
    ],
)
def test_words_are_counted_in_each_format(arguments, words):
    assert run("wordcount", *arguments.split()).out.split() == words.split()


def test_grep_keeps_whole_records():
    assert "1 a\n at b" in run("grep", "in.log", "--pattern", "b", "--record-start", r"\d").out


def test_cat_prints_records():
    assert mr_dask("cat", "in.tgz", "--input-format", "archive", "--inner", "text").out == "a\nb\n"
    assert "resource" in mr_dask("cat", "in.warc.gz", "--input-format", "warc").out
    rows = mr_dask("cat", "in.parquet", "--filter", "word not in (a, 'b c')").out
    assert ("2" in rows, rows.count("\n")) == (True, 1)


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ("in.zip", "--input-format archive"),
        ("in.xml --input-format xml", "--tag"),
        ("in.zip --input-format archive --inner text --no-header", "--inner"),
        ("in.zip --inner csv", "--inner does not apply"),
        ("in.parquet --filter n", "--filter cannot be"),
        ("in.orc --filter n=1", "--filter does not apply"),
    ],
)
def test_a_mistake_names_its_remedy(arguments, problem):
    outcome = run("wordcount", *arguments.split())
    assert outcome.code
    assert problem in " ".join(outcome.err.split())
