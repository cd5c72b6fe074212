import errno
import json
import os

import pytest
from fsspec.implementations.local import LocalFileOpener, LocalFileSystem

from mr_dask import Checkpoint, Job, MapReduceError, UsageError
from mr_dask.driver.checkpoint.folder import CheckpointFolder
from mr_dask.formats import IterableInputFormat, TextInputFormat, TextOutputFormat
from mr_dask.storage.location import locate

PAIRS = [(number % 3, number) for number in range(8)]
JOB = Job(IterableInputFormat(PAIRS, num_splits=4), num_reducers=1)


def run(folder, job=JOB):
    return job.run("synchronous", checkpoint=folder)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def refused(folder, message, job=JOB):
    before = contents(folder)
    with pytest.raises(MapReduceError, match=message):
        run(folder, job)
    assert contents(folder) == before


@pytest.mark.parametrize("stranger", ["notes.txt", "pieces/notes.txt", "checkpoint.json/x"])
def test_a_folder_with_other_files_is_refused(tmp_path, stranger):
    if stranger.startswith("pieces"):
        run(tmp_path)
    (tmp_path / stranger).parent.mkdir(exist_ok=True)
    (tmp_path / stranger).write_text("mine")
    refused(tmp_path, "not part of a checkpoint|cannot open the checkpoint")


def test_a_later_version_is_refused(tmp_path):
    run(tmp_path)
    marker = json.loads((tmp_path / "checkpoint.json").read_text())
    assert marker == {"format": "mr-dask", "version": 1, "kind": "checkpoint"}
    (tmp_path / "checkpoint.json").write_text(json.dumps(marker | {"version": 2}))
    refused(tmp_path, "has version 2")


def test_a_folder_in_use_is_refused(tmp_path):
    run(tmp_path)
    holder = CheckpointFolder(locate(tmp_path), "0" * 32, lease_seconds=60)
    holder.open()
    try:
        refused(tmp_path, f"{tmp_path} is claimed by a running job.*\n.*another checkpoint")
    finally:
        holder.close()
    assert run(tmp_path).counters["REUSED_TASKS"] == 5


def test_a_checkpoint_may_not_share_a_folder_with_the_output_or_an_input(tmp_path):
    for output in tmp_path, tmp_path / "kept", tmp_path / "kept" / "out":
        job = Job(JOB.input, output=TextOutputFormat(output))
        refused(tmp_path / "kept", "lie one in the other", job)
    (tmp_path / "input").write_text("a")
    job = Job(TextInputFormat(tmp_path, recursive=True))
    refused(tmp_path / "kept", "lie one in the other", job)
    for _ in range(2):
        assert run(tmp_path / "_kept", job).records == [(0, "a")]


def test_a_file_that_only_has_the_markers_name_is_refused(tmp_path):
    (tmp_path / "checkpoint.json").write_text('{"epoch": 3}')
    refused(tmp_path, "holds checkpoint.json, which is not part of a checkpoint")


def test_a_checkpoint_is_a_path():
    with pytest.raises(UsageError, match="A checkpoint cannot be True"):
        run(True)
    assert repr(Checkpoint("s3://key:secret@bucket/a")) == "Checkpoint('s3://bucket/a')"


DAMAGE = {
    "cut off": lambda data: data[: len(data) // 2],
    "flipped": lambda data: bytes(b ^ (at % 40 == 39) for at, b in enumerate(data)),
    "emptied": lambda data: b"",
}


@pytest.mark.parametrize("part", ["pieces/*", "journal/*", "**/*"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_what_is_damaged_is_made_again(tmp_path, part, damage):
    clean = run(tmp_path).records
    for path in filter(os.path.isfile, tmp_path.glob(part)):
        path.write_bytes(DAMAGE[damage](path.read_bytes()))
    mended = run(tmp_path)
    assert mended.counters["REUSED_TASKS"] < 5
    assert mended.records == clean == (again := run(tmp_path)).records
    assert again.counters["REUSED_TASKS"] == 5


def test_a_run_that_succeeds_removes_what_its_plan_does_not_name(tmp_path):
    run(tmp_path)
    run(tmp_path, Job(IterableInputFormat(PAIRS), num_reducers=0))
    assert sorted(os.listdir(tmp_path)) == ["checkpoint.json", "journal", "pieces"]
    assert len(contents(tmp_path)) == 3


@pytest.mark.parametrize("part", ["pieces", "journal"])
def test_a_full_store_is_named(tmp_path, monkeypatch, part):
    def open_until_full(fs, path, mode="rb", **options):
        is_full = f"/{part}/" in path and "w" in mode
        if is_full:
            raise OSError(errno.ENOSPC, "No space left on device")
        return LocalFileOpener(path, mode, fs=fs)

    monkeypatch.setattr(LocalFileSystem, "_open", open_until_full)
    with pytest.raises(MapReduceError, match=f"{tmp_path}: cannot write to the checkpoint.*space"):
        run(tmp_path)
