"""A few seeds of the chaos benchmark: one for each kind of job."""

import json
import subprocess
import sys
from pathlib import Path


def test_jobs_stay_exact_while_workers_are_killed_frozen_and_retired(tmp_path):
    command = [sys.executable, "-m", "benchmarks", "chaos", "--scale", "0.04", "--into", tmp_path]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True)
    stored = json.loads((tmp_path / "results.json").read_text())["benchmarks"]["chaos"]
    assert [target["value"] for target in stored["targets"].values()][-3:] == [4, 4, 4]
    assert "kill" in stored["figures"]["faults that hit a running job"]["value"]
