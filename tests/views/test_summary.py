import time

import pytest
from support.pages import Page
from support.results import attempt, result_of

from mr_dask import Job
from mr_dask.formats import TextInputFormat, TextOutputFormat
from mr_dask.views.summary import summary_text


@pytest.fixture
def lines(tmp_path):
    (tmp_path / "in.txt").write_text("a line\n" * 550)
    return TextInputFormat(tmp_path / "in.txt")


def test_a_divided_task_shows_in_the_summary_and_the_report(lines, cluster, tmp_path):
    def slowly(offset, line):
        time.sleep(0.002)
        yield offset, line

    job = Job(lines, slowly, output=TextOutputFormat(tmp_path / "out"), num_reducers=0)
    result = job.run(cluster.client)
    text, pieces = summary_text(result), result.counters["TASK_DIVISIONS"] + 1
    assert f"Divided  1 task into {pieces} pieces" in text
    assert "--max-split-size" not in text
    result.write_report(tmp_path / "run.html")
    assert "taken over from a running task" in Page((tmp_path / "run.html").read_text()).text


def test_the_summary_says_why_a_task_was_left_whole_and_what_would_allow_it(lines, cluster):
    seen = set()

    def remembering(offset, line):
        time.sleep(0.002)
        seen.add(offset)
        return ()

    text = summary_text(Job(lines, remembering).run(cluster.client))
    assert "remembering changes seen." in text
    assert text.count("set divide=True (--divide)") == 1


def test_a_worse_bottleneck_does_not_hide_a_task_that_was_left_whole():
    whole = attempt("map", 0, 0, 10, _why_whole="f changes seen")
    text = summary_text(result_of([whole, attempt("reduce", 0, 10, 40)]))
    assert text.index("A slow reducer") < text.index("since f changes seen")
