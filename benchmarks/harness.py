"""What every benchmark uses: a cluster, checked and interleaved runs, and targets.

A benchmark is a function of one `Bench`. Whatever it notes is printed and saved at once.
"""

import datetime
import functools
import math
import statistics
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from distributed import Client

from benchmarks import answers, data, jobs, results
from benchmarks.wording import machine, outcome, spread, verdict
from mr_dask import Job, JobResult
from mr_dask.cluster.client.local import local_cluster
from mr_dask.core.sizes import MIB, Size

# Some benchmarks import the tests' servers, from `support`.
sys.path.append(str(Path(__file__).parents[1] / "tests"))

# Does the work once, checks the answer, and returns the seconds that the work took.
Trial: TypeAlias = Callable[[], float]


@dataclass(frozen=True)
class Answer:
    """How to digest an output folder, and what the digest must be."""

    digest: Callable[[Path], str]
    expected: str

    def check(self, output: Path, who: str) -> None:
        answers.expect(self.digest(output), self.expected, f"The output of {who}")


def word_counts(copies: float) -> Answer:
    return Answer(answers.in_any_order, data.word_counts(copies))


def sorted_records(count: int) -> Answer:
    return Answer(answers.in_order, data.sorted_records(count))


@dataclass
class Bench:
    """One run of one benchmark.

    Attributes:
        scale: Multiplies every input and block. Targets are meant for 1.
        slow_repeats: Replaces `repeats` for runs that take about a minute or more.
        engines: The race's entrants to run, or None for all.
        peers_python: A Python that has the peers' packages.
    """

    name: str
    results_path: Path
    scale: float = 1
    workers: int = 2
    repeats: int = 3
    slow_repeats: int = 1
    engines: Sequence[str] | None = None
    peers_python: str = sys.executable
    missed: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)

    def count(self, full: int) -> int:
        return math.ceil(full * self.scale)

    def mebibytes(self, full: float) -> int:
        return math.ceil(full * MIB * self.scale)

    @contextmanager
    def going_on_after_failure(self, what: str) -> Iterator[None]:
        """The other measurements are still worth their time. The command fails at its end."""
        try:
            yield
        except Exception:
            traceback.print_exc()
            self.failed.append(what)

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """A temporary folder on the disk that holds the inputs."""
        data.FOLDER.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".run-", dir=data.FOLDER) as folder:
            yield Path(folder)

    @contextmanager
    def cluster(self, memory_limit: Size = "auto") -> Iterator[Client]:
        """A running cluster whose workers have each done a little work."""
        with local_cluster(self.workers, memory_limit) as client:
            self.warm_up(client)
            yield client

    def warm_up(self, client: Client) -> None:
        source = jobs.lines(data.text(0.01), block_size=MIB // 32)
        self.trial(client, functools.partial(jobs.word_count, source), word_counts(0.01))()

    def trial(
        self,
        client: Client,
        job_writing_to: Callable[[Path], Job],
        answer: Answer,
        *,
        workers: Sequence[str] | None = None,
        inspect: Callable[[JobResult, Path], object] = lambda result, output: None,
    ) -> Trial:
        """A trial of one job. `inspect` sees its result and its output, outside the timing."""

        def run() -> float:
            with self.folder() as folder:
                output = folder / "output"
                job = job_writing_to(output)
                began = time.perf_counter()
                result = job._submit(client, workers=workers).wait_for_completion()
                seconds = time.perf_counter() - began
                answer.check(output, self.name)
                inspect(result, output)
            return seconds

        return run

    def compare(self, trials: Mapping[str, Trial], repeats: int | None = None) -> list[float]:
        """Each trial's median. They take turns, so a drift in the machine's speed hits all."""
        times: dict[str, list[float]] = {name: [] for name in trials}
        for _ in range(repeats or self.repeats):
            for name, trial in trials.items():
                times[name].append(trial())
        for name, seconds in times.items():
            self.timing(name, seconds)
        return [statistics.median(seconds) for seconds in times.values()]

    def timing(self, name: str, seconds: Sequence[float], **details: Any) -> None:
        print(f"  {name}: {spread(seconds)}", flush=True)
        self._save("timings", name, {"seconds": [round(s, 4) for s in seconds], **details})

    def stored_seconds(self, name: str) -> list[float]:
        """The last timing of this name, from this run or an earlier one like it."""
        stored = results.load(self.results_path).get(self.name, {})
        timings = stored["timings"] if stored.get("setting") == self._setting() else {}
        return timings.get(name, {}).get("seconds", [])

    def figure(self, name: str, value: str) -> None:
        """Note something that is not a time."""
        print(f"  {name}: {value}", flush=True)
        self._save("figures", name, {"value": value})

    def target(
        self,
        name: str,
        value: float,
        *,
        at_least: float | None = None,
        at_most: float | None = None,
        unit: str = "times",
    ) -> None:
        met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
        goal = f"at most {at_most:g}" if at_least is None else f"at least {at_least:g}"
        entry = {"value": round(value, 3), "goal": goal, "unit": unit, "met": met}
        print(f"  {verdict(entry).upper()}: {name}: {outcome(entry)} ({goal})", flush=True)
        self._save("targets", name, entry)
        if not met:
            self.missed.append(f"{self.name}: {name}")

    def _save(self, section: str, name: str, entry: dict[str, Any]) -> None:
        dated = entry | {"date": datetime.date.today().isoformat()}
        results.save(self.results_path, self.name, self._setting(), section, name, dated)

    def _setting(self) -> dict[str, Any]:
        return {"machine": machine(), "workers": self.workers, "scale": self.scale}
