import gzip
import io
import os
import random
import tarfile
import zipfile
from functools import partial

import pyarrow.parquet
import pytest
from support.archives import tar_of, zip_of
from support.memory import mebibytes_taken
from support.reading import attempt_with, read_all, read_skipping, values_of, written
from support.requirements import output_of
from support.tables import batch_rows

from mr_dask import InputError, Job, UsageError, task_context
from mr_dask.formats import ArchiveInputFormat, CsvInputFormat, ParquetInputFormat, TextInputFormat
from mr_dask.formats.archive import tar
from mr_dask.testing import check_input_format

pytestmark = pytest.mark.compatibility


def tgz_of(files):
    return gzip.compress(tar_of(files), 1)


FILES = {
    "a.txt": b"one\ntwo\n",
    "empty": b"",
    "inner.tar": tar_of({"not a member": b"x", "nor this": b"y" * 600})[:3584],
    f"sub/{'long' * 30}é.txt": random.Random(0).randbytes(700),
    "sparse": bytes(8192) + b"end",
}
PACKERS = [("in.tar", tar_of), ("in.tgz", tgz_of), ("in.zip", zip_of)]


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tree")
    for name, data in FILES.items():
        written(folder / name, data)
    with open(folder / "sparse", "wb") as sparse:
        sparse.seek(8192)
        sparse.write(b"end")
    (folder / "link").symlink_to("a.txt")
    return folder


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("gnu.tar", "tar --sparse -cf"),
        ("pax.tar.gz", "tar --format=pax --sparse -czf"),
        ("in.tgz", "tar -czf"),
        ("in.zip", "zip -ry"),
        ("zip64", "zip -ry -fz -Z bzip2"),
    ],
)
def test_archives_from_the_usual_tools_give_their_files_at_any_split_size(
    tree, tmp_path, name, command
):
    output_of(*command.split(), tmp_path / name, *sorted(os.listdir(tree)), cwd=tree)
    source = ArchiveInputFormat(tmp_path)
    assert read_all(source) == sorted(FILES.items())
    check_input_format(source, [100, 511, 512, 513, 1024, 1536, 2500])


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_LZMA])
def test_a_zip_archive_may_have_other_methods_and_a_program_in_front(tmp_path, method):
    path = written(tmp_path / "in.zip", b"#!/bin/sh\n" + zip_of(FILES, method))
    assert read_all(ArchiveInputFormat(path)) == list(FILES.items())


def test_joined_tar_archives_are_all_read_and_members_chooses(tmp_path):
    stored = tar_of({"./d/a.txt": b"1", "d/b": b"2"}) + tar_of({}) + tar_of({"d/e/c.txt": b"3"})
    source = ArchiveInputFormat(written(tmp_path / "in.tar", stored), "d/*.txt")
    assert read_all(source) == [("./d/a.txt", b"1"), ("d/e/c.txt", b"3")]
    check_input_format(source, [512, 5000])


def test_names_that_lead_outside_and_links_touch_nothing(tmp_path, monkeypatch, caplog):
    secret = written(tmp_path / "secret", b"secret")
    links = [tarfile.TarInfo(name) for name in ("soft", "hard")]
    for link, kind in zip(links, (tarfile.SYMTYPE, tarfile.LNKTYPE), strict=True):
        link.type, link.linkname = kind, str(secret)
    files = {"../x": b"1", str(secret): b"2", "soft/y": b"3"}
    written(tmp_path / "in/a.tar", b"".join(link.tobuf() for link in links) + tar_of(files))
    written(tmp_path / "in/b.zip", zip_of(files))
    monkeypatch.chdir(tmp_path / "in")
    before = sorted(tmp_path.rglob("*"))
    assert read_all(ArchiveInputFormat(".")) == [*files.items()] * 2
    assert values_of(ArchiveInputFormat(".", inner=TextInputFormat)) == ["1", "2", "3"] * 2
    assert (sorted(tmp_path.rglob("*")), secret.read_bytes()) == (before, b"secret")
    assert "hard links are not read, and 'hard' is one" in caplog.text


@pytest.mark.parametrize(("name", "pack"), PACKERS)
def test_inner_gives_each_members_records_and_batches(tmp_path, monkeypatch, name, pack):
    monkeypatch.setattr(tar, "_KEPT_HEAD", 10)
    pyarrow.parquet.write_table(pyarrow.table({"n": [1, 2, 3]}), table := io.BytesIO(), 2)
    files = {"a.csv": b"n|w\n1|x\n2|y\n", "b.csv.gz": gzip.compress(b"n|w\n3|z\n"), "c.csv": b""}
    path = written(tmp_path / name, pack(files | {"t.parquet": table.getvalue()}))
    rows = [{"n": "1", "w": "x"}, {"n": "2", "w": "y"}, {"n": "3", "w": "z"}]
    source = ArchiveInputFormat(path, "*.csv*", partial(CsvInputFormat, delimiter="|"))
    assert values_of(source) == batch_rows(source) == rows
    check_input_format(source, [200])
    tables = ArchiveInputFormat(path, "*.parquet", ParquetInputFormat)
    assert read_all(tables) == [(0, {"n": 1}), (1, {"n": 2}), (2, {"n": 3})]


def test_a_mapper_and_a_bad_record_know_the_member(tmp_path):
    path = written(tmp_path / "in.zip", zip_of({"a": b"1\n", "d/b": b"2\n\xff\n"}))
    source = ArchiveInputFormat(path, inner=TextInputFormat)
    job = Job(source, lambda _, line: [(line, task_context().path)], max_bad_records=1)
    result = job.run("synchronous")
    assert result.records == [("1", f"{path}!/a"), ("2", f"{path}!/d/b")]
    assert [(bad.path, bad.offset) for bad in result.bad_records] == [(f"{path}!/d/b", 2)]


@pytest.mark.parametrize("members", ["*", "none"])
@pytest.mark.parametrize(("name", "pack"), PACKERS)
def test_an_archive_that_is_cut_off_fails(tmp_path, name, pack, members):
    stored = pack({"a": b"1" * 600, "b" * 200: b"2"})
    end = min(len(stored), 4096)
    for length in [*range(0, end, max(end // 16, 1)), end - 1]:
        path = written(tmp_path / name, stored[:length])
        with pytest.raises(InputError, match="cannot be read"):
            read_skipping(ArchiveInputFormat(path, members, block_size=1500))


def test_damage_inside_an_archive_fails(tmp_path):
    files = {"first": b"1", "second": b"content"}
    header = written(tmp_path / "in.tar", tar_of(files).replace(b"second", b"sec0nd"))
    with pytest.raises(InputError, match=r"byte 1,024: .* header is damaged"):
        read_skipping(ArchiveInputFormat(header))
    content = zip_of(files, zipfile.ZIP_STORED).replace(b"content", b"c0ntent")
    with pytest.raises(InputError, match="'second': its size or checksum"):
        read_skipping(ArchiveInputFormat(written(tmp_path / "in.zip", content)))
    listing = bytearray(zip_of(files))
    listing[listing.index(b"PK\1\2") + 32] = 99  # The length of the first member's comment.
    with pytest.raises(InputError, match="lists 1 of 2 members"):
        read_skipping(ArchiveInputFormat(written(tmp_path / "in.zip", listing)))
    listing = bytearray(zip_of(files))
    listing[listing.index(b"PK\1\2") + 44] = 1  # A high byte of the first member's offset.
    with pytest.raises(InputError, match="'first' is listed beyond"):
        read_skipping(ArchiveInputFormat(written(tmp_path / "in.zip", listing), block_size=99))
    endless = tarfile.TarInfo()
    endless.type, endless.size = tarfile.GNUTYPE_LONGNAME, 1 << 32
    # A newer tarfile reads the name in pieces, and so meets the archive's end first.
    with pytest.raises(InputError, match=r"impossible length|it is cut off"):
        read_skipping(ArchiveInputFormat(written(header, endless.tobuf(tarfile.GNU_FORMAT))))


@pytest.mark.parametrize(("name", "pack"), PACKERS)
def test_a_member_over_the_limit_is_a_bad_record(tmp_path, name, pack):
    path = written(tmp_path / name, pack({"big": bytes(1001), "small": b"1"}))
    with attempt_with(max_record_size=1000):
        pairs, [bad] = read_skipping(ArchiveInputFormat(path))
    assert (pairs, bad.offset) == ([("small", b"1")], 0)


def test_a_member_that_expands_hugely_is_refused_in_little_memory(tmp_path):
    written(tmp_path / "in.zip", zip_of({"bomb": b"x" * (40 << 20)}, zipfile.ZIP_BZIP2))
    measured = """
        dask.config.set({"mr-dask.max-record-size": "1MiB"})
        job = Job(ArchiveInputFormat("in.zip", inner=TextInputFormat), max_bad_records=1)
        assert len(job.run("synchronous").bad_records) == 1
    """
    assert mebibytes_taken(measured, cwd=tmp_path) < 25


def test_mistaken_arguments_are_refused(tmp_path):
    with pytest.raises(UsageError, match="Give a class"):
        ArchiveInputFormat("in.tar", inner=TextInputFormat("a"))
    with pytest.raises(UsageError, match="not a file format"):
        read_all(ArchiveInputFormat(written(tmp_path / "in.tar", tar_of({"a": b""})), inner=str))
