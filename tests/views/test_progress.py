from mr_dask.core.history import Progress, StageProgress
from mr_dask.views.progress import progress_html, stage_rows


def test_progress_is_by_bytes_and_falls_back_on_tasks():
    stages = [StageProgress("j", "map", 0, 2, 256, 1024), StageProgress("j", "reduce", 1, 2, 0, 0)]
    assert stage_rows(Progress("running", stages)) == [
        ("map", 0.25, "256 B of 1 KiB, 0 of 2 tasks"),
        ("reduce", 0.5, "1 of 2 tasks"),
    ]


def test_a_stage_that_has_read_all_its_input_is_not_yet_done():
    assert stage_rows(Progress("running", [StageProgress("j", "map", 0, 1, 9, 9)]))[0][1] == 0.99


def test_work_that_was_done_again_is_named():
    [(_, _, detail)] = stage_rows(
        Progress("running", [StageProgress("j", "map", 5, 9, 0, 0, 0, 3)])
    )
    assert detail == "5 of 9 tasks, 3 run again"


def test_a_chain_shows_its_jobs_names_as_text_and_links_the_dashboard():
    stages = [StageProgress(job, "map", 1, 2, 1, 2) for job in ("<i>first", "second")]
    html = progress_html(Progress("running", stages, 2, "http://127.0.0.1:8787/status"))
    assert "&lt;i&gt;first map" in html
    assert 'href="http://127.0.0.1:8787/status"' in html


def test_a_link_that_is_not_a_page_is_left_out():
    assert "href" not in progress_html(Progress("running", dashboard_link="javascript:alert(1)"))
