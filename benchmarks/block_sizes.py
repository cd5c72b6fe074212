"""How good the automatic split size is, and how good the sweep's predictions are."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks import answers, data, jobs
from benchmarks.harness import Answer, Bench, word_counts
from mr_dask import InputFormat, Job
from mr_dask.tuning.points import measured, widest
from mr_dask.tuning.sweep import sweep


def _undivided_count(source: InputFormat, mapper: Callable, output: Path) -> Job:
    return replace(jobs.word_count(source, output, mapper=mapper), divide=False)


def _auto(bench: Bench, size: str, copies: float, mebibytes: Sequence[int], repeats: int) -> None:
    copies *= bench.scale
    path = data.text(copies)
    sources = {f"{n} MiB": jobs.lines(path, block_size=bench.mebibytes(n)) for n in mebibytes}
    sources["auto"] = jobs.lines(path, max_split_size="auto")
    matches = Answer(answers.in_any_order, data.matching_lines(copies, jobs.NEEDLE))
    mappers = {
        "cheap": (jobs.count_matches, matches),
        "costly": (jobs.count_words, word_counts(copies)),
    }
    with bench.cluster() as client:
        for cost, (mapper, answer) in mappers.items():
            trials = {
                f"{cost} mapper, {name}": bench.trial(
                    client, partial(_undivided_count, source, mapper), answer
                )
                for name, source in sources.items()
            }
            *fixed, auto = bench.compare(trials, repeats)
            claim = f'"auto" on {size}, {cost} mapper: time against the best block size'
            bench.target(claim, auto / min(fixed), at_most=1.1)


def auto_small(bench: Bench) -> None:
    """`max_split_size="auto"` against other sizes on 40 MB, undivided: a search and word count."""
    _auto(bench, "40 MB", 1, (1, 5, 10, 20, 128), 2 * bench.repeats)


def auto_large(bench: Bench) -> None:
    """`max_split_size="auto"` against other sizes on 3 GB, undivided: a search and word count."""
    _auto(bench, "3 GB", 75, (32, 128, 512), bench.slow_repeats)


def predictions(bench: Bench) -> None:
    """A sweep of word count on 80 MB, whose model predicts all the workers from just one."""
    sizes = [bench.mebibytes(size) for size in (0.25, 2, 16, 128)]
    with bench.folder() as folder, bench.cluster() as client:
        job = jobs.word_count(jobs.lines(data.text(2 * bench.scale)), folder / "unused")
        result = sweep(
            job, sizes, [1, bench.workers], scheduler=client, repeats=bench.repeats, progress=False
        )
    for point in (*result.runs, *result.divided_runs):
        bench.timing(str(point), point.times)
    for check, point in zip(result.checks, measured(widest(result.runs)), strict=True):
        bench.figure(f"{point}, predicted", f"{check.predicted_seconds:.3g} s ({check.error:+.0%})")
