"""The ways in which a run can lose time.

Each check estimates the wall-clock seconds that its remedy could save. The estimates are rough,
and serve only to rank the findings and to drop those that are not worth a reader's time.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import TypeAlias

from mr_dask.core.history import JobHistory, TaskAttempt, without_guests
from mr_dask.core.sizes import KIB, format_size
from mr_dask.core.why_whole import ONE_REDUCER, how_to_allow
from mr_dask.views.pieces import busy_cores, duration, on_cores
from mr_dask.views.wording import Finding, counted, format_seconds, one_line

WORTH_A_MENTION = 0.1  # Of the run's time.
_TINY_TASK = 0.05  # Seconds.
_TINY_PARTITION = 16 * KIB


@dataclass(frozen=True)
class Work:
    """One job's share of a run."""

    result: JobHistory
    run: JobHistory

    @property
    def slots(self) -> int:
        return self.run._slots

    @property
    def maps(self) -> list[TaskAttempt]:
        return without_guests(task for task in self.result.tasks if task.kind == "map")

    @property
    def reducers(self) -> list[TaskAttempt]:
        return [task for task in self.result.tasks if task.kind == "reduce"]

    def pieces(self, kind: str) -> list[TaskAttempt]:
        """The winning attempts: one for a whole task, and several for a divided one."""
        return [it for it in self._on_cores if it.kind == kind and it.status == "won"]

    @cached_property
    def _on_cores(self) -> list[TaskAttempt]:
        return list(on_cores(self.result.attempts))

    def idle_cores(self, beside: TaskAttempt) -> float:
        """On average. They are not counted beside a task that is too short to matter."""
        if duration(beside) <= WORTH_A_MENTION * self.run.seconds:
            return 0
        others = (each for stage in self.run.stages for each in on_cores(stage.attempts))
        return max(self.slots - busy_cores(others, beside), 0)

    def wall_share(self, task_seconds: float, tasks: Sequence[TaskAttempt]) -> float:
        return task_seconds / max(1, min(self.slots, len(tasks)))


def phase_seconds(tasks: Iterable[TaskAttempt]) -> dict[str, float]:
    """The tasks' total time in each phase that takes a core, in the order that they run."""
    totals = dict.fromkeys(("map", "sort", "fetch", "merge", "reduce"), 0.0)
    for task in tasks:
        for phase in totals:
            totals[phase] += task.phases.get(phase, 0)
    return {phase: seconds for phase, seconds in totals.items() if seconds}


def total_seconds(tasks: Iterable[TaskAttempt]) -> float:
    return sum(map(duration, tasks))


def _tail(work: Work, tasks: Sequence[TaskAttempt]) -> float:
    """How much longer the slowest task took than all would have, had they been even."""
    return max(map(duration, tasks)) - work.wall_share(total_seconds(tasks), tasks)


def _stragglers(work: Work, kind: str) -> list[tuple[TaskAttempt, float]]:
    """The piece beside which cores idled longest, if any did, and the time that this lost."""
    if not (pieces := [each for each in work.pieces(kind) if "wait" not in each.phases]):
        return []
    suspects = max(pieces, key=duration), max(pieces, key=lambda piece: piece.end)
    losses = [(each, duration(each) * work.idle_cores(each) / work.slots) for each in suspects]
    worst = max(losses, key=lambda loss: loss[1])
    return [worst] if worst[1] else []


def _ran_alone(work: Work, task: TaskAttempt) -> str:
    name = f"Map {task.index} ({task.source})" if task.kind == "map" else f"Reducer {task.index}"
    if task._pieces > 1:
        name = f"A piece of {name[0].lower()}{name[1:]}"
    return (
        f"{name} took {format_seconds(duration(task))}, while the cluster was "
        f"{work.idle_cores(task) / work.slots:.0%} idle."
    )


def left_whole(work: Work) -> Iterator[Finding]:
    for kind, noun in (("map", "map"), ("reduce", "reducer")):
        for task, lost in _stragglers(work, kind):
            if reason := task._why_whole:
                yield Finding(
                    f"A {noun} was left whole",
                    f"{_ran_alone(work, task)} It was not divided, since {reason}.",
                    f"{how_to_allow(reason)} {_how_else_to_share(work, task)}",
                    lost,
                )


def _how_else_to_share(work: Work, task: TaskAttempt) -> str:
    if task.kind == "map":
        size = 'max_split_size="auto" (--max-split-size auto)'
        if len(work.maps) >= work.slots:
            size = "a lower max_split_size (--max-split-size)"
        return f"Or cut the input smaller, with {size}; `mr-dask plan` says if it splits."
    if len(work.reducers) < work.slots or task._why_whole == ONE_REDUCER:
        return f"Or set num_reducers={work.slots} (--reducers {work.slots}) or more."
    return "Or use more reducers."


def _nowhere_to_cut(work: Work) -> Iterator[Finding]:
    """Cores idled beside a task that was free to divide, so no split size would have helped."""
    for task, lost in _stragglers(work, "map"):
        if not task._why_whole:
            yield Finding(
                "A slow map task",
                f"{_ran_alone(work, task)} A task is divided only between records or batches.",
                "If a few of those are costly, break them up. "
                f"If its worker, {task.worker}, is slow, set speculative=True (--speculative).",
                lost,
            )
    for task, lost in _stragglers(work, "reduce"):
        if not task._why_whole and not any(_skew(work)):
            evidence, remedy = _hot_key(task) or (
                "A task is divided only between keys.",
                "If a few keys are costly, salt them, and join the results in a second job.",
            )
            yield Finding("A slow reducer", f"{_ran_alone(work, task)} {evidence}", remedy, lost)


def _hot_key(task: TaskAttempt) -> tuple[str, str] | None:
    """Evidence and a remedy, if one key has most of the task's values."""
    key, values = max(task.heaviest_keys, key=lambda pair: pair[1], default=("", 0))
    if values <= task.counters.get("REDUCE_INPUT_RECORDS", 0) / 2:
        return None
    return (
        f"The key {one_line(key, 60)} alone has {counted(values, 'value')}.",
        "More reducers cannot divide one key. Add a combiner, or add a salt to that key "
        "and join the partial results in a second job.",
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
    seconds = _tail(work, work.pieces("reduce"))
    if hot := _hot_key(slowest):
        yield Finding("Skew", f"{evidence} {hot[0]}", hot[1], seconds)
    elif slowest._why_whole:  # Otherwise division spreads its keys.
        remedy = "Spread the keys with another partitioner, or use more reducers."
        yield Finding("Skew", evidence, remedy, seconds)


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
        reducers = work.pieces("reduce")
        yield Finding(
            "A large shuffle",
            f"{values:,} values were shuffled for only {counted(keys, 'key')}.",
            "If the reducer can work from partial results, add a combiner, such as Sum().",
            work.wall_share(total_seconds(reducers), reducers) / 2,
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


Check: TypeAlias = Callable[[Work], Iterator[Finding]]

CHECKS: Sequence[Check] = (
    _skew,
    left_whole,
    _nowhere_to_cut,
    _spills,
    _no_combiner,
    _tiny_tasks,
    _repeated_work,
)
GROWING_COSTS = (_skew, _spills)
