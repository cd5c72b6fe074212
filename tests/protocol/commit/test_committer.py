import errno
import io
import json
import os
from unittest import mock

import pytest
from fsspec.implementations.local import LocalFileOpener
from support.outputs import claimed, on, write_parts

from mr_dask.core.attempt import Attempt, AttemptCancelled
from mr_dask.core.context import TaskContext
from mr_dask.core.errors import OutputError, UsageError
from mr_dask.formats.text_output import TextOutputFormat

OLD = [("old", 1)]
NEW = [("new", 2)]
ONE_PART = ["out/_SUCCESS", "out/part-r-00000"]


def failing_after(pairs):
    yield from pairs
    raise ZeroDivisionError


@on("local", "s3", "hdfs", "memory")
def test_a_commit_leaves_the_parts_and_their_manifest_alone(place):
    with claimed(place.output()) as run:
        urls = run.commit(run.attempt(NEW, 0), run.attempt([], 1), WORDS=3)

    assert urls == [f"{place.url}/out/part-r-0000{n}" for n in (0, 1)]
    assert place.tree() == [*ONE_PART, "out/part-r-00001"]
    assert place.get("out/part-r-00000") == b"new\t2\n"
    assert json.loads(place.get("out/_SUCCESS")) == {
        "format": "mr-dask",
        "version": 1,
        "files": [{"path": "part-r-00000", "size": 6}, {"path": "part-r-00001", "size": 0}],
        "counters": {"WORDS": 3},
    }


def test_only_the_winning_attempt_is_published(place):
    with claimed(place.output()) as run:
        winner, _loser = run.attempt(NEW), run.attempt(OLD)
        with pytest.raises(ZeroDivisionError):
            run.attempt(failing_after(OLD))
        run.commit(winner)

    assert place.tree() == ONE_PART
    assert place.lines() == ["new\t2"]


@on("local", "s3", "hdfs")
def test_an_attempt_that_ends_after_the_commit_changes_nothing(place):
    def outlasting_the_job(run):
        yield from OLD
        run.commit(run.attempt(NEW))
        run.committer.release()
        yield from OLD

    with claimed(place.output()) as run, pytest.raises(OutputError, match="claim is gone"):
        run.attempt(outlasting_the_job(run))
    with pytest.raises(OutputError, match="claim is gone"):
        run.attempt(OLD)

    assert place.tree() == ONE_PART
    assert place.lines() == ["new\t2"]


@on("local", "s3", "hdfs")
def test_three_parts_overwritten_with_one_leave_one(place):
    write_parts(place.output(), OLD, OLD, OLD)
    [url] = write_parts(place.output(overwrite=True), NEW)

    assert place.tree() == ["out/_SUCCESS", url.removeprefix(f"{place.url}/")]
    assert place.lines() == ["new\t2"]


def test_the_old_output_is_read_until_the_commit_and_survives_a_failure(place):
    write_parts(place.output(), OLD)
    with claimed(place.output(overwrite=True)) as run:
        run.attempt(NEW)
        assert place.lines() == ["old\t1"]

    assert place.tree() == ONE_PART
    assert place.lines() == ["old\t1"]


@on("local", "s3", "hdfs")
def test_a_failed_job_leaves_not_even_the_folders_made_for_it(place):
    with pytest.raises(ZeroDivisionError):
        write_parts(place.output("a/b/out"), NEW, failing_after(NEW))
    assert place.tree() == []


def test_an_output_named_like_a_glob_spares_its_neighbour(place):
    write_parts(place.output("out1"), OLD)
    write_parts(place.output("out[1]"), OLD, OLD)
    write_parts(place.output("out[1]", overwrite=True), NEW)

    assert len(place.tree()) == 4
    assert (place.lines("out1"), place.lines("out[1]")) == (["old\t1"], ["new\t2"])


def test_a_staged_part_that_was_cut_short_is_not_published(place):
    with claimed(place.output()) as run:
        receipt = run.attempt(NEW)
        [staged] = [path for path in place.tree() if "r-00000" in path]
        place.put(staged, b"ne")
        with pytest.raises(OutputError, match="part-r-00000 was not stored with the 6 bytes"):
            run.commit(receipt)
    assert place.tree() == []


def test_a_format_can_rewrite_parts_before_they_are_published(place):
    def shout(old, new):
        new.write(old.read().upper() + b"!\n")

    output = place.output()
    output._reconcile = lambda summaries: {1: shout}
    write_parts(output, OLD, NEW)
    assert place.lines() == ["old\t1", "NEW\t2", "!"]


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("lines", [1, 100_000])
def test_a_full_disk_fails_the_job_by_name_and_leaves_nothing(tmp_path, compression, lines):
    full = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    with (
        claimed(TextOutputFormat(tmp_path / "out", compression=compression)) as run,
        mock.patch.object(LocalFileOpener, "write", side_effect=full),
        pytest.raises(OutputError, match=r"out: cannot write .*No space left"),
    ):
        run.attempt(enumerate(range(lines)))
    assert os.listdir(tmp_path) == []


def test_a_write_failure_that_may_pass_can_be_retried(tmp_path):
    with claimed(TextOutputFormat(tmp_path / "out")) as run:
        with (
            mock.patch.object(LocalFileOpener, "write", side_effect=ConnectionResetError),
            pytest.raises(OSError, match="out: cannot write"),
        ):
            run.attempt(OLD)
        run.commit(run.attempt(NEW))
    assert (tmp_path / "out/part-r-00000").read_text() == "new\t2\n"


@on("local")
def test_a_cancelled_attempt_stops_writing_and_removes_its_file(place):
    endless = iter(lambda: ("key", "value"), None)
    with claimed(place.output()) as run:
        before = place.tree()
        with Attempt(run.id, cancelled=True).as_current(), pytest.raises(AttemptCancelled):
            run.output._write_attempt(endless, TaskContext())
        assert place.tree() == before


def test_an_attempt_counts_the_bytes_that_it_stored(tmp_path):
    with claimed(TextOutputFormat(tmp_path / "out", compression="gzip")) as run:
        with Attempt(run.id).as_current() as attempt:
            receipt = run.output._write_attempt(NEW * 1000, TaskContext())
        [path] = run.commit(receipt)
    assert attempt.counters["BYTES_WRITTEN"] == os.path.getsize(path) < 1000


def test_a_file_format_used_outside_a_job_points_to_create_writer(tmp_path):
    output = TextOutputFormat(tmp_path / "out")
    with pytest.raises(UsageError, match="create_writer"):
        output.create_record_writer(TaskContext())

    writer = output.create_writer(stream := io.BytesIO(), TaskContext())
    writer.write("a", 1)
    writer.close()
    assert stream.getvalue() == b"a\t1\n"
