import os
from unittest import mock

import pytest
from fsspec.implementations.local import LocalFileSystem
from support.reading import read_all, written
from support.recordings import recorded

from mr_dask import InputError, UsageError
from mr_dask.formats import TextInputFormat
from mr_dask.storage.location import locate
from mr_dask.storage.manifest import write_document

NEST = ["nest/sub/deep/two.txt", "nest/sub/one.txt"]
# Where we differ: names given outright are read, literal names win, wildcards skip hidden
# folders, ** goes to any depth, a comma is a character, and to skip everything is an error.
OURS = {
    "hid": None,
    "flat/_SUCCESS": ["flat/_SUCCESS"],
    "flat/.hidden": ["flat/.hidden"],
    "nest/_tmp": ["nest/_tmp/one.txt"],
    "odd/[x].txt": ["odd/[x].txt"],
    "odd/a,b.txt": ["odd/a,b.txt"],
    "odd/a\\,b.txt": ["odd/a,b.txt"],
    "nest/*/one.txt": NEST[1:],
    "nest/**/one.txt": NEST[1:],
    "nest/**/two.txt": NEST[:1],
    "nest/*/*": NEST,
}
LISTS = {
    "flat/b.txt,flat/a.txt",
    "flat/a.txt,flat/a.txt",
    "flat,flat/a.txt",
    "flat/{a,b}.txt,y/2024",
}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(tmp_path, *names):
    for name in names:
        if name.endswith("/"):
            (tmp_path / name).mkdir(exist_ok=True)
        else:
            written(tmp_path / name, b"x\n")


def listed(paths, **options):
    return [os.path.relpath(file.path) for file in TextInputFormat(paths, **options).list_files()]


def test_paths_list_as_in_hadoop_but_for_the_stated_differences(tmp_path):
    cases = [case for case in recorded("listing") if not case["ignore_subdirs"]]
    make(tmp_path, *cases[0]["tree"])
    for case in cases:
        given = case["input"]
        expected = OURS.get(given, case["files"])
        paths = given.rsplit(",", 1) if given in LISTS else given
        if expected is None:
            with pytest.raises((InputError, UsageError)):
                listed(paths, recursive=case["recursive"])
        else:
            assert sorted(listed(paths, recursive=case["recursive"])) == sorted(set(expected)), (
                given
            )


def test_files_come_in_the_order_given_then_by_name_and_once(tmp_path):
    make(tmp_path, "d/c", "d/a", "d/b", "z")
    assert listed(["z", "d/b", "d", "./d/../d/a"]) == ["z", "d/b", "d/a", "d/c"]
    assert listed("d/{c,a}") == ["d/a", "d/c"]


def test_hidden_names_are_skipped_only_below_the_path_given(tmp_path):
    make(tmp_path, "_runs/out/part", "_runs/out/_SUCCESS", "_runs/out/.part.crc")
    make(tmp_path, "_runs/out/_temporary/x")
    for path in ("_runs/out", "_runs/*", "_runs/**"):
        assert listed(path) == ["_runs/out/part"]


def test_a_partition_folder_is_read_though_it_starts_with_an_underscore(tmp_path):
    make(tmp_path, "t/_day=1/a", "t/_day=2/_SUCCESS", "t/_day=2/b", "t/_temporary/_day=3/c")
    expected = ["t/_day=1/a", "t/_day=2/b"]
    assert listed("t", recursive=True) == listed("t/*") == listed("t/**/?") == expected
    with pytest.raises(InputError, match="_day=1 is a subfolder"):
        listed("t")


def test_folder_markers_and_unfinished_copies_are_skipped(tmp_path, caplog):
    make(tmp_path, "d/a.txt", "d/year=2026_$folder$", "d/b.txt._COPYING_")
    assert listed("d") == listed("d/*") == ["d/a.txt"]
    assert "b.txt._COPYING_ is unfinished" in caplog.text
    assert listed("d/b.txt._COPYING_") == ["d/b.txt._COPYING_"]


@pytest.mark.parametrize("name", ["_a.txt", ".a.txt", "a._COPYING_", "_temporary/0/a", ".k=1/a"])
def test_an_input_whose_every_file_is_skipped_says_so(tmp_path, caplog, name):
    make(tmp_path, f"d/{name}", "d/_SUCCESS", "other/a")
    shown = name.partition("/")[0]
    for path in ("d", "d/**", "[d]"):
        with pytest.raises(InputError, match=f"was skipped, such as .*d/{shown}"):
            listed(path, recursive=True)
    assert listed(["other", "d"]) == ["other/a"]
    assert f"d/{shown}" in caplog.text


def test_an_output_with_no_parts_is_empty_with_a_warning(tmp_path, caplog):
    make(tmp_path, "out/_SUCCESS", "out/._SUCCESS.crc", "full/_SUCCESS", "full/a")
    assert listed("full") == ["full/a"]
    assert not caplog.messages
    assert listed("out") == []
    assert "everything in it was skipped" in caplog.text


@pytest.mark.parametrize(
    ("kind", "log", "folder"),
    [
        ("Delta", ["_delta_log/00000000000000000000.json"], "k=1"),
        ("Hudi", [".hoodie/hoodie.properties"], "k=1"),
        ("Iceberg", ["metadata/v1.metadata.json"], "data/k=1"),
        ("Paimon", ["snapshot/snapshot-1", "manifest/", "schema/"], "k=1"),
        ("Hive", ["delete_delta_0000002_0000002_0000/bucket_00000"], "k=1"),
    ],
)
def test_a_table_with_a_log_is_refused_but_for_files_named_outright(tmp_path, kind, log, folder):
    file = f"lake/t/{folder}/a.parquet"
    make(tmp_path, file, "lake/notes.txt", *(f"lake/t/{name}" for name in log))
    for path in ("lake", "lake/t", "lake/**/*.parquet", f"lake/t/{folder}", f"lake/t/{folder}/*"):
        with pytest.raises(InputError, match=f"lake/t is .*{kind}"):
            listed(path, recursive=True)
    assert listed(file) == [file]
    assert listed("lake/**/*.txt") == ["lake/notes.txt"]


def test_the_output_of_a_spark_stream_is_read_with_a_warning(tmp_path, caplog):
    make(tmp_path, "t/_spark_metadata/0", "t/a")
    assert listed("t") == ["t/a"]
    assert "never committed" in caplog.text


def test_a_log_can_be_read_and_a_folder_named_metadata_makes_no_table(tmp_path):
    make(tmp_path, "t/_delta_log/0.json", "t/a", "d/data/a", "d/metadata/a.json")
    assert listed("t/_delta_log") == listed("*/_delta_log/*.json") == ["t/_delta_log/0.json"]
    assert listed("d", recursive=True) == ["d/data/a", "d/metadata/a.json"]


def test_a_literal_name_wins_over_the_glob_that_it_spells(tmp_path):
    make(tmp_path, "d[1].txt", "d1.txt", "e[1]/a", "e1/b")
    assert listed("d[1].txt") == ["d[1].txt"]
    assert listed("e[1]/*") == ["e[1]/a"]


def test_all_bad_paths_are_reported_together(tmp_path):
    make(tmp_path, "d/sub/a")
    os.mkfifo("pipe")
    os.symlink("nowhere", "d/broken")
    with pytest.raises(InputError) as raised:
        listed(["missing", "d/*.none", "d", "pipe"])
    for part in ("missing does not exist", "*.none matches no file", "d/sub is a subfolder"):
        assert part in str(raised.value)
    for part in ("broken is a broken link", "pipe is a pipe", "recursive=True"):
        assert part in str(raised.value)


def test_links_are_followed_without_repeats_or_loops(tmp_path):
    make(tmp_path, "d/a", "elsewhere/b", "far")
    os.symlink("a", "d/latest")
    os.symlink("../elsewhere", "d/more")
    os.symlink("../far", "d/near")
    os.symlink(".", "d/self")
    assert listed("d", recursive=True) == listed("d/**") == ["d/a", "d/more/b", "d/near"]
    assert read_all(TextInputFormat("d/near")) == [(0, "x")]


def test_a_folder_is_listed_once_however_many_patterns_visit_it(tmp_path):
    make(tmp_path, "d/a1", "d/b1", "d/s/c1")
    with mock.patch.object(
        LocalFileSystem, "ls", autospec=True, side_effect=LocalFileSystem.ls
    ) as ls:
        assert len(listed(["d/{a,b}*", "d/**/c*"])) == 3
    assert sorted(os.path.relpath(call.args[1]) for call in ls.call_args_list) == ["d", "d/s"]


def test_our_manifest_says_which_files_of_an_output_are_read(tmp_path):
    make(tmp_path, "out/part-0", "out/part-old", "out/k=1/part-0", "out/k=1/part-old")
    write_document(
        locate("out/_SUCCESS"),
        {"files": [{"path": path, "size": 2} for path in ("part-0", "k=1/part-0")]},
    )
    assert listed("out") == listed("out/**/part-*") == ["out/k=1/part-0", "out/part-0"]
    os.remove("out/k=1/part-0")
    with pytest.raises(InputError, match="incomplete commit"):
        listed("out")


def test_an_empty_file_and_an_empty_folder_have_no_records(tmp_path):
    make(tmp_path, "folder/")
    assert read_all(TextInputFormat(["folder", written(tmp_path / "file", b"")])) == []


def test_a_question_mark_that_the_filesystem_would_drop_is_refused():
    with pytest.raises(InputError, match="start of a query"):
        listed("webhdfs://127.0.0.1:1/logs/a?.txt")


@pytest.mark.parametrize("paths", [[], "", None, [3], b"bytes"])
def test_something_that_is_no_path_is_refused(paths):
    with pytest.raises(UsageError, match="input path cannot be"):
        TextInputFormat(paths)
