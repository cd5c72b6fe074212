"""Stops a commit at each operation on the store in turn: for good, or for a while."""

import itertools
import os
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress
from unittest import mock

import pytest
from fsspec.implementations.local import LocalFileSystem
from fsspec.implementations.webhdfs import WebHDFS
from s3fs import S3FileSystem
from support.outputs import Run, claimed, on, write_parts

from mr_dask.core.errors import InputError, OutputError
from mr_dask.storage import outages
from mr_dask.storage.stores import Hdfs

OLD = [[("old", 0)], [("old", 1)]]
NEW = [[("new", 0)], [("new", 1)]]

# What to intercept on each store, and which of its calls change something.
OPERATIONS = {
    "local": (
        [(os, name) for name in ("mkdir", "rename", "remove", "unlink", "rmdir")]
        + [(LocalFileSystem, "pipe_file")],
        lambda *args, **options: True,
    ),
    "s3": (
        [(S3FileSystem, "_call_s3")],
        lambda fs, method, *args, **options: not method.startswith(("get", "head", "list")),
    ),
}


@contextmanager
def failing(place, should_fail):
    """Fails the operations whose numbers `should_fail` picks. Yields the list of those."""
    targets, changes_something = OPERATIONS[place.kind]
    numbers, failed = itertools.count(), []

    def guarded(operation):
        def call(*args, **options):
            if changes_something(*args, **options) and should_fail(number := next(numbers)):
                failed.append(number)
                raise OSError("injected")
            return operation(*args, **options)

        return call

    with ExitStack() as patches:
        patches.enter_context(mock.patch.object(outages, "PATIENCE_SECONDS", 0))
        for owner, name in targets:
            patches.enter_context(mock.patch.object(owner, name, guarded(getattr(owner, name))))
        with suppress(OutputError):
            yield failed


def crashing(place, step):
    """Nothing reaches the store from this step on, not even the cleaning up."""
    return failing(place, lambda number: number >= step)


# Requests that only read count too. HDFS is slow, so only its renames fail.
REQUESTS = {
    "local": [(os, "rename"), *((LocalFileSystem, name) for name in ("info", "ls", "pipe_file"))],
    "s3": [(S3FileSystem, "_call_s3")],
    "hdfs": [(WebHDFS, "mv")],
}


@contextmanager
def out_for_a_while(place, step, is_carried_out):
    """Three requests fail from this step on. The first may have been carried out all the same."""
    numbers, failed = itertools.count(), []

    def fate():
        if not step <= (number := next(numbers)) < step + 3:
            return True, False
        failed.append(number)
        return is_carried_out and number == step, True

    def guarded(request):
        def call(*args, **options):
            happens, fails = fate()
            with suppress(*[Exception] * fails):
                answer = request(*args, **options) if happens else None
            if fails:
                raise ConnectionResetError("injected")
            return answer

        async def call_async(*args, **options):
            happens, fails = fate()
            with suppress(*[Exception] * fails):
                answer = await request(*args, **options) if happens else None
            if fails:
                raise ConnectionResetError("injected")
            return answer

        return call_async if place.kind == "s3" else call

    with ExitStack() as patches:
        for owner, name in REQUESTS[place.kind]:
            patches.enter_context(mock.patch.object(owner, name, guarded(getattr(owner, name))))
        yield failed


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(outages, "_FIRST_DELAY_SECONDS", 0.001)


@pytest.fixture(autouse=True)
def claims_are_of_dead_processes():
    with subprocess.Popen(["true"]) as process:
        pass
    with mock.patch("mr_dask.protocol.commit.claim.os", wraps=os, getpid=lambda: process.pid):
        yield


def commit_under(faults, place, replacing):
    """Returns whether a fault happened."""
    if replacing:
        write_parts(place.output(), *OLD)
    run = Run(place.output(overwrite=True))
    run.committer.claim([])
    receipts = list(map(run.attempt, NEW, itertools.count()))
    with faults as failed:
        try:
            run.commit(*receipts)
        finally:
            run.committer.release()
    return bool(failed)


def state_of(place):
    try:
        lines = place.lines()
    except InputError as error:
        return "incomplete" if "incomplete commit" in str(error) else "absent"
    return {("old\t0", "old\t1"): "old", ("new\t0", "new\t1"): "new"}[tuple(lines)]


def recovered_state_of(place):
    """After a next run that itself commits nothing."""
    with claimed(place.output(overwrite=True)):
        pass
    state = state_of(place)
    assert len(place.tree()) == (0 if state == "absent" else 3)
    return state


def own_folder(place, name):
    place = place.inside(name)
    root = place / ""
    if place.kind != "s3":
        root.fs.makedirs(root.path, exist_ok=True)
    return place


@pytest.mark.parametrize("replacing", [False, True], ids=["first", "replacing"])
def test_after_a_crash_readers_see_no_mixture_and_the_next_run_recovers(place, replacing):
    before, seen = "old" if replacing else "absent", []
    for step in itertools.count():
        here = own_folder(place, step)
        crashed = commit_under(crashing(here, step), here, replacing)
        seen.append(state := state_of(here))
        assert recovered_state_of(here) == ("new" if state == "new" else before)
        if not crashed:
            break

    in_order = [before, "incomplete", "new"]
    assert seen == sorted(seen, key=in_order.index)
    assert seen[0] != "new" == seen[-2]


@pytest.mark.parametrize(
    ("place", "is_carried_out"),
    [("local", False), ("local", True), ("s3", True), ("hdfs", True)],
    indirect=["place"],
)
def test_no_finished_job_is_lost_to_a_store_that_fails_for_a_while(place, is_carried_out):
    for step in itertools.count():
        here = own_folder(place, step)
        failed = commit_under(out_for_a_while(here, step, is_carried_out), here, replacing=True)
        assert state_of(here) == "new"
        assert len([path for path in here.tree() if "part-" in path or "r-000" in path]) == 2
        if not failed:
            break
    assert step >= 5


@on("proxied-s3")
def test_a_commit_outlasts_a_server_that_answers_500(place, caplog):
    with claimed(place.output()) as run:
        receipts, failures = list(map(run.attempt, NEW, itertools.count())), [(500, b"")] * 8
        place.proxy.answer = lambda request: request.method == "PUT" and failures and failures.pop()
        run.commit(*receipts)
    assert (state_of(place), len(place.tree()), failures) == ("new", 3, [])
    assert "Trying again" in caplog.text


@on("proxied-s3")
def test_a_job_that_is_cancelled_waits_no_longer_for_the_store(place):
    with claimed(place.output()) as run:
        receipt = run.attempt(NEW[0])
        place.proxy.answer = lambda request: (500, b"")
        threading.Timer(0.2, run.committer.stop_waiting).start()
        with pytest.raises(OutputError, match="cannot commit"):
            run.commit(receipt)


@on("proxied-s3")
def test_a_commit_that_is_forbidden_is_not_tried_again(place):
    with claimed(place.output()) as run:
        receipt, forbidden = run.attempt(NEW[0]), b"<Error><Code>AccessDenied</Code></Error>"
        place.proxy.take_requests()
        place.proxy.answer = lambda request: request.method == "PUT" and (403, forbidden)
        with pytest.raises(OutputError, match="PermissionError"):
            run.commit(receipt)
    assert [request.method for request in place.proxy.requests].count("PUT") == 1


@on("local")
def test_one_failed_operation_leaves_the_old_output_or_the_new(place):
    seen = set()
    for step in itertools.count():
        here = own_folder(place, step)
        if not commit_under(failing(here, step.__eq__), here, replacing=True):
            break
        seen.add(state := state_of(here))
        assert recovered_state_of(here) == state
    assert seen == {"old", "new"}


@on("local")
def test_a_crash_while_recovering_from_a_crash_loses_nothing(place):
    def crashed_between_renames(name):
        here = own_folder(place, name)
        return next(
            there
            for step in itertools.count()
            if commit_under(crashing(there := own_folder(here, step), step), there, True)
            if state_of(there) == "incomplete"
        )

    for step in itertools.count():
        here = crashed_between_renames(step)
        with crashing(here, step) as failed, claimed(here.output(overwrite=True)):
            pass
        assert state_of(here) in ("old", "incomplete")
        assert recovered_state_of(here) == "old"
        if not failed:
            break
    assert step > 5


@on("local")
def test_an_empty_folder_made_after_a_crash_does_not_cost_the_old_output(place):
    write_parts(place.output(), *OLD)
    os.renames(f"{place.url}/out", f"{place.url}/.out.mr-dask/replaced")
    os.mkdir(f"{place.url}/out")
    assert recovered_state_of(place) == "old"


@on("local")
def test_the_manifest_reaches_the_disk_before_the_output_is_in_place(place):
    synced = []

    def note(descriptor):
        synced.append((os.fstat(descriptor).st_ino, os.path.exists(f"{place.url}/out")))

    with mock.patch("os.fsync", note):
        write_parts(place.output(), *NEW)
    assert synced == [(os.stat(f"{place.url}/out/_SUCCESS").st_ino, False)]


@on("hdfs")
def test_a_crash_between_the_renames_on_hdfs_is_seen_and_undone(place):
    rename = Hdfs.transfer

    def rename_unless_to_the_output(store, source, target):
        if target.name == "out":
            raise OSError("injected")
        rename(store, source, target)

    write_parts(place.output(), *OLD)
    with (
        mock.patch.object(outages, "PATIENCE_SECONDS", 0),
        mock.patch.object(Hdfs, "transfer", rename_unless_to_the_output),
        pytest.raises(OutputError, match="injected"),
    ):
        write_parts(place.output(overwrite=True), *NEW)

    assert state_of(place) == "incomplete"
    assert recovered_state_of(place) == "old"


@on("hdfs")
def test_a_rename_that_hdfs_ignores_is_an_error(place):
    place.put("file", b"")
    with pytest.raises(OSError, match="refused to rename"):
        Hdfs().transfer(place / "file", place / "missing/file")
