"""Made-up runs, for testing what is said about them."""

from collections import Counter

from mr_dask.core.history import TaskAttempt
from mr_dask.result import JobResult


def attempt(kind, index, start, end, **changes):
    fields = {
        "attempt": 0,
        "status": "won",
        "worker": f"worker-{index % 2}",
        "source": f"input-{index}",
        "input_bytes": 1 << 20,
        "phases": {kind: end - start},
    }
    return TaskAttempt(kind, index, start=start, end=end, **fields | changes)


def waves(kind, count, seconds, start=0):
    """Even tasks that keep two workers busy."""
    starts = (start + index // 2 * seconds for index in range(count))
    return [attempt(kind, index, at, at + seconds) for index, at in enumerate(starts)]


def divided(kind, start, end, wait):
    """One task in two pieces. The first waits for the second, and then takes 1 s to join it."""
    phases = {kind: end - start - wait, "wait": wait}
    return [
        attempt(kind, 0, start, end, phases=phases, _pieces=2),
        attempt(kind, 0, start + 1, end - 1, worker="worker-1", _piece=1, _pieces=2),
    ]


def result_of(attempts, counters=(), **changes):
    fields = {
        "name": "job",
        "seconds": max((attempt.end for attempt in attempts), default=0),
        "counters": Counter(dict(counters)),
        "tasks": [attempt for attempt in attempts if attempt.status == "won"],
        "attempts": attempts,
        "_slots": 2,
    }
    return JobResult(**fields | changes)
