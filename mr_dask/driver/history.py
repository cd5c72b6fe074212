"""The tracker's state as users see it: progress, results, and why a job failed."""

import heapq
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from mr_dask.core.history import StageProgress, TaskAttempt, TaskKind
from mr_dask.driver.graph import TaskGraph
from mr_dask.driver.tracker.state import AttemptState, StageState
from mr_dask.driver.tracker.transitions import JobFailure
from mr_dask.result import JobResult
from mr_dask.tasks.messages import Failure, Outcome
from mr_dask.tasks.program import Program
from mr_dask.tasks.spec import SplitRange

_HEAVIEST_KEYS = 5


def stage_progress(
    program: Program, stages: Sequence[StageState], running: Iterable[AttemptState]
) -> list[StageProgress]:
    """One line for each job's maps, reducers, sample or scan."""
    under_way = {
        attempt.task: min(attempt.vitals.bytes_done, attempt.task.size)
        for attempt in running
        if attempt.vitals and not attempt.task.winner
    }
    totals: dict[tuple[int, TaskKind], list[int]] = {}
    for stage in stages:
        if stage.tasks or stage.kind != "sample":
            done = stage.size_done + sum(n for task, n in under_way.items() if task.stage is stage)
            # A divided task is one task, and is done when all its pieces are.
            won = [[bool(piece.winner) for piece in each.pieces] for each in stage.divisions]
            tasks_done = stage.tasks_done - sum(sum(each) - all(each) for each in won)
            tasks = len(stage.tasks) - sum(len(each) - 1 for each in won)
            busy = {task.spec.part for task in under_way if task.stage is stage}
            counts = tasks_done, tasks, done, stage.size, len(busy), stage.repeats
            line = totals.setdefault((owner_of(program, stage), stage.kind), [0] * len(counts))
            line[:] = map(sum, zip(line, counts, strict=True))
    return [
        StageProgress(program.jobs[job].name, kind, *line) for (job, kind), line in totals.items()
    ]


def owner_of(program: Program, stage: StageState) -> int:
    """The job after which a stage's tasks are named."""
    if stage.kind == "scan":
        return 0
    steps = program.stages[stage.number].steps
    return steps[-1 if stage.kind == "sample" else 0].job


def job_results(
    program: Program, graph: TaskGraph | None, attempts: Iterable[AttemptState], origin: float
) -> list[JobResult]:
    """Each job's attempts and counters. Times are given from `origin`."""
    results = [JobResult(job.name, 0, Counter()) for job in program.jobs]
    winners = []
    for attempt in attempts:
        for job, step, record in _as_attempts(program, graph, attempt, origin):
            results[job].attempts.append(record)
            if step is not None and record.status == "won" and attempt.outcome:
                order = job, record.kind, record.index, attempt.task.spec.rank
                winners.append((order, record, attempt.outcome.bad_records[step]))
    winners.sort(key=lambda winner: winner[0])
    for (job, *_), pieces in itertools.groupby(winners, lambda winner: winner[0][:3]):
        _, records, bad_records = zip(*pieces, strict=True)
        results[job].tasks.append(task := _as_one(records))
        results[job].counters.update(task.counters)
        results[job].bad_records.extend(itertools.chain.from_iterable(bad_records))
    return results


def _as_one(pieces: Sequence[TaskAttempt]) -> TaskAttempt:
    if len(pieces) == 1:
        return pieces[0]
    counters: Counter[str] = Counter()
    phases: Counter[str] = Counter()
    for piece in pieces:
        counters.update(piece.counters)
        phases.update(piece.phases)
    keys = [key for piece in pieces for key in piece.heaviest_keys]
    return replace(
        pieces[0],
        start=min(piece.start for piece in pieces),
        end=max(piece.end for piece in pieces),
        input_bytes=sum(piece.input_bytes for piece in pieces),
        cpu_seconds=sum(piece.cpu_seconds for piece in pieces),
        phases=dict(phases),
        counters=counters,
        heaviest_keys=heapq.nlargest(_HEAVIEST_KEYS, keys, key=lambda key: key[1]),
    )


def _as_attempts(
    program: Program, graph: TaskGraph | None, attempt: AttemptState, origin: float
) -> Iterator[tuple[int, int | None, TaskAttempt]]:
    """It is an attempt of each job that it has a step of, given with that step's place."""
    task, outcome = attempt.task, attempt.outcome or Outcome(attempt.serial)
    is_scan = task.stage.kind == "scan"
    record = TaskAttempt(
        kind=task.stage.kind,
        index=task.spec.part,
        attempt=attempt.number,
        status="discarded" if attempt.status == "running" else attempt.status,
        worker=attempt.worker.name,
        start=max(attempt.start - origin, 0),
        end=max(attempt.end - origin, attempt.start - origin, 0),
        source="the input, for its splits" if is_scan else str(task.spec.input),
        input_bytes=task.size,
        cpu_seconds=outcome.cpu_seconds,
        phases=outcome.phases,
        error=_details(attempt),
        _piece=task.division.pieces.index(task) if task.division else 0,
        _pieces=len(task.division.pieces) if task.division else 1,
        _why_repeated=attempt.why_repeated,
        _why_whole=task.stage.why_whole or task.why_whole,
    )
    if not graph or is_scan or task.stage.kind == "sample":
        yield owner_of(program, task.stage), None, record
        return
    steps = program.stages[task.stage.number].steps
    numbers = graph.numbers(task)
    places = [place for place, step in enumerate(steps) if step.counted]
    for place in places:
        step = steps[place]
        counters = Counter(outcome.counters[place] if outcome.counters else ())
        if outcome.counters and not place:
            counters.update(_locality(graph, attempt))
        if outcome.counters and not task.spec.is_first_piece:
            counters["TASK_DIVISIONS"] = 1
        is_guest = place != places[0]
        own = replace(
            record,
            kind=step.kind,
            index=numbers[place],
            input_bytes=0 if is_guest or step.kind != record.kind else task.size,
            # Only the last step's pairs are sorted.
            phases={
                phase: seconds
                for phase, seconds in outcome.phases.items()
                if place == places[-1 if phase == "sort" else 0]
            },
            counters=counters,
            heaviest_keys=() if place else outcome.heaviest_keys,
            _is_guest=is_guest,
        )
        yield step.job, place, own


def _locality(graph: TaskGraph, attempt: AttemptState) -> dict[str, int]:
    if not attempt.task.hosts:
        return {}
    held = graph.hosts.bytes_held(attempt.task.spec.input.splits[0])
    local = max((held.get(host, 0) for host in attempt.worker.hosts), default=0)
    return {
        "DATA_LOCAL_MAPS": int(any(host in attempt.task.hosts for host in attempt.worker.hosts)),
        "LOCAL_BYTES": local,
        "REMOTE_BYTES": attempt.task.spec.input.splits[0].length - local,
    }


def describe_failure(program: Program, graph: TaskGraph | None, failure: JobFailure) -> str:
    if not (task := failure.task):
        return f"The job {program.jobs[-1].name!r} failed. {failure.reason}"
    job, kind, index = owner_of(program, task.stage), task.stage.kind, task.spec.part
    if graph and kind in ("map", "reduce"):
        blamed = 0 if failure.reason else _step_to_blame(task.failures[-1])
        step = program.stages[task.stage.number].steps[blamed]
        job, kind, index = step.job, step.kind, graph.numbers(task)[blamed]
    name, place = program.jobs[job].name, f"{kind} {index:,}"
    if isinstance(task.spec.input, SplitRange):
        place += f" ({task.spec.input})"
    if failure.reason:
        remedy = "See the workers' logs for why they fail."
        return f"The job {name!r} failed in {place}.\n{failure.reason}\n{remedy}"
    *earlier, last = task.failures
    tries = f", after {len(task.failures)} attempts" if earlier else ""
    lines = [f"The job {name!r} failed in {place}{tries}.", _details(last) or ""]
    if earlier:
        lines.append("\nEarlier attempts:")
    for summary, alike in itertools.groupby(earlier, lambda attempt: attempt.error or ""):
        tried = ", ".join(f"{attempt.number} on {attempt.worker.name}" for attempt in alike)
        lines.append(f"  {tried}: {summary.splitlines()[0]}")
    return "\n".join(lines)


def _step_to_blame(attempt: AttemptState) -> int:
    problem = attempt.outcome and attempt.outcome.problem
    return problem.step if isinstance(problem, Failure) else 0


def _details(attempt: AttemptState) -> str | None:
    problem = attempt.outcome and attempt.outcome.problem
    return problem.details if isinstance(problem, Failure) else attempt.error
