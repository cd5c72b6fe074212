from pathlib import Path

import pytest
from support.command import mr_dask


@pytest.mark.parametrize("command", ["run", "sweep"])
@pytest.mark.parametrize("url", ["ftp://me:hush@127.0.0.1/r.html", "http://127.0.0.1/r?sig=hush"])
def test_a_report_url_is_refused_without_its_secret(command, url):
    Path("in.txt").write_text("a")
    outcome = mr_dask(command, "wordcount", "--input", "in.txt", "--report", url)
    assert outcome.code != 0
    assert "127.0.0.1/r" in outcome.err
    assert "hush" not in outcome.out + outcome.err
    assert list(Path().iterdir()) == [Path("in.txt")]
