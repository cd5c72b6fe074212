"""Jobs that were written for another tool, against that tool."""

import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from benchmarks import answers, data
from benchmarks.harness import Bench
from benchmarks.processes import run_process

# Of the dictionary, which has 40 MB.
_COPIES = 2.5
# Unbuffered, mrjob would make two system calls for each pair.
_PYTHON = "env", "-u", "PYTHONUNBUFFERED", sys.executable


def mrjob(bench: Bench) -> None:
    """mrjob's word count example on 100 MB, unchanged, as a whole process, against `-r local`."""
    script = find_spec("mrjob.examples.mr_word_freq_count").origin
    source = data.text(_COPIES * bench.scale)
    digests = []

    def local(output: Path) -> list[object]:
        options = ["--no-conf", "-r", "local", "--num-cores", bench.workers]
        return [script, *options, "--output-dir", output, source]

    def ours(output: Path) -> list[object]:
        options = ["--input", source, "--output", output, "--workers", bench.workers]
        return ["-m", "mr_dask", "run", script, *options]

    def trial(command) -> float:
        with bench.folder() as folder:
            seconds = run_process([*_PYTHON, *command(folder / "output")], folder).seconds
            digests.append(answers.in_any_order(folder / "output"))
        answers.expect(digests[-1], digests[0], "The output, against that of mrjob")
        return seconds

    trials = {"mrjob -r local": partial(trial, local), "mr-dask run": partial(trial, ours)}
    theirs, own = bench.compare(trials, bench.slow_repeats)
    bench.target("An MRJob, unchanged: speed against -r local", theirs / own, at_least=3)
