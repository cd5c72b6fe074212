import asyncio
import errno
import os
import threading
from types import SimpleNamespace
from unittest import mock

import pytest
from support.outputs import claimed, on, write_parts

from mr_dask import OutputError
from mr_dask.core.attempt import Attempt
from mr_dask.core.sizes import GIB, MIB
from mr_dask.protocol.commit.claim import RunFolder
from mr_dask.protocol.commit.staging import StagedFile
from mr_dask.storage import overlap, s3, stores
from mr_dask.storage.location import locate

OLD = [("old", 1)]
NEW = [("new", 2)]


def keeping(place, name):
    """Answers as S3 does when it may not delete this one object."""
    key = (place / name).path.partition("/")[2]
    error = "<Code>AccessDenied</Code><Message>Access Denied</Message>"
    kept = f"<DeleteResult><Error><Key>{key}</Key>{error}</Error></DeleteResult>"

    def answer(request):
        if request.method == "DELETE" and request.target.endswith(key):
            return 403, f"<Error>{error}</Error>".encode()
        if "?delete" in request.target and not place.proxy.has_kept:
            place.proxy.has_kept = True
            return 200, kept.encode()
        return None

    place.proxy.has_kept = False
    return answer


@on("proxied-s3")
def test_an_old_part_that_s3_would_not_delete_is_noticed_and_goes_with_the_next_run(place, caplog):
    write_parts(place.output(), OLD)
    place.proxy.answer = keeping(place, "out/part-r-00000")
    [url] = write_parts(place.output(overwrite=True), NEW)
    assert "cannot clean up, which the next run will do (PermissionError" in caplog.text
    assert "out/part-r-00000" in place.tree()
    assert place.lines() == ["new\t2"]

    place.proxy.answer = lambda request: None
    with claimed(place.output(overwrite=True)):
        pass
    assert place.tree() == ["out/_SUCCESS", url.removeprefix(f"{place.url}/")]


def test_ten_thousand_growing_pieces_hold_the_largest_object():
    file = SimpleNamespace(blocksize=5 * MIB, fs=None)
    written = pieces = 0
    while written < 5 * 1024 * GIB:
        file.blocksize = stores.S3().piece_size(file, written)
        assert file.blocksize <= max(5 * MIB, written // 1000)
        written, pieces = written + file.blocksize, pieces + 1
    assert pieces <= 10_000
    assert file.blocksize <= 5 * GIB


@on("proxied-s3")
def test_s3_takes_an_upload_whose_pieces_grow(place, monkeypatch):
    monkeypatch.setattr(stores, "_PIECES_PER_GROWTH", 1.5)
    run = RunFolder(place / "out", "run")
    with StagedFile(run, "part", 5 * MIB, Attempt()).stream() as stream:
        for number in range(30):
            stream.write(bytes([number]) * MIB)
    assert sum("partNumber" in request.target for request in place.proxy.requests) == 4
    assert place.get("out/_mr-dask/run-run/part")[::MIB] == bytes(range(30))


def test_a_copy_of_terabytes_has_few_enough_pieces():
    source = SimpleNamespace(fs=mock.AsyncMock(), path="bucket/a")
    asyncio.run(s3.copy(source, source, size := 5 * 1024 * GIB))
    assert size / source.fs._cp_file.call_args.kwargs["block"] < 10_000


@on("local")
@pytest.mark.parametrize("refused", [os.path.isfile, os.path.isdir])
def test_a_mounted_bucket_that_cannot_rename_is_refused_before_any_work(place, refused):
    def rename(source, target, rename=os.rename):
        if refused(source):
            raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
        rename(source, target)

    with (
        mock.patch("os.rename", rename),
        pytest.raises(OutputError, match=r"cannot be renamed.*\n.*s3://"),
        claimed(place.output()),
    ):
        pass
    assert place.tree() == []


@on("local")
def test_a_mount_that_can_neither_append_nor_sync_takes_output(place):
    def opened(path, mode="r", *arguments, real=open, **options):
        if "a" in mode or "+" in mode:
            raise PermissionError(errno.EPERM, os.strerror(errno.EPERM))
        return real(path, mode, *arguments, **options)

    unsupported = OSError(errno.ENOTSUP, os.strerror(errno.ENOTSUP))
    with mock.patch("builtins.open", opened), mock.patch("os.fsync", side_effect=unsupported):
        write_parts(place.output(), NEW)
    assert place.lines() == ["new\t2"]


@on("memory")
def test_after_a_failure_no_request_begins_and_none_is_left_running(place):
    begun, ended = [], []

    async def request(number):
        begun.append(number)
        await asyncio.sleep(0.05 if number else 0)
        ended.append(1 / number)

    with pytest.raises(ZeroDivisionError):
        overlap.for_each(place / "a", request, range(100))
    assert len(ended) + 1 == len(begun) == overlap.capacity(place / "a") > 1


def test_no_thread_outlives_its_request():
    location = locate("memory://folder")
    thread = overlap.run(location, overlap.in_thread(threading.current_thread))
    thread.join(20)
    assert not thread.is_alive()
