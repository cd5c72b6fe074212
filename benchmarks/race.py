"""The same jobs on mr_dask and on its peers, with the same cores, blocks and reducers."""

import functools
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import dask

from benchmarks import answers, data
from benchmarks.harness import Answer, Bench, sorted_records, word_counts
from benchmarks.processes import Finished, run_process
from mr_dask.core.sizes import MIB
from mr_dask.core.version import VERSION

WHOLE, RUNNING = "whole process", "running"


@dataclass(frozen=True)
class Entrant:
    """One engine's way to do a race's job.

    Attributes:
        engine: Its name for `--engines`, and its module in benchmarks.engines.
        job: The program's name for the job, where that is not the race's.
        slow: It gets `slow_repeats`, and its running time comes from within the whole process.
        share: The part of the full input that it gets.
    """

    name: str
    engine: str
    job: str | None = None
    slow: bool = False
    share: float = 1


OURS = Entrant("mr_dask", "ours")
IN_PYTHON = Entrant("mr_dask, Python combiner", "ours", "wordcount-python")
IN_BATCHES = Entrant("mr_dask, batch mapper", "ours", "wordcount-batch")
HADOOP = Entrant("Hadoop (Java)", "hadoop", slow=True)
SPARK = Entrant("PySpark RDD", "spark", slow=True)
BAG = Entrant("dask.bag", "bag", slow=True)
MRJOB = Entrant("mrjob", "mr_job", slow=True, share=1 / 32)
DUCKDB = Entrant("DuckDB", "duck")
GNU_SORT = Entrant("GNU sort", "gnu_sort")
RAY = Entrant("Ray Data", "ray_data", slow=True, share=1 / 32)
BEAM = Entrant("Beam", "beam", slow=True, share=1 / 32)
ENGINES = [each.engine for each in (OURS, HADOOP, SPARK, BAG, RAY, BEAM, MRJOB, DUCKDB, GNU_SORT)]
# The engines that `--peers-python` runs, and their packages.
_PACKAGES = {
    "spark": "pyspark",
    "duck": "duckdb",
    "mr_job": "mrjob",
    "ray_data": "ray",
    "beam": "apache-beam",
}


def wordcount(bench: Bench) -> None:
    """The race at word count, on 320 MB of English."""
    race = Race(bench, "wordcount", lambda scale: (data.text(8 * scale), word_counts(8 * scale)))
    race.run([OURS, IN_PYTHON, IN_BATCHES, DUCKDB, HADOOP, SPARK, BAG, RAY, BEAM, MRJOB])
    race.target(OURS, WHOLE, 5.5, [HADOOP, SPARK])
    race.target(IN_PYTHON, WHOLE, 4.5, [HADOOP, SPARK])
    race.target(IN_BATCHES, RUNNING, 1.2, [DUCKDB])


def index(bench: Bench) -> None:
    """The race at counting each word's distinct lines: 43 million pairs and no combiner."""

    def problem(scale: float) -> tuple[Path, Answer]:
        return data.text(8 * scale), Answer(answers.in_any_order, data.lines_per_word(8 * scale))

    race = Race(bench, "index", problem)
    on_less = [replace(BAG, share=1 / 8), RAY, BEAM, MRJOB]
    race.run([OURS, replace(DUCKDB, slow=True), HADOOP, SPARK, *on_less])
    race.target(OURS, WHOLE, 7, [HADOOP, SPARK])


def sort(bench: Bench) -> None:
    """The race at sorting 5 million 100-byte lines by a 10-byte key."""

    def problem(scale: float) -> tuple[Path, Answer]:
        count = round(5_000_000 * scale)
        return data.records(count), sorted_records(count)

    race = Race(bench, "sort", problem)
    on_less = [replace(each, share=1 / 8) for each in (RAY, BEAM, MRJOB)]
    race.run([OURS, GNU_SORT, DUCKDB, HADOOP, SPARK, BAG, *on_less])
    race.target(OURS, WHOLE, 5, [HADOOP, SPARK])
    race.target(OURS, RUNNING, 1, [GNU_SORT])


class Race:
    """`problem(scale)` gives an input and its answer."""

    def __init__(
        self, bench: Bench, job: str, problem: Callable[[float], tuple[Path, Answer]]
    ) -> None:
        self.bench, self.job, self.problem = bench, job, problem
        self.seconds: dict[tuple[Entrant, str], list[float]] = defaultdict(list)
        self.peak_bytes: dict[tuple[Entrant, str], int] = defaultdict(int)

    def run(self, entrants: Sequence[Entrant]) -> None:
        bench = self.bench
        chosen = [entrant for entrant in entrants if entrant.engine in (bench.engines or ENGINES)]
        for turn in range(max(bench.repeats, bench.slow_repeats)):
            for entrant in chosen:
                if turn < (bench.slow_repeats if entrant.slow else bench.repeats):
                    with bench.going_on_after_failure(f"{self.job} by {entrant.name}"):
                        self._take_turn(entrant)

    def target(self, ours: Entrant, mode: str, times: float, rivals: Sequence[Entrant]) -> None:
        """Hold `ours` to `times` the speed of the fastest rival, by their latest times."""
        seconds = [self.bench.stored_seconds(f"{one.name}, {mode}") for one in (ours, *rivals)]
        if all(seconds):
            our_median, *medians = map(statistics.median, seconds)
            names = " and ".join(rival.name for rival in rivals)
            against = names if len(rivals) == 1 else f"the faster of {names}"
            claim = f"{ours.name} ({mode}): speed against {against}"
            self.bench.target(claim, min(medians) / our_median, at_least=times)

    def _take_turn(self, entrant: Entrant) -> None:
        """One time of each kind, so that a drift in the machine's speed hits every entrant."""
        finished = self._launch(entrant, runs=1)
        self._note(entrant, WHOLE, [finished.seconds], finished)
        if not entrant.slow:
            finished = self._launch(entrant, runs=2)
        self._note(entrant, RUNNING, _printed_seconds(finished)[-1:], finished)

    def _launch(self, entrant: Entrant, runs: int) -> Finished:
        bench = self.bench
        source, answer = self.problem(bench.scale * entrant.share)
        order = [entrant.job or self.job, source, bench.workers]
        order.append(bench.mebibytes(64 * entrant.share))
        program = _program(entrant.engine, bench.peers_python)
        _read_into_cache(source)
        with bench.folder() as folder:
            outputs = [folder / f"output-{run}" for run in range(runs)]
            finished = run_process([*program, *order, *outputs], folder)
            for output in outputs:
                answer.check(output, entrant.name)
        return finished

    def _note(self, entrant: Entrant, mode: str, seconds: list[float], run: Finished) -> None:
        key = entrant, mode
        self.seconds[key] += seconds
        self.peak_bytes[key] = max(self.peak_bytes[key], run.peak_bytes)
        source, _ = self.problem(self.bench.scale * entrant.share)
        self.bench.timing(
            f"{entrant.name}, {mode}",
            self.seconds[key],
            entrant=entrant.name,
            version=_version(entrant.engine, self.bench.peers_python),
            mode=mode,
            input_bytes=source.stat().st_size,
            peak_bytes=self.peak_bytes[key],
        )


def _read_into_cache(path: Path) -> None:
    """Or whoever went first would fetch it from the disk for the others."""
    with path.open("rb") as file:
        while file.read(MIB):
            pass


def _printed_seconds(finished: Finished) -> list[float]:
    return [float(line) for line in finished.stdout.splitlines()]


@functools.cache
def _program(engine: str, peers_python: str) -> list[object]:
    if engine != "hadoop":
        python = peers_python if engine in _PACKAGES else sys.executable
        return [python, "-m", f"benchmarks.engines.{engine}"]
    jars, classes = _jars(peers_python) / "*", data.FOLDER / "classes"
    source = Path(__file__).parent / "engines" / "HadoopRace.java"
    run_process(["javac", "-proc:none", "-cp", jars, "-d", classes, source], data.FOLDER)
    return ["java", "-Xmx4g", "-XX:+UseParallelGC", "-cp", f"{classes}:{jars}", "HadoopRace"]


@functools.cache
def _version(engine: str, peers_python: str) -> str:
    if engine == "hadoop":
        return next(_jars(peers_python).glob("hadoop-client-api-*")).stem.rpartition("-")[2]
    if engine == "gnu_sort":
        return _output("sort", "--version").splitlines()[0].split()[-1]
    if package := _PACKAGES.get(engine):
        script = f"import importlib.metadata as m; print(m.version({package!r}))"
        return _output(peers_python, "-c", script)
    return {"ours": VERSION, "bag": dask.__version__}[engine]


def _jars(peers_python: str) -> Path:
    """Hadoop's come with pyspark."""
    return Path(_output(peers_python, "-c", "import pyspark; print(pyspark.__path__[0])"), "jars")


def _output(*command: str) -> str:
    return run_process(command, data.FOLDER).stdout.strip()
