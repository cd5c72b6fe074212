import os
import subprocess
import sys
import time
from unittest import mock

import fsspec
import pytest
from support.file_servers import FTP_PASSWORD
from support.outputs import Place, on, write_parts
from support.reading import written
from support.servers import free_port

from mr_dask import UsageError
from mr_dask.storage.listing import list_files
from mr_dask.storage.location import describe_failure, locate, redact


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("s3://key:se/cret@bucket/a", "s3://bucket/a"),
        ("ftp://me:p@ss@host/a and ftp://you:x@other", "ftp://host/a and ftp://other"),
        ("webhdfs://host:9870/a@b", "webhdfs://host:9870/a@b"),
        ("zip://a::ftp://me:secret@host/b", "zip://a::ftp://host/b"),
        ("'https://host/a?secret' failed", "'https://host/a' failed"),
        ("s3://bucket/a?token=secret", "s3://bucket/a"),
        ("s3://bucket/a?.txt", "s3://bucket/a?.txt"),
        ("abfs://logs@me.dfs.core.windows.net/a", "abfs://logs@me.dfs.core.windows.net/a"),
        ("zip://a::abfss://$web@me/b?sig=secret", "zip://a::abfss://$web@me/b"),
        ("abfs://me:secret@host/a", "abfs://host/a"),
        ("/home/ftp:/me:secret@host/a", "/home/ftp://host/a"),
        ("https:/host/a?secret", "https://host/a"),
        ("/data/s3:/plain", "/data/s3:/plain"),
    ],
)
def test_passwords_and_queries_are_left_out(text, shown):
    assert redact(text) == shown


def test_a_failure_loses_the_query_of_a_bare_path():
    error = OSError("why? GET /a?token=secret failed\nmore")
    assert describe_failure(error) == "OSError: why? GET /a failed"


@pytest.mark.parametrize("piece", ["a://b:", "http://", "?", "a://b:c?", "a://b:@c://d:"])
def test_long_text_that_looks_like_urls_does_not_take_quadratic_time(piece):
    started = time.process_time()
    describe_failure(OSError(piece * 100_000))
    assert time.process_time() - started < 5


@on("s3")
@pytest.mark.parametrize("scheme", ["s3a", "s3n"])
def test_hadoops_names_for_s3_are_s3(place, scheme):
    there = Place("s3", place.url.replace("s3", scheme, 1), place.storage_options)
    assert write_parts(there.output(), [("a", 1)]) == [f"{there.url}/out/part-r-00000"]
    assert there.lines() == place.lines() == ["a\t1"]


def test_the_users_own_s3_settings_are_kept_beside_ours(s3):
    settings = {"config_kwargs": {"read_timeout": 7}}
    with mock.patch.dict("fsspec.config.conf", s3=settings):
        configured = locate("s3://tests", s3.storage_options)
    given = locate("s3://tests", s3.storage_options | settings)
    chained = locate("dir://a::s3://tests", {"s3": s3.storage_options | settings})
    for fs in (configured.fs, given.fs, chained.fs.fs):
        assert fs.config_kwargs == {"read_timeout": 7, "max_pool_connections": 64}
        assert not fs.dircache.use_listings_cache


def test_hdfs_without_java_points_to_webhdfs(tmp_path):
    command = [sys.executable, "-m", "mr_dask", "cat", f"hdfs://127.0.0.1:{free_port()}/in"]
    without = dict.fromkeys(["JAVA_HOME", "HADOOP_HOME", "ARROW_LIBHDFS_DIR"], str(tmp_path))
    ran = subprocess.run(command, env=os.environ | without, capture_output=True, text=True)
    assert "webhdfs://" in ran.stderr
    assert len(ran.stderr.splitlines()) == 2


def test_a_missing_library_names_its_extra():
    with (
        mock.patch("fsspec.url_to_fs", side_effect=ImportError("Install adlfs")),
        pytest.raises(UsageError, match=r"abfs://logs@me/a: .*\n.*mr-dask\[azure\]"),
    ):
        locate("abfs://logs@me/a")


def test_a_login_that_is_refused_is_explained_without_its_password(ftp):
    with pytest.raises(UsageError, match=r"530.*\n.*storage_options") as refused:
        locate(ftp.url.replace(FTP_PASSWORD, "hush"))
    assert "hush" not in str(refused.value)


@pytest.mark.parametrize("given", ["", "/d", "/d/*.txt"])
def test_files_on_azure_are_named_with_their_container_and_account(tmp_path, given):
    written(tmp_path / "logs/d/a.txt", b"a")
    root = "abfs://logs@me.dfs.core.windows.net"
    # What adlfs makes of such a URL: a path that begins with the container.
    disk = fsspec.filesystem("dir", path=str(tmp_path), target_protocol="file")
    with mock.patch("fsspec.url_to_fs", return_value=(disk, f"logs{given}")):
        (file,) = list_files([locate(root + given)], recursive=True)
    assert file.path == f"{root}/d/a.txt"
