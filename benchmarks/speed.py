"""Word count in its variations, each against a baseline that runs in turn with it."""

import compileall
import shlex
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import mr_dask.formats
from benchmarks import answers, data, jobs
from benchmarks.harness import Bench, Trial, sorted_records, word_counts
from benchmarks.processes import run_process
from mr_dask import Job
from mr_dask.core.sizes import GIB
from mr_dask.formats import CombineFileInputFormat, CsvInputFormat

COPIES = 8
TINY_COPIES = 0.0001
MAX_SPLIT = "mapreduce.input.fileinputformat.split.maxsize"

AWK_MAPPER = r'{ for (i = 1; i <= NF; i++) print $i "\t1" }'
# Joining "" makes awk compare 1 and 1.0 as text.
AWK_REDUCER = (
    r'$1 "" != word { if (n) print word "\t" n; word = $1 ""; n = 0 } { n += $2 }'
    r' END { if (n) print word "\t" n }'
)


def _plain(bench: Bench, client, make=jobs.word_count) -> Trial:
    copies = COPIES * bench.scale
    source = jobs.lines(data.text(copies), max_split_size="auto")
    return bench.trial(client, partial(make, source), word_counts(copies))


def batch(bench: Bench) -> None:
    """Word count of 320 MB with a batch mapper, against the per-record one."""
    with bench.cluster() as client:
        in_batches = _plain(bench, client, jobs.batch_word_count)
        in_batches()  # The workers import Arrow.
        slow, fast = bench.compare({"per record": _plain(bench, client), "in batches": in_batches})
    bench.target("Batch word count: speed against per-record", slow / fast, at_least=1.5)


def gzip(bench: Bench) -> None:
    """Word count of 320 MB as one gzip file, indexed anew in each run, against the plain file."""
    copies = COPIES * bench.scale
    path = data.gzipped_text(copies)

    def unindexed(output: Path):
        path.touch()  # An index is reused only while its file is unchanged.
        return jobs.word_count(jobs.lines(path, max_split_size="auto"), output)

    with bench.cluster() as client:
        trial = bench.trial(client, unindexed, word_counts(copies))
        plain, packed = bench.compare({"plain": _plain(bench, client), "gzip": trial})
    bench.target("One gzip file: time against the plain file", packed / plain, at_most=1.3)


def csv(bench: Bench) -> None:
    """Word count of 320 MB in one CSV file with quoted line breaks, split and unsplit."""
    copies = COPIES * bench.scale

    def trial(divide: bool | None, **splitting) -> Trial:
        source = CsvInputFormat(data.quoted_csv(copies), **splitting)

        def job(output: Path) -> Job:
            return replace(
                jobs.word_count(source, output, mapper=jobs.count_words_in_row), divide=divide
            )

        return bench.trial(client, job, word_counts(copies))

    with bench.cluster() as client:
        trials = {
            "unsplit": trial(False, block_size=64 * GIB),
            "split": trial(None, max_split_size="auto"),
        }
        whole, split = bench.compare(trials)
    bench.target("Quoted CSV: speed against the file unsplit", whole / split, at_least=1.7)


def small_files(bench: Bench) -> None:
    """Word count of 320 MB in 20,000 combined files, against one file."""
    copies = COPIES * bench.scale
    source = CombineFileInputFormat(jobs.lines(data.small_files(copies, bench.count(20_000))))
    with bench.cluster() as client:
        trial = bench.trial(client, partial(jobs.word_count, source), word_counts(copies))
        one, many = bench.compare({"one file": _plain(bench, client), "small files": trial})
    bench.target("20,000 small files: time against one file", many / one, at_most=2)


def _whole_process(bench: Bench, copies: float, command) -> Trial:
    """A trial of `command(input, output)`, which counts words."""

    def run() -> float:
        with bench.folder() as folder:
            finished = run_process(command(data.text(copies), folder / "output"), folder)
            word_counts(copies).check(folder / "output", bench.name)
        return finished.seconds

    return run


def streaming(bench: Bench) -> None:
    """Word count of 320 MB by two awk commands and no combiner, against `awk | sort | awk`."""
    mapper, reducer = shlex.join(["awk", AWK_MAPPER]), shlex.join(["awk", AWK_REDUCER])

    def ours(source: Path, output: Path) -> list[object]:
        options = ["-input", source, "-output", output, "-mapper", mapper, "-reducer", reducer]
        options += ["-numReduceTasks", bench.workers, "-D", f"{MAX_SPLIT}={bench.mebibytes(32)}"]
        return [sys.executable, "-m", "mr_dask", "streaming", *options, "--workers", bench.workers]

    def shell(source: Path, output: Path) -> list[object]:
        sort = f"sort --parallel={bench.workers} --buffer-size=4G"
        script = f'mkdir "$2" && {mapper} "$1" | {sort} | {reducer} > "$2/part-0"'
        return ["sh", "-c", script, "sh", source, output]

    trial = partial(_whole_process, bench, COPIES * bench.scale)
    trials = {"shell pipeline": trial(shell), "mr-dask streaming, whole process": trial(ours)}
    pipeline, job = bench.compare(trials, bench.slow_repeats)
    bench.target("Streaming with awk: speed against a shell pipeline", pipeline / job, at_least=1)


def tiny(bench: Bench) -> None:
    """Word count of 4 kB on a running cluster."""
    copies = TINY_COPIES
    with bench.cluster() as client:
        job = partial(jobs.word_count, jobs.lines(data.text(copies)))
        trials = {"on a running cluster": bench.trial(client, job, word_counts(copies))}
        (running,) = bench.compare(trials, 5 * bench.repeats)
    bench.target("Tiny job on a running cluster", running, at_most=0.15, unit="s")


def start(bench: Bench) -> None:
    """Word count of 4 kB on a cluster of its own, start to exit, against `import distributed`."""

    def importing() -> float:
        with bench.folder() as folder:
            return run_process([sys.executable, "-c", "import distributed"], folder).seconds

    def script(source: Path, output: Path) -> list[object]:
        return [sys.executable, "-m", "mr_dask.examples.wordcount", source, output]

    def command(source: Path, output: Path) -> list[object]:
        return [sys.executable, "-m", "mr_dask", "run", "wordcount", "-i", source, "-o", output]

    # As pip does on installing. A checkout under PYTHONDONTWRITEBYTECODE would time the compiler.
    for package in (mr_dask, mr_dask.formats):
        compileall.compile_dir(package.__path__[0], quiet=1)
    ways = {"a script": script, "the command": command}
    trials = {name: _whole_process(bench, TINY_COPIES, way) for name, way in ways.items()}
    floor, *times = bench.compare({"import distributed": importing, **trials}, 3 * bench.repeats)
    for name, seconds in zip(ways, times, strict=True):
        claim = f"Tiny job from {name}: time against importing distributed"
        bench.target(claim, seconds / floor, at_most=2)


def balance(bench: Bench) -> None:
    """The sizes of 8 total-order parts, for 100 MB of records that are shuffled, and in order."""
    count = bench.count(1_000_000)
    inputs = {"shuffled": data.records(count), "sorted": data.records_in_order(count)}

    def weigh(name: str, result: object, output: Path) -> None:
        sizes = [part.stat().st_size for part in answers.parts(output)]
        answers.expect(len(sizes), 8, "The number of parts")
        worst = max(abs(size * len(sizes) / sum(sizes) - 1) for size in sizes)
        claim = f"Total order on {name} input: a part's greatest distance from an equal share"
        bench.target(claim, 100 * worst, at_most=15, unit="%")

    with bench.cluster() as client:
        for name, path in inputs.items():
            job = partial(jobs.sort, path, block_size=bench.mebibytes(16), reducers=8)
            bench.trial(client, job, sorted_records(count), inspect=partial(weigh, name))()
