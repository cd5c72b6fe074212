"""What held a run back, and what to do about it."""

from collections.abc import Sequence
from dataclasses import replace

from mr_dask.core.history import JobHistory, without_guests
from mr_dask.views.checks import (
    CHECKS,
    GROWING_COSTS,
    WORTH_A_MENTION,
    Check,
    Work,
    left_whole,
    phase_seconds,
    total_seconds,
)
from mr_dask.views.pieces import on_cores
from mr_dask.views.wording import Finding

_TOO_SHORT_TO_TUNE = 1.0  # Seconds.


def find_bottlenecks(result: JobHistory, checks: Sequence[Check] = CHECKS) -> list[Finding]:
    """The findings for a whole chain, worst first. A failed run's half-done work gives none."""
    if result.error:
        return []
    findings = [
        replace(finding, title=f"{finding.title} in {stage.name}") if result._earlier else finding
        for stage in result.stages
        for check in checks
        for finding in check(Work(stage, result))
        if _matters(finding, result)
    ]
    return sorted(findings, key=lambda finding: -finding.seconds)


def find_left_whole(result: JobHistory) -> Finding | None:
    """The worst case of cores that sat idle beside a task that could not be divided."""
    return next(iter(find_bottlenecks(result, [left_whole])), None)


def overall_verdict(result: JobHistory) -> Finding:
    """What to say of a run that has no bottleneck."""
    tasks = [task for stage in result.stages for task in stage.tasks]
    phases, cpu = phase_seconds(tasks), sum(task.cpu_seconds for task in without_guests(tasks))
    pieces = [
        it for stage in result.stages for it in on_cores(stage.attempts) if it.status == "won"
    ]
    if not phases or sum(phases.values()) < _TOO_SHORT_TO_TUNE:
        return Finding("No bottleneck", "The tasks were too short to be worth tuning.", "")
    if 0 < cpu < total_seconds(pieces) / 2:
        return Finding(
            "Mostly waiting",
            f"The tasks computed for only {cpu / total_seconds(pieces):.0%} of their time.",
            "If they wait for storage or a service, add workers or mapper_threads. If the machines "
            "are busy with other work, free them. The time of external commands, and of mapper "
            "threads, counts as waiting.",
        )
    phase = max(phases, key=phases.__getitem__)
    remedies = {
        "map": "Add workers, or speed up the mapper, perhaps with @batch_mapper.",
        "reduce": "Add workers, or speed up the reducer, perhaps with Sum(), Min() or Max().",
    }
    return Finding(
        "No bottleneck",
        f"The largest part of the tasks' time, {phases[phase] / sum(phases.values()):.0%}, "
        f"went to the {phase} phase.",
        remedies.get(phase, "Add workers, or shuffle less: emit fewer or smaller pairs."),
    )


def find_risks(result: JobHistory) -> list[Finding]:
    """What cost little in this run, but would hold back a larger one."""
    return [
        replace(finding, title=f"{finding.title}, which would slow a larger run")
        for stage in result.stages
        for check in GROWING_COSTS
        for finding in check(Work(stage, result))
        if not result.error and not _matters(finding, result)
    ]


def _matters(finding: Finding, result: JobHistory) -> bool:
    least = max(WORTH_A_MENTION * result.seconds, _TOO_SHORT_TO_TUNE / 2)
    return result.seconds >= _TOO_SHORT_TO_TUNE and finding.seconds >= least
