"""The races of a handover, each forced by hand."""

import pytest
from support.simulation import stage

from mr_dask.core.settings import Settings
from mr_dask.driver.tracker.events import (
    Abandon,
    HandedOver,
    HandOver,
    Joined,
    Launch,
    Left,
    Report,
    Retiring,
    Staying,
)
from mr_dask.driver.tracker.state import SCHEDULER
from mr_dask.driver.tracker.tracker import Tracker
from mr_dask.tasks.messages import MissingInput, Outcome, Vitals


def after(tracker, *events, now=0):
    """What it then decides, by kind."""
    for event in events:
        tracker.handle(event, now)
    return {type(decision): decision for decision in tracker.decide(now)}


def arrived(order):
    return HandedOver(order.worker, order.serial, order.outputs)


@pytest.fixture
def tracker():
    """The only map has ended on the worker a, and its reducer has been launched on b."""
    tracker, maps = Tracker(Settings()), stage(0, 1)
    tracker.begin([maps, stage(1, 1, [maps], shuffles=False)], 0)
    after(tracker, Joined("a", 1))
    tracker.workers["a"].slots = 0
    after(tracker, Joined("b", 1), Report("a", outcomes=[Outcome(1)]))
    return tracker


def test_a_recipient_that_has_lost_its_files_since_does_not_count(tracker):
    first = after(tracker, Retiring("a"))[HandOver]
    decided = after(tracker, Left("b"), Joined("b", 1), arrived(first))
    assert (first.recipient, decided[HandOver].recipient) == ("b", "b")
    assert "a" in tracker.workers


def test_output_that_nobody_takes_is_made_again_and_the_reason_is_kept(tracker):
    decided = after(tracker, Retiring("a"))
    for recipient in ("b", SCHEDULER):
        assert decided[HandOver].recipient == recipient
        decided = after(tracker, HandedOver("a", decided[HandOver].serial, error="disk full"))
    assert decided[Abandon].worker == "a"
    [task] = tracker.stages[0].tasks
    assert task.last_loss == "its worker retired, and the scheduler did not take it: disk full"


def test_a_reducer_that_looked_in_the_old_place_costs_no_map_but_a_later_one_may(tracker):
    decided = after(tracker, arrived(after(tracker, Retiring("a"))[HandOver]))
    assert decided[Abandon].worker == "a"
    for kind in (1, 0):
        [reducer] = tracker.running
        outcome = Outcome(reducer.serial, MissingInput("no such file", serial=1))
        launch = after(tracker, Report("b", outcomes=[outcome]))[Launch]
        assert launch.attempt.task.stage is tracker.stages[kind]


def test_a_task_that_outlasts_the_wait_is_not_suspected_and_its_worker_may_yet_stay(tracker):
    [reducer] = tracker.running
    running = Report("b", {reducer.serial: Vitals()})
    assert Abandon not in after(tracker, running, Retiring("b"))
    assert Abandon in after(tracker, running, now=11)
    assert Launch not in after(tracker, Report("b"), now=11)
    again = after(tracker, Staying("b"), Report("b"), now=11)[Launch].attempt
    assert (reducer.error, again.quarantined) == ("its worker retired", False)


def test_a_worker_that_has_no_part_in_the_job_is_let_go_at_once(tracker):
    assert after(tracker, Retiring("c"))[Abandon].worker == "c"
