import json

import pytest
from support.command import mr_dask


@pytest.fixture
def text(tmp_path):
    path = tmp_path / "text.txt"
    path.write_text("one two\n" * 1024)
    return str(path)


def test_the_table_goes_to_stdout_and_progress_to_stderr(text, tmp_path):
    options = ["--block-sizes", "2KiB, 8KiB, auto", "--workers", "1", "--repeats", "1"]
    ran = mr_dask("sweep", "wordcount", "--input", text, *options, "--report", str(tmp_path / "r"))
    assert ran.code == 0, ran.err
    assert "Recommended block size" in ran.out
    assert "[4/4]" in ran.err
    assert "[4/4]" not in ran.out
    runs = json.loads((tmp_path / "r" / "sweep.json").read_text())["runs"]
    assert [(run["block_size"], run["splits"]) for run in runs] == [(2048, 4), (8192, 1), (8192, 1)]
    assert [run["auto"] for run in runs] == [False, False, True]
    assert "sweep.html" in ran.err


def test_a_shells_glob_is_read_and_the_table_outlives_a_report_that_fails(text, tmp_path):
    (tmp_path / "more.txt").write_text("three\n")
    (tmp_path / "sweep.json").mkdir()
    options = ["--block-sizes", "1MiB", "--workers", "1", "--repeats", "1", "--report", tmp_path]
    ran = mr_dask("sweep", "wordcount", "--input", text, tmp_path / "more.txt", *options)
    assert ran.code == 1
    assert ran.out.splitlines()[1].split()[:4] == ["1", "MiB", "1", "2"]
    assert "sweep.json: the report cannot be written" in ran.err


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--workers", "1,two", "--workers cannot be '1,two'"),
        ("--workers", "100000", "too many"),
        ("--block-sizes", "1MiB,,2MiB", "cannot be ''"),
        ("--block-sizes", "8,big", "add a unit, as in 8MiB"),
        ("--scheduler", "nowhere", "cannot be 'nowhere'"),
    ],
)
def test_wrong_usage_is_refused_before_a_report_is_begun(text, tmp_path, option, value, message):
    ran = mr_dask("sweep", "wordcount", "-i", text, option, value, "--report", str(tmp_path / "r"))
    assert (ran.code, ran.out) == (2, "")
    assert message in ran.err
    assert not (tmp_path / "r").exists()
