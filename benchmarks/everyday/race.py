"""Times the everyday jobs."""

import sys
from functools import partial
from pathlib import Path

from benchmarks import answers, data
from benchmarks.everyday import inputs
from benchmarks.harness import Bench
from benchmarks.processes import run_process

# Each job's function, its title, its input, and the speed that it should have against its loop.
JOBS = [
    ("wordcount", "Word count, 40 MB", data.text, 1.5),
    ("mean", "Mean by two CSV columns, 3 million rows", inputs.tables, 2),
    ("sessions", "Sessions from 2 million JSON lines", inputs.events, 2.5),
    ("join", "Join of 3 million CSV rows to 200,000", inputs.tables, 2.4),
    ("regroup", "Regroup 2 million Parquet rows", inputs.parquet, 1.9),
    ("pagerank", "PageRank, 2 million links, 5 rounds", inputs.links, 1.2),
    ("costly_region", "19 MB with its cost in one tenth", inputs.uneven, 1.6),
    ("costly_groups", "2,000 costly groups behind 19 MB", inputs.uneven, 1.6),
]


def everyday(bench: Bench) -> None:
    """Eight jobs with no setting given, as whole processes, beside plain loops and PySpark."""
    for name, title, make_input, target in JOBS:
        with bench.going_on_after_failure(title):
            _race(bench, name, title, make_input(bench.scale), target)


def _race(bench: Bench, name: str, title: str, source: Path, target: float) -> None:
    digests = []

    def trial(python: str, program: str) -> float:
        with bench.folder() as folder:
            command = [python, "-m", f"benchmarks.everyday.{program}", name, source, folder / "out"]
            seconds = run_process(command, folder).seconds
            digests.append(answers.in_any_order(folder / "out"))
        answers.expect(digests[-1], digests[0], f"The output of {program}, against the loop's")
        return seconds

    programs = {f"{title}: the loop": "loops", f"{title}: mr_dask": "jobs"}
    trials = {label: partial(trial, sys.executable, program) for label, program in programs.items()}
    loop, ours = bench.compare(trials)
    bench.target(f"{title}: speed against the loop", loop / ours, at_least=target)
    if not bench.engines or "spark" in bench.engines:
        spark = partial(trial, bench.peers_python, "spark")
        bench.compare({f"{title}: PySpark": spark}, bench.slow_repeats)
