"""How often a run's processes look around. The cost of a look grows with the cluster."""

_TICK_SECONDS = 0.1
_REPORT_SECONDS = 0.25
# Up to this many workers, none of these changes.
_FEW_WORKERS = 50
_LONGEST_SECONDS = 5


def tick_seconds(workers: int) -> float:
    """Between the driver's looks at every running attempt."""
    return _TICK_SECONDS * max(1, workers / (2 * _FEW_WORKERS))


def round_seconds(workers: int) -> float:
    """How long the driver lets news gather, so that it places many tasks at once."""
    return 0 if workers <= _FEW_WORKERS else 2 * _TICK_SECONDS * min(workers / 1000, 2)


def report_seconds(workers: int) -> float:
    """Between a worker's reports of progress. An outcome or an answer does not wait for one."""
    return min(_REPORT_SECONDS * max(1, workers / _FEW_WORKERS), _LONGEST_SECONDS)
