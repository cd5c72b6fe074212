"""The ways in which a run can lose time.

Each check estimates the wall-clock seconds that its remedy could save. The estimates are rough,
and serve only to rank the findings and to drop those that are not worth a reader's time.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from mr_dask.core.history import JobHistory, TaskAttempt, without_guests
from mr_dask.core.sizes import KIB, format_size
from mr_dask.views.wording import Finding, counted, format_seconds, one_line

_TINY_TASK = 0.05  # Seconds.
_TINY_PARTITION = 16 * KIB


@dataclass(frozen=True)
class Work:
    """One job's share of a run."""

    result: JobHistory
    slots: int

    @property
    def maps(self) -> list[TaskAttempt]:
        return without_guests(task for task in self.result.tasks if task.kind == "map")

    @property
    def reducers(self) -> list[TaskAttempt]:
        return [task for task in self.result.tasks if task.kind == "reduce"]

    def wall_share(self, task_seconds: float, tasks: Sequence[TaskAttempt]) -> float:
        return task_seconds / max(1, min(self.slots, len(tasks)))


def duration(attempt: TaskAttempt) -> float:
    return attempt.end - attempt.start


def phase_seconds(tasks: Iterable[TaskAttempt]) -> dict[str, float]:
    """The tasks' total time in each phase, in the order that the phases run."""
    totals = dict.fromkeys(("map", "sort", "fetch", "merge", "reduce"), 0.0)
    for task in tasks:
        for phase, seconds in task.phases.items():
            totals[phase] += seconds
    return {phase: seconds for phase, seconds in totals.items() if seconds}


def total_seconds(tasks: Iterable[TaskAttempt]) -> float:
    return sum(map(duration, tasks))


def _tail(work: Work, tasks: Sequence[TaskAttempt]) -> float:
    """How much longer the slowest task took than all would have, had they been even."""
    return max(map(duration, tasks)) - work.wall_share(total_seconds(tasks), tasks)


def _idle(work: Work, tasks: Sequence[TaskAttempt]) -> float:
    return work.wall_share(total_seconds(tasks), tasks) - total_seconds(tasks) / work.slots


def _too_few_splits(work: Work) -> Iterator[Finding]:
    if 0 < len(work.maps) < work.slots:
        yield Finding(
            "Too few splits",
            f"{counted(len(work.maps), 'map task')} ran on {work.slots:,} cores, so "
            f"{work.slots - len(work.maps):,} had nothing to do.",
            'Cut the input smaller: max_split_size="auto" (--max-split-size auto). '
            "If a file still does not split, `mr-dask plan` says why.",
            _idle(work, work.maps),
        )


def _too_few_reducers(work: Work) -> Iterator[Finding]:
    if 0 < len(work.reducers) < work.slots:
        yield Finding(
            "Too few reducers",
            f"{counted(len(work.reducers), 'reducer')} ran on {work.slots:,} cores.",
            f"Set num_reducers={work.slots} (--reducers {work.slots}) or more.",
            _idle(work, work.reducers),
        )


def _skew(work: Work) -> Iterator[Finding]:
    if len(work.reducers) < 2:
        return
    slowest = max(work.reducers, key=lambda task: task.input_bytes)
    others = median(task.input_bytes for task in work.reducers if task is not slowest)
    if slowest.input_bytes < max(2 * others, _TINY_PARTITION):
        return
    evidence = (
        f"Reducer {slowest.index} took {format_seconds(duration(slowest))} for "
        f"{format_size(slowest.input_bytes)}, while a typical one had {format_size(others)}."
    )
    remedy = "Spread the keys with another partitioner, or use more reducers."
    key, values = max(slowest.heaviest_keys, key=lambda pair: pair[1], default=("", 0))
    if values > slowest.counters.get("REDUCE_INPUT_RECORDS", 0) / 2:
        evidence += f" The key {one_line(key, 60)} alone has {counted(values, 'value')}."
        remedy = (
            "More reducers cannot divide one key. Add a combiner, or add a salt to that key "
            "and join the partial results in a second job."
        )
    yield Finding("Skew", evidence, remedy, _tail(work, work.reducers))


def _slow_map(work: Work) -> Iterator[Finding]:
    if len(work.maps) < 2:
        return
    slowest = max(work.maps, key=duration)
    others = [task for task in work.maps if task is not slowest]
    typical = median(map(duration, others))
    if duration(slowest) < 2 * typical:
        return
    is_large = slowest.input_bytes > 1.5 * median(task.input_bytes for task in others)
    yield Finding(
        "Uneven splits" if is_large else "A slow map task",
        f"Map {slowest.index} ({slowest.source}) took {format_seconds(duration(slowest))}, "
        f"while a typical one took {format_seconds(typical)}.",
        "Lower max_split_size (--max-split-size). If the file does not split, "
        "`mr-dask plan` says why."
        if is_large
        else "If its records are costly, lower max_split_size (--max-split-size) to spread them. "
        f"If its worker, {slowest.worker}, is slow, set speculative=True (--speculative).",
        _tail(work, work.maps),
    )


def _spills(work: Work) -> Iterator[Finding]:
    counters = work.result.counters
    shuffled, spilled = counters["REDUCE_INPUT_RECORDS"], counters["SPILLED_RECORDS"]
    if shuffled and spilled > 1.5 * shuffled:
        phases = phase_seconds(work.result.tasks)
        rewriting = (phases.get("sort", 0) + phases.get("merge", 0)) * (1 - shuffled / spilled)
        yield Finding(
            "Spills",
            f"Pairs outgrew the tasks' memory: {spilled:,} were written to disk to shuffle "
            f"{shuffled:,}.",
            "Give tasks more memory (larger workers, or the setting mr-dask.task-memory), "
            "or less to hold (smaller splits, more reducers, a combiner).",
            work.wall_share(rewriting, work.result.tasks),
        )


def _no_combiner(work: Work) -> Iterator[Finding]:
    counters = work.result.counters
    values, keys = counters["REDUCE_INPUT_RECORDS"], counters["REDUCE_INPUT_GROUPS"]
    could_shrink = keys and values > 10 * keys * max(1, len(work.maps))
    if could_shrink and counters["REDUCE_OUTPUT_RECORDS"] < values / 10:
        yield Finding(
            "A large shuffle",
            f"{values:,} values were shuffled for only {counted(keys, 'key')}.",
            "If the reducer can work from partial results, add a combiner, such as Sum().",
            work.wall_share(total_seconds(work.reducers), work.reducers) / 2,
        )


def _tiny_tasks(work: Work) -> Iterator[Finding]:
    maps = work.maps
    if len(maps) > 20 * work.slots and (typical := median(map(duration, maps))) < _TINY_TASK:
        span = max(task.end for task in maps) - min(task.start for task in maps)
        yield Finding(
            "Too many small splits",
            f"A typical one of the {len(maps):,} map tasks took {format_seconds(typical)}, "
            "which is about what it costs to schedule one.",
            "Pack small files with CombineFileInputFormat (--combine), or raise the block size.",
            span - work.wall_share(total_seconds(maps), maps),
        )


def _repeated_work(work: Work) -> Iterator[Finding]:
    wasted = without_guests(it for it in work.result.attempts if it.status in ("failed", "lost"))
    if wasted:
        worker, count = Counter(attempt.worker for attempt in wasted).most_common(1)[0]
        yield Finding(
            "Repeated work",
            f"{counted(len(wasted), 'attempt')} failed or were lost, {count:,} on {worker}.",
            "Mend the errors in the report. If workers die, look at their logs and memory limit.",
            work.wall_share(total_seconds(wasted), wasted),
        )


CHECKS: Sequence[Callable[[Work], Iterator[Finding]]] = (
    _too_few_splits,
    _too_few_reducers,
    _skew,
    _slow_map,
    _spills,
    _no_combiner,
    _tiny_tasks,
    _repeated_work,
)
GROWING_COSTS = (_skew, _spills)
