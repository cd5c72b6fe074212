"""Eight everyday jobs with every setting at its default, beside the loops that they replace.

`loops`, `jobs` and `spark` each have all eight, and are run as `PROGRAM JOB INPUT OUTPUT`. They
share the functions here, which are the jobs' own work.
"""

from collections.abc import Iterable

SESSION_GAP = 1800
ROUNDS = 5
DAMPING = 0.85


def count_sessions(times: Iterable[int]) -> int:
    """`times` are in order."""
    sessions, last = 0, -2 * SESSION_GAP
    for time in times:
        sessions += time - last > SESSION_GAP
        last = time
    return sessions


def summarize(orders: list[dict]) -> str:
    dearest = max(orders, key=lambda order: (order["cents"], order["id"]))
    return f"{len(orders)} {sum(order['cents'] for order in orders)} {dearest['product']}"


def grind(seed: int, steps: int) -> int:
    """Stands for costly work in pure Python."""
    for _ in range(steps):
        seed = (seed * 48271 + 11) % 2147483647
    return seed


def score(line: str) -> tuple[str, int]:
    kind, number, _ = line.split(" ", 2)
    return kind, grind(int(number), 6_000 if kind == "hard" else 1)


def fit(numbers: Iterable[int]) -> int:
    return grind(sum(numbers), 60_000)
