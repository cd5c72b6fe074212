"""The harness works. No time that it measures here is judged."""

import json
import subprocess
import sys
from pathlib import Path

from support.requirements import require

REPOSITORY = Path(__file__).parents[1]


def benchmarks(folder, *arguments):
    options = ["--scale", "0.002", "--repeats", "1", "--into", folder]
    command = [sys.executable, "-m", "benchmarks", *arguments, *options]
    subprocess.run(command, cwd=REPOSITORY, check=True)
    return json.loads((folder / "results.json").read_text())["benchmarks"]


def test_engines_that_run_apart_meet_in_one_table(tmp_path):
    require(Path("/usr/share/dictd/gcide.dict.dz").exists(), "needs: apt-get install dict-gcide")
    assert benchmarks(tmp_path, "sort", "--engines", "gnu_sort")["sort"]["targets"] == {}
    stored = benchmarks(tmp_path, "sort", "mapper", "--engines", "ours")

    assert list(stored["sort"]["targets"]) == ["mr_dask (running): speed against GNU sort"]
    page = (tmp_path / "performance.md").read_text() + (tmp_path / "README.md").read_text()
    for row in ("| GNU sort |", "| mr_dask |", "| the mapper alone |", "| at most 1.3 |"):
        assert row in page
    assert (tmp_path / "race.png").exists()
