"""What must hold on every store that the manual names, each on a real server."""

import gzip
import io
import os
import pickle
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pyarrow
import pyarrow.parquet
import pytest
from support.outputs import claimed, on, write_parts
from support.reading import attempt_with, plan_of, values_of

from mr_dask import InputError, Job, OutputError, Sum
from mr_dask.core.sizes import KIB
from mr_dask.formats import CombineFileInputFormat, ParquetInputFormat, TextInputFormat
from mr_dask.protocol.commit import claim
from mr_dask.protocol.reading import read_split
from mr_dask.storage.location import redact

pytestmark = pytest.mark.compatibility

WRITTEN = ("local", "s3", "gcs", "hdfs")
LISTED = (*WRITTEN, "memory", "arrow", "sftp", "ftp")
READ = (*LISTED, "http")

LINES = [f"{number:099}" for number in range(36_000)]
DATA = "".join(f"{line}\n" for line in LINES).encode()


def put_long_ago(place, name, data):
    """Some stores tell a file's time in whole seconds."""
    place.put(name, data)
    if place.on_disk:
        os.utime(place.on_disk / name, (0, 0))


@on(*READ)
def test_each_split_fetches_little_more_than_itself(place):
    place.put("in.txt", DATA)
    text = place.input("in.txt", block_size="1MiB")
    lines, splits = [], pickle.loads(pickle.dumps(plan_of(text).splits))
    assert [split.path for split in splits] == [redact(f"{place.url}/in.txt")] * 4
    for split in splits:
        with attempt_with() as attempt:
            lines += [line for _, line in read_split(text, split)]
        assert split.length <= attempt.counters["BYTES_READ"] <= split.length + 16 * KIB
    assert lines == LINES


@on(*READ)
def test_threads_that_share_a_filesystem_each_read_their_own_split(place):
    place.put("in", DATA)
    text = place.input("in", block_size="512KiB")
    with ThreadPoolExecutor(4) as pool:
        splits = pool.map(lambda split: read_split(text, split), plan_of(text).splits)
        assert [line for pairs in splits for _, line in pairs] == LINES


@on("s3", "sftp", "ftp", "http")
def test_a_member_of_an_archive_is_read_through_a_chain(place):
    with zipfile.ZipFile(stored := io.BytesIO(), "w") as archive:
        archive.writestr("in", DATA[: 1000 * KIB])
    place.put("in.zip", stored.getvalue())
    options = {place.url.partition(":")[0]: place.storage_options}
    for chain in ("zip://in", "zip://in::simplecache"):
        url = f"{chain}::{place.url}/in.zip"
        text = TextInputFormat(url, block_size="300KiB", storage_options=options)
        assert values_of(text) == LINES[:10_240]


@on(*LISTED)
def test_folders_and_globs_give_their_files_in_order(place):
    files = {"b 1.txt": b"b", "a.txt": b"a", "empty.txt": b"", "sub/é.log": b"c", "_hidden": b"x"}
    for name, data in files.items():
        place.put(f"in/{name}", data)
    assert values_of(place.input("in", recursive=True)) == ["a", "b", "c"]
    assert values_of(place.input("in/*.{txt,csv}")) == ["a", "b"]


@on(*READ)
def test_a_missing_file_is_named(place):
    place.put("other", b"x")
    with pytest.raises(InputError, match="/missing does not exist"):
        plan_of(place.input("missing"))


@on(*READ)
def test_a_gzip_file_splits(place):
    place.put("in.gz", gzip.compress(DATA, 1))
    text = place.input("in.gz", block_size="1MiB")
    assert len(plan_of(text).splits) == 4
    assert values_of(text) == LINES


@on(*READ)
def test_parquet_is_read_from_its_end_backwards(place):
    table = pyarrow.table({"line": LINES[:3000]})
    pyarrow.parquet.write_table(table, stored := io.BytesIO(), 1000, compression="none")
    place.put("in.parquet", stored.getvalue())
    rows = ParquetInputFormat(f"{place.url}/in.parquet", storage_options=place.storage_options)
    assert values_of(rows) == values_of(CombineFileInputFormat(rows)) == table.to_pylist()


@on(*READ)
@pytest.mark.parametrize("combined", [False, True], ids=["alone", "combined"])
@pytest.mark.parametrize("new", [b"longer\n", b"c\n", None], ids=["longer", "as-long", "removed"])
def test_a_file_that_changes_after_planning_is_an_error(place, new, combined):
    put_long_ago(place, "a", b"a\n")
    put_long_ago(place, "b", b"b\n")
    text = CombineFileInputFormat(place.input("{a,b}")) if combined else place.input("b")
    splits = plan_of(text, 1).splits
    assert "b" in [line for split in splits for _, line in read_split(text, split)]
    place.put("b", new) if new else place.remove("b")
    with pytest.raises(InputError, match="/b: input changed since planning"):
        [read_split(text, split) for split in splits]


@on(*READ)
def test_a_file_that_changes_while_it_is_read_is_an_error(place):
    put_long_ago(place, "in", DATA)
    records = plan_of(place.input("in", block_size="1GiB")).splits[0].records()
    next(records)
    place.put("in", DATA.replace(b"0", b"1"))
    with pytest.raises(InputError, match="input changed"):
        list(records)


@on("sftp", "ftp")
def test_a_connection_that_breaks_is_made_again(place):
    place.put("in", DATA)
    text = place.input("in")
    (split,) = plan_of(text).splits
    records, fs = split.records(), split.file._location.fs

    def hang_up():
        (fs.client.get_transport() if place.kind == "sftp" else fs.ftp).sock.shutdown(2)

    first = next(records)
    hang_up()
    assert [line.decode() for _, line in [first, *records]] == LINES
    hang_up()
    time.sleep(0.1)
    assert len(plan_of(text).splits) == 1


@on("sftp", "ftp", "http")
def test_a_store_that_is_only_read_refuses_output_before_any_work(place):
    with pytest.raises(OutputError, match="cannot be committed"), claimed(place.output()):
        pass


@on(*WRITTEN)
def test_a_jobs_output_is_read_back_and_then_replaced_whole(place):
    def count(text, **options):
        place.put("in", text)
        output = place.output(**options)
        job = Job(place.input("in"), lambda _, word: [(word, 1)], Sum(), output, num_reducers=2)
        return job.run("synchronous").output_files

    count(b"a\nb\na\n")
    assert sorted(place.lines()) == ["a\t2", "b\t1"]
    with pytest.raises(OutputError, match="already exists"):
        count(b"c\n")
    [part] = count(b"c\n", overwrite=True, partition_by="k", compression="gzip")
    assert place.lines() == ["c\t1"]
    assert place.tree() == ["in", "out/_SUCCESS", part.removeprefix(f"{place.url}/")]


@on(*WRITTEN)
def test_a_part_of_several_uploads_arrives_whole(place):
    lines = [(None, bytes([65 + n]) * (1 << 20)) for n in range(11)]
    with mock.patch("mr_dask.protocol.file_output.UPLOAD_BYTES", 5 << 20):
        write_parts(place.output(), lines)
    assert place.get("out/part-r-00000") == b"".join(line + b"\n" for _, line in lines)


@on(*WRITTEN)
def test_a_live_claim_keeps_a_second_job_out_and_a_lapsed_one_does_not(place, monkeypatch):
    # As in fsspec before 2026.2.
    monkeypatch.setattr("fsspec.implementations.webhdfs.WebHDFS.modified", None, raising=False)
    with claimed(place.output()) as first:
        receipt = first.attempt([("first", 1)])
        with pytest.raises(OutputError, match="claimed by a running job"):
            write_parts(place.output(), [("second", 2)])
        with mock.patch.object(claim, "_CLOCK_SLACK_SECONDS", -3600):
            write_parts(place.output(), [("third", 3)])
        with pytest.raises(OutputError, match="claim is gone"):
            first.commit(receipt)
    assert place.lines() == ["third\t3"]
    assert place.tree() == ["out/_SUCCESS", "out/part-r-00000"]
