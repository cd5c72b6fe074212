"""Makes real tasks divide at random moments, on a cluster inside the test's process."""

import random

import pytest
from distributed import Client

from mr_dask.tasks.division import divider, of_splits


@pytest.fixture(scope="module")
def threads():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "protocol": "tcp"}
    options |= {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with Client(processes=False, set_as_default=False, **options) as client:
        yield client


def divide_at_random(monkeypatch, seed):
    """Every attempt pauses often, and now and then cuts the work ahead, as does each piece."""
    stretch, take_turn = divider.Divider._stretch, divider.Divider._take_turn

    def draw_of(self):
        task = self._work.assignment.task
        return vars(self).setdefault("draw", random.Random(f"{seed} {task.rank}"))

    def short_stretch(self, records, most=2**63):
        return stretch(self, records, min(most, draw_of(self).choice([1, 2, 5, 20])))

    def eager_turn(self):
        draw, depth = draw_of(self), len(self._work.assignment.task.rank) // 2
        if depth < 2 and len(self._monitor.division.cuts) < 2 and draw.random() < 0.3:
            self._monitor.ask_to_divide(draw.randint(1, 2))
        take_turn(self)

    def random_shares(seconds_left, pieces):
        draw = random.Random(f"{seed} {pieces}")
        return sorted(draw.uniform(0, 0.8) for _ in range(pieces if seconds_left else 0))

    monkeypatch.setattr(divider.Divider, "_stretch", short_stretch)
    monkeypatch.setattr(divider.Divider, "_take_turn", eager_turn)
    monkeypatch.setattr(divider, "shares_of", random_shares)
    monkeypatch.setattr("mr_dask.tasks.division.of_groups.shares_of", random_shares)
    monkeypatch.setattr(divider, "_TIMING_SECONDS", 0)
    monkeypatch.setattr(of_splits, "_MARGIN", 24)
    monkeypatch.setattr(of_splits, "_MOST_READING", float("inf"))
    monkeypatch.setattr(of_splits, "_MOST_READING_IN_DOUBT", float("inf"))
    monkeypatch.setattr("mr_dask.driver.tracker.division.Dividing.ask", lambda *_: None)
