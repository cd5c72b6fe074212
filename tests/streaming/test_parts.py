import os
from pathlib import Path

import pytest
from support.command import mr_dask
from support.dividing import divide_at_random, threads  # noqa: F401


def names():
    return sorted(name for name in os.listdir("out") if name.startswith("part-"))


@pytest.mark.parametrize("kind", ["TextOutputFormat", "SequenceFileOutputFormat"])
def test_lazy_output_leaves_out_empty_parts(parts, kind):
    parts(f"-mapper cat -numReduceTasks 3 -lazyOutput -outputformat {kind}")
    [name] = names()
    assert mr_dask("cat", f"out/{name}").out == "a\t\n"


def test_lazy_output_of_nothing_still_succeeds(parts):
    assert parts("-mapper true -lazyOutput") == []
    assert Path("out/_SUCCESS").exists()


def test_parts_can_have_hadoops_names_and_be_read_and_replaced(parts):
    parts("-mapper cat -numReduceTasks 2 --hadoop-part-names -D mapred.output.compress=true")
    assert names() == ["part-00000.deflate", "part-00001.deflate"]
    assert mr_dask("cat", "out").out == "a\t\n"
    parts("-mapper cat -reducer NONE --hadoop-part-names --overwrite")
    assert names() == ["part-00000"]


def test_hadoops_names_follow_the_tasks_when_a_checkpoint_is_reused(parts):
    Path("many").mkdir()
    for name in "ba":
        Path("many", name).write_text(name)
        line = "-reducer NONE --hadoop-part-names --checkpoint kept --overwrite"
        written = parts(line, source="-input many")
    assert (names(), written) == (["part-00000", "part-00001"], [b"0\ta\n", b"0\tb\n"])


def test_a_divided_command_writes_the_same_lazy_part(streaming, parts, threads, monkeypatch):  # noqa: F811
    data = b"".join(b"%04d\n" % number for number in range(400))
    line = "-mapper cat -reducer 'sed -n /^03/p' -lazyOutput --hadoop-part-names --overwrite"
    whole = parts(line, data)
    divide_at_random(monkeypatch, 1)
    scheduler = f"--scheduler {threads.scheduler.address}"
    assert "TASK_DIVISIONS" in streaming(f"{line} --divide", data, scheduler=scheduler).err
    assert [Path("out/part-00000").read_bytes()] == whole


def test_a_detached_job_outlives_its_staged_files(streaming, threads):  # noqa: F811
    Path("upper").write_text("tr a-z A-Z")
    scheduler = f"--scheduler {threads.scheduler.address}"
    outcome = streaming("-files upper#run -mapper run --detach", scheduler=scheduler)
    assert mr_dask("wait", outcome.out.strip(), *scheduler.split()).code == 0
    assert Path("out/part-r-00000").read_text() == "A\t\n"
