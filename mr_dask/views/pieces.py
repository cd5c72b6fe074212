"""A run's attempts as the cores saw them, where a divided task is several pieces."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from mr_dask.core.history import TaskAttempt, without_guests


def duration(attempt: TaskAttempt) -> float:
    return attempt.end - attempt.start


def on_cores(attempts: Sequence[TaskAttempt]) -> Iterator[TaskAttempt]:
    """One job's attempts. A first piece that waited for the others is two: before, and after."""
    attempts = without_guests(attempts)
    joinable: dict[tuple[str, int], float] = {}
    for each in attempts:
        if each._piece and each.status == "won":
            joinable[each.kind, each.index] = max(
                joinable.get((each.kind, each.index), 0), each.end
            )
    for each in attempts:
        if wait := each.phases.get("wait"):
            resumed = joinable.get((each.kind, each.index), each.end)
            resumed = min(max(resumed, each.start + wait), each.end)
            yield replace(each, end=max(resumed - wait, each.start))
            yield replace(each, start=resumed)
        else:
            yield each


def busy_cores(attempts: Iterable[TaskAttempt], during: TaskAttempt) -> float:
    """How many of `attempts` ran at once, on average, for as long as `during` did."""
    overlaps = (min(each.end, during.end) - max(each.start, during.start) for each in attempts)
    return sum(seconds for seconds in overlaps if seconds > 0) / duration(during)
