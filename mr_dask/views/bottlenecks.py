"""What held a run back, and what to do about it."""

from dataclasses import replace

from mr_dask.core.history import JobHistory, without_guests
from mr_dask.views.checks import CHECKS, GROWING_COSTS, Work, phase_seconds, total_seconds
from mr_dask.views.wording import Finding

_WORTH_A_MENTION = 0.1  # Of the run's time.
_TOO_SHORT_TO_TUNE = 1.0  # Seconds.


def find_bottlenecks(result: JobHistory) -> list[Finding]:
    """The findings for a whole chain, worst first. A failed run's half-done work gives none."""
    if result.error:
        return []
    findings = [
        replace(finding, title=f"{finding.title} in {stage.name}") if result._earlier else finding
        for stage in result.stages
        for check in CHECKS
        for finding in check(Work(stage, result._slots))
        if _matters(finding, result)
    ]
    return sorted(findings, key=lambda finding: -finding.seconds)


def overall_verdict(result: JobHistory) -> Finding:
    """What to say of a run that has no bottleneck."""
    tasks = [task for stage in result.stages for task in stage.tasks]
    phases, tasks = phase_seconds(tasks), without_guests(tasks)
    if not phases or sum(phases.values()) < _TOO_SHORT_TO_TUNE:
        return Finding("No bottleneck", "The tasks were too short to be worth tuning.", "")
    if 0 < (cpu := sum(task.cpu_seconds for task in tasks)) < total_seconds(tasks) / 2:
        return Finding(
            "Mostly waiting",
            f"The tasks computed for only {cpu / total_seconds(tasks):.0%} of their time.",
            "If they wait for storage or a service, add workers. If the machines are busy with "
            "other work, free them. The time of external commands counts as waiting.",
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
        for finding in check(Work(stage, result._slots))
        if not result.error and not _matters(finding, result)
    ]


def _matters(finding: Finding, result: JobHistory) -> bool:
    least = max(_WORTH_A_MENTION * result.seconds, _TOO_SHORT_TO_TUNE / 2)
    return result.seconds >= _TOO_SHORT_TO_TUNE and finding.seconds >= least
