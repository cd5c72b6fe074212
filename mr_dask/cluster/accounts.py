"""The tracker's state as users see it: progress, results, and why a job failed."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from mr_dask.cluster.layout import Layout
from mr_dask.cluster.ledger import Defeat
from mr_dask.cluster.state import StageState, Trial
from mr_dask.core.history import StageProgress, TaskAttempt, TaskKind
from mr_dask.result import JobResult
from mr_dask.tasks.messages import Failure, Outcome
from mr_dask.tasks.program import Program


def stage_progress(
    program: Program, stages: Sequence[StageState], running: Iterable[Trial]
) -> list[StageProgress]:
    """One line for each job's maps, reducers, sample or scan."""
    under_way = {
        trial.task: min(trial.vitals.bytes_done, trial.task.size)
        for trial in running
        if trial.vitals and not trial.task.winner
    }
    totals: dict[tuple[int, TaskKind], list[int]] = {}
    for stage in stages:
        if stage.tasks or stage.kind != "sample":
            done = stage.size_done + sum(n for task, n in under_way.items() if task.stage is stage)
            counts = stage.tasks_done, len(stage.tasks), done, stage.size
            line = totals.setdefault((owner_of(program, stage), stage.kind), [0, 0, 0, 0])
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
    program: Program, layout: Layout | None, trials: Iterable[Trial], origin: float
) -> list[JobResult]:
    """Each job's attempts and counters. Times are given from `origin`."""
    results = [JobResult(job.name, 0, Counter()) for job in program.jobs]
    winners = []
    for trial in trials:
        for job, step, attempt in _as_attempts(program, layout, trial, origin):
            results[job].attempts.append(attempt)
            if step is not None and attempt.status == "won" and trial.outcome:
                order = attempt.kind, attempt.index
                winners.append((order, job, attempt, trial.outcome.bad_records[step]))
    for _, job, attempt, bad_records in sorted(winners, key=lambda winner: winner[0]):
        results[job].tasks.append(attempt)
        results[job].counters.update(attempt.counters)
        results[job].bad_records.extend(bad_records)
    return results


def _as_attempts(
    program: Program, layout: Layout | None, trial: Trial, origin: float
) -> Iterator[tuple[int, int | None, TaskAttempt]]:
    """A trial is an attempt of each job that it has a step of, given with that step's place."""
    task, outcome = trial.task, trial.outcome or Outcome(trial.serial)
    is_scan = task.stage.kind == "scan"
    attempt = TaskAttempt(
        kind=task.stage.kind,
        index=task.index,
        attempt=trial.number,
        status="discarded" if trial.status == "running" else trial.status,
        worker=trial.worker.name,
        start=max(trial.start - origin, 0),
        end=max(trial.end - origin, trial.start - origin, 0),
        source=layout.describe(task) if layout and not is_scan else "the input, for its splits",
        input_bytes=task.size,
        cpu_seconds=outcome.cpu_seconds,
        phases=outcome.phases,
        error=_details(trial),
    )
    if not layout or is_scan or task.stage.kind == "sample":
        yield owner_of(program, task.stage), None, attempt
        return
    steps = program.stages[task.stage.number].steps
    numbers = layout.numbers(task)
    places = [place for place, step in enumerate(steps) if step.counted]
    for place in places:
        step = steps[place]
        counters = Counter(outcome.counters[place] if outcome.counters else ())
        if outcome.counters and not place:
            counters.update(_locality(layout, trial))
        is_guest = place != places[0]
        own = replace(
            attempt,
            kind=step.kind,
            index=numbers[place],
            input_bytes=0 if is_guest or step.kind != attempt.kind else task.size,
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


def _locality(layout: Layout, trial: Trial) -> dict[str, int]:
    if not trial.task.hosts:
        return {}
    held = layout.hosts.bytes_held(layout.splits_of(trial.task)[0])
    local = max((held.get(host, 0) for host in trial.worker.hosts), default=0)
    return {
        "DATA_LOCAL_MAPS": int(any(host in trial.task.hosts for host in trial.worker.hosts)),
        "LOCAL_BYTES": local,
        "REMOTE_BYTES": trial.task.size - local,
    }


def describe_defeat(program: Program, layout: Layout | None, defeat: Defeat) -> str:
    if not (task := defeat.task):
        return f"The job {program.jobs[-1].name!r} failed. {defeat.reason}"
    job, kind, index = owner_of(program, task.stage), task.stage.kind, task.index
    if layout and kind in ("map", "reduce"):
        blamed = 0 if defeat.reason else _step_to_blame(task.failures[-1])
        step = program.stages[task.stage.number].steps[blamed]
        job, kind, index = step.job, step.kind, layout.numbers(task)[blamed]
    name, place = program.jobs[job].name, f"{kind} {index:,}"
    if layout and task.stage.kind != "scan" and layout.splits_of(task):
        place += f" ({layout.describe(task)})"
    if defeat.reason:
        remedy = "See the workers' logs for why they fail."
        return f"The job {name!r} failed in {place}.\n{defeat.reason}\n{remedy}"
    *earlier, last = task.failures
    tries = f", after {len(task.failures)} attempts" if earlier else ""
    lines = [f"The job {name!r} failed in {place}{tries}.", _details(last) or ""]
    if earlier:
        lines.append("\nEarlier attempts:")
    for summary, alike in itertools.groupby(earlier, lambda trial: trial.error or ""):
        tried = ", ".join(f"{trial.number} on {trial.worker.name}" for trial in alike)
        lines.append(f"  {tried}: {summary.splitlines()[0]}")
    return "\n".join(lines)


def _step_to_blame(trial: Trial) -> int:
    problem = trial.outcome and trial.outcome.problem
    return problem.step if isinstance(problem, Failure) else 0


def _details(trial: Trial) -> str | None:
    problem = trial.outcome and trial.outcome.problem
    return problem.details if isinstance(problem, Failure) else trial.error
