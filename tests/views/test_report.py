import pytest
from support.pages import MARKUP, Page, as_a_browser_sees
from support.results import attempt, result_of, waves

from mr_dask import Job, Sum
from mr_dask.core.context import BadRecord
from mr_dask.core.errors import OutputError
from mr_dask.formats import TextInputFormat
from mr_dask.views.summary import key_figures
from mr_dask.views.timeline import lay_out


def report_of(result, folder):
    result.write_report(folder / "report.html")
    return (folder / "report.html").read_text(encoding="utf-8")


def marked_up_result():
    attempts = [
        attempt("map", 0, 0, 1, status="failed", error=f"error{MARKUP}"),
        attempt("map", 0, 1, 9, attempt=1, source=f"file{MARKUP}", worker=f"worker{MARKUP}"),
        attempt("reduce", 0, 9, 12, heaviest_keys=[(f"key{MARKUP}", 5)]),
    ]
    return result_of(
        attempts,
        {f"counter{MARKUP}": 1},
        name=f"name{MARKUP}",
        output_files=[f"output{MARKUP}\udcff"],
        records=[(MARKUP, (1, 2))],
        bad_records=[BadRecord(f"bad{MARKUP}", 7, MARKUP)],
    )


def assert_markup_is_text(html):
    page = Page(html)
    assert not page.tags & {"script", "img", "link"}
    assert not page.attributes & {"src", "href"}
    for place in ("error", "file", "worker", "key", "counter", "name", "output", "bad"):
        assert f"{place}{MARKUP}" in page.text


def test_markup_stays_text_in_a_page_that_loads_nothing(tmp_path):
    assert_markup_is_text(report_of(marked_up_result(), tmp_path))


def test_markup_stays_text_in_a_notebook():
    html = marked_up_result()._repr_html_()
    assert_markup_is_text(html)
    assert "<html" not in html
    assert "(1, 2)" in html


def test_markup_stays_text_in_a_browser(tmp_path):
    report_of(marked_up_result(), tmp_path)
    assert_markup_is_text(as_a_browser_sees(tmp_path / "report.html"))


def test_the_page_has_each_section_and_the_remedy(tmp_path):
    text = Page(report_of(marked_up_result(), tmp_path)).text
    sections = (
        "Timeline,Time by phase,Partition sizes,Heaviest keys,Counters,Errors,Skipped records"
    )
    for expected in (*sections.split(","), "A slow map task", "--speculative"):
        assert expected in text


def test_a_job_that_failed_before_any_task_has_a_page_without_its_password(tmp_path):
    result = result_of([], error="ftp://ann:secret@host/file is gone")
    text = Page(report_of(result, tmp_path)).text
    assert "ftp://host/file is gone" in text
    assert "No bottleneck" not in text


def test_a_chain_has_a_section_for_each_job(tmp_path):
    first = result_of(waves("map", 2, 1), {"PARSED": 12345}, name="parse")
    last = result_of(waves("reduce", 2, 1, start=1), name="rank", _earlier=[first])
    text = Page(report_of(last, tmp_path)).text
    assert text.index("Job 1: parse") < text.index("12,345") < text.index("Job 2: rank")


def test_a_task_that_two_jobs_share_counts_once(tmp_path):
    (tmp_path / "in.txt").write_text("ab\n" * 100)
    lines = Job(TextInputFormat(tmp_path / "in.txt"), lambda _, line: [(line, 1)], num_reducers=0)
    counts = Job(lines, reducer=Sum(), num_reducers=1)
    result = Job(counts, reducer=Sum(), num_reducers=1).run("synchronous")
    figures = key_figures(result)
    assert figures["Input"].startswith("300 B ")
    assert figures["Tasks"].startswith("1 map and 2 reducers")
    assert [len(lanes) for lanes in lay_out(result).workers.values()] == [1]
    maps = [stage.tasks[0] for stage in result.stages]
    assert [set(task.phases) for task in maps] == [{"map"}, {"sort"}, {"sort"}]


def test_the_page_stays_small_with_ten_thousand_tasks(tmp_path):
    failures = [attempt("map", n, 0, 0.01, status="failed", error=f"no {n}") for n in range(200)]
    attempts = waves("map", 8000, 0.1) + waves("reduce", 2000, 0.1, start=400) + failures
    html = report_of(result_of(attempts), tmp_path)
    assert len(html) < 400_000
    assert "and 150 more" in html


def test_a_report_that_cannot_be_written_says_where(tmp_path):
    with pytest.raises(OutputError, match=r"missing/report\.html"):
        report_of(result_of([]), tmp_path / "missing")
