import json
import pickle
import subprocess
import sys

import dask.config
import fsspec
import pytest
from support.reading import plan_of, written

from mr_dask import ClusterError, InputFormat, InputSplit, UsageError
from mr_dask.core.sizes import MIB
from mr_dask.formats import CombineFileInputFormat, IterableInputFormat, TextInputFormat
from mr_dask.protocol.hypothetical import plan_hypothetical
from mr_dask.protocol.input import input_locations
from mr_dask.protocol.planning.plan import (
    bytes_on_hosts,
    describe_split,
    stored_bytes,
    visibility_check,
)


def test_300_mib_is_128_128_and_44_and_the_largest_launch_first(tmp_path):
    written(tmp_path / "a", b"x")
    with (tmp_path / "b").open("wb") as sparse:
        sparse.truncate(300 * MIB)
    plan = plan_of(TextInputFormat(tmp_path), 2)
    assert [split.length for split in plan.splits] == [1, 128 * MIB, 128 * MIB, 44 * MIB]
    assert plan.launch_order == [*plan.splits[1:], plan.splits[0]]
    assert (plan.remote_bytes, plan.waves, plan.estimated) == (None, 2, False)
    document = json.loads(plan.to_json())
    assert (document["version"], document["launch_order"]) == (1, [1, 2, 3, 0])
    assert document["splits"][3] == {
        "path": str(tmp_path / "b"),
        "start": 256 * MIB,
        "length": 44 * MIB,
        "hosts": [],
        "remote_bytes": None,
        "estimated": False,
    }


def test_aligned_splits_read_nothing_off_host_and_even_ones_do():
    assert plan_hypothetical("300MiB").remote_bytes == 0
    even = plan_hypothetical("300MiB", even_parts=3)
    assert even.remote_bytes == 72 * MIB
    assert [
        (split.length - bytes_on_hosts(split)[f"node{number}"]) // MIB
        for number, split in enumerate(even.splits, 1)
    ] == [0, 28, 56]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({}, "the default block size"),
        ({"block_size": 5, "max_split_size": 9}, "block_size"),
        ({"max_split_size": 5}, "max_split_size"),
        ({"block_size": 5, "min_split_size": 9}, "min_split_size"),
        ({"max_split_size": "auto"}, 'max_split_size="auto"'),
    ],
)
def test_a_plan_knows_what_set_the_split_size(options, reason):
    assert plan_hypothetical(100, **options)._layouts[0].size_reason == reason


def test_the_stored_size_is_the_same_however_the_input_is_cut(tmp_path):
    written(tmp_path / "a", b"a\n" * 50)
    written(tmp_path / "b", b"b\n")
    text = TextInputFormat(tmp_path)
    for format in (text, text._with(block_size=7), CombineFileInputFormat(text)):
        assert stored_bytes(plan_of(format).splits) == 102


def test_the_inputs_locations_include_the_files_behind_a_glob(tmp_path):
    path = written(tmp_path / "d" / "in.txt", b"a\nb\n")
    text = TextInputFormat(tmp_path / "*" / "*.txt", block_size=2)
    splits = plan_of(text).splits
    assert [place.path for place in input_locations(text, splits)] == [*text.paths, str(path)]
    assert describe_split(splits[1]) == f"{path}, bytes 2 to 4"


def test_too_many_files_are_refused_unless_combined(tmp_path):
    for name in "abcde":
        written(tmp_path / name, b"x")
    with dask.config.set({"mr-dask.max-splits": 4}):
        with pytest.raises(UsageError, match=r"5 splits.*\n.*--combine"):
            plan_of(TextInputFormat(tmp_path))
        assert len(plan_of(CombineFileInputFormat(TextInputFormat(tmp_path)), 2).splits) == 2


def test_a_worker_that_lacks_the_file_says_so(tmp_path):
    path = written(tmp_path / "in", b"a")
    check = visibility_check(plan_of(TextInputFormat(path)).splits)
    check()
    path.unlink()
    with pytest.raises(ClusterError, match=f"cannot see {path}"):
        check()
    assert visibility_check(plan_of(IterableInputFormat([])).splits) is None


def test_memory_files_are_refused_in_another_process(tmp_path):
    fsspec.filesystem("memory").pipe_file(url := f"memory://{tmp_path.name}", b"a")
    check = visibility_check(plan_of(TextInputFormat(url)).splits)
    check()
    program = [sys.executable, "-c", "import pickle, sys; pickle.load(sys.stdin.buffer)()"]
    other = subprocess.run(program, input=pickle.dumps(check), capture_output=True)
    assert b"private to one process" in other.stderr


class Numbers(InputFormat):
    def __init__(self, splits):
        self.splits = splits

    def get_splits(self, context):
        return self.splits

    def create_record_reader(self, split, context):
        return []


def test_a_users_own_splits_are_planned_and_anything_else_is_refused():
    split = InputSplit()
    split.length, split.hosts = 7, ["a"]
    assert json.loads(plan_of(Numbers([split])).to_json())["remote_bytes"] == 0
    with pytest.raises(UsageError, match="subclass of InputSplit"):
        plan_of(Numbers([range(7)]))
