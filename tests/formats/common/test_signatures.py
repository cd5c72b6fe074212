import bz2
import gzip
import io
import lzma
import tarfile
import zipfile

import pyarrow
import pyarrow.parquet
import pytest
from support.reading import values_of
from support.tables import batch_rows, read, saved, tolerant

from mr_dask import InputError
from mr_dask.formats import (
    CsvInputFormat,
    JsonLinesInputFormat,
    KeyValueTextInputFormat,
    NLineInputFormat,
    TextInputFormat,
)
from mr_dask.protocol.planning.context import PlanContext
from mr_dask.protocol.reading import read_split

LINES = b'{"a": 1}\n{"a": 2}\n'
DECODING = [TextInputFormat, KeyValueTextInputFormat, NLineInputFormat, CsvInputFormat]


def tar(format=tarfile.PAX_FORMAT):
    member, stored = tarfile.TarInfo("logs/a.txt"), io.BytesIO()
    member.size = len(LINES)
    with tarfile.open(fileobj=stored, mode="w", format=format) as archive:
        archive.addfile(member, io.BytesIO(LINES))
    return stored.getvalue()


def zipped():
    with zipfile.ZipFile(stored := io.BytesIO(), "w") as archive:
        archive.writestr("a.txt", LINES)
    return stored.getvalue()


def parquet():
    pyarrow.parquet.write_table(pyarrow.table({"a": [1]}), stored := io.BytesIO())
    return stored.getvalue()


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("logs.tar", tar, "a tar archive"),
        ("logs", lambda: tar(tarfile.GNU_FORMAT), "a tar archive"),
        ("logs.tar.gz", lambda: gzip.compress(tar()), "a tar archive"),
        ("logs.jar", zipped, "a zip archive"),
        ("logs", parquet, "Parquet"),
        ("logs", lambda: gzip.compress(LINES), "--compression gzip"),
        ("logs", lambda: bz2.compress(LINES), "--compression bz2"),
        ("logs", lambda: lzma.compress(LINES), "--compression xz"),
        ("logs", lambda: pyarrow.compress(LINES, "zstd", asbytes=True), "--compression zstd"),
    ],
)
def test_a_binary_file_is_refused_however_lenient_the_job(tmp_path, name, make, cause):
    path = saved(tmp_path, make(), name)
    formats = [kind(path, errors="replace") for kind in DECODING] + [JsonLinesInputFormat(path)]
    formats += [TextInputFormat(path, encoding=encoding) for encoding in (None, "utf-16-le")]
    for format in formats:
        for reader in (read, batch_rows):
            with pytest.raises(InputError, match=cause):
                reader(format, tolerant())


def test_a_later_split_names_the_same_cause(tmp_path):
    text = TextInputFormat(saved(tmp_path, zipped() + b"\n\xff" * 200), block_size=300)
    with pytest.raises(InputError, match="a zip archive"):
        read_split(text, text.get_splits(PlanContext())[1])


def test_stored_bytes_can_still_be_asked_for(tmp_path):
    text = TextInputFormat(saved(tmp_path, tar()), encoding=None, compression=None)
    assert b"\n".join(values_of(text)) == tar()


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le"])
@pytest.mark.parametrize("line", ["a", "one two", "привет мир", "あいうえお"])
def test_wide_text_is_refused_with_the_encoding_that_reads_it(tmp_path, encoding, line):
    path = saved(tmp_path, f"{line}\n{line}\n".encode(encoding))
    for kind in DECODING:
        with pytest.raises(InputError, match=rf"--encoding {encoding}\)"):
            read(kind(path, errors="replace"))
    assert values_of(TextInputFormat(path, encoding=encoding)) == [line, line]


@pytest.mark.parametrize(
    ("text", "delimiter"),
    [
        ("PAR1 is a gene\nORC is too\n", None),
        ("ORC\nBZh9\n", None),
        ("x" * 257 + "ustar\n", None),
        ("a\x01b\x01c\x01d\x01e\n", None),
        ("a log\n\0\0\0\0\0\0\0\0after a crash\n", None),
        ("a\0b\0c\0d\0", "\0"),
    ],
)
def test_text_that_only_resembles_them_is_read(tmp_path, text, delimiter):
    lines = values_of(TextInputFormat(saved(tmp_path, text), delimiter))
    assert lines == text.split(delimiter or "\n")[:-1]
