from collections import Counter

import pytest
from support.simulation import SETTINGS, stage

from mr_dask.driver.tracker.events import Cancel, Joined, Launch, Left, Report
from mr_dask.driver.tracker.tracker import Tracker
from mr_dask.tasks.messages import Failure, Outcome


class Scripted:
    def __init__(self, stages, workers):
        self.tracker = Tracker(SETTINGS)
        self.tracker.begin(stages, 0)
        self.first = self.after(*(Joined(worker, 1) for worker in workers))

    def after(self, *events, now=0):
        for event in events:
            self.tracker.handle(event, now)
        self.decisions = self.tracker.decide(now)
        return [each.attempt for each in self.decisions if isinstance(each, Launch)]


def ended(attempt, problem=None, seconds=1):
    return Report(attempt.worker.name, outcomes=[Outcome(attempt.serial, problem, 0, seconds)])


def test_the_largest_tasks_launch_first():
    assert [t.task.key for t in Scripted([stage(0, 6)], "abcd").first] == [2, 5, 1, 4]


def test_a_failed_attempt_is_retried_on_another_worker():
    run = Scripted([stage(0, 2)], "ab")
    failing, other = run.first
    assert run.after(ended(failing, Failure("", ""))) == []
    [retry] = run.after(ended(other))
    assert (retry.task, retry.worker, retry.number) == (failing.task, other.worker, 1)


def test_what_ran_on_a_dead_worker_is_rerun_in_quarantine_and_not_charged():
    run = Scripted([stage(0, 1, max_attempts=1)], "ab")
    [retry] = run.after(Left(run.first[0].worker.name))
    assert retry.quarantined
    assert not run.tracker.transitions.failure
    run.after(ended(retry, Failure("", "", crashed=True)))
    assert run.tracker.transitions.failure.task is retry.task


def test_a_deadly_task_that_fails_in_quarantine_costs_three_workers():
    run = Scripted([stage(0, 1)], "abcde")
    [attempt] = run.first
    for _ in range(2):
        [retry] = run.after(Left(attempt.worker.name))
        [attempt] = run.after(ended(retry, Failure("No worker found", "")))
        assert not attempt.quarantined
        assert not run.tracker.transitions.failure
    run.after(Left(attempt.worker.name))
    assert "may be what kills them" in run.tracker.transitions.failure.reason
    assert len(run.tracker.workers) == 2


def test_lost_output_is_left_alone_while_every_reducer_is_running():
    maps = stage(0, 2)
    run = Scripted([maps, stage(1, 1, [maps])], "ab")
    [reducer] = run.after(*map(ended, run.first))
    assert run.after(Left("b" if reducer.worker.name == "a" else "a")) == []
    run.after(ended(reducer))
    assert run.tracker.finished


def test_only_a_speculative_straggler_gets_a_second_attempt():
    for speculative in (False, True):
        run = Scripted([stage(0, 2, speculative=speculative)], "ab")
        slow, quick = run.first
        run.after(ended(quick), now=1)
        second = run.after(Report(slow.worker.name), now=4)
        assert [attempt.task for attempt in second] == [slow.task] * speculative
    run.after(ended(second[0]), now=5)
    assert Cancel(slow.worker.name, slow.serial) in run.decisions


def test_tiny_tasks_are_queued_in_advance_and_recalled_from_behind_a_long_one():
    run = Scripted([stage(0, 42)], "ab")
    queued = run.after(*(ended(attempt, seconds=0.001) for attempt in run.first))
    assert min(Counter(attempt.worker.name for attempt in queued).values()) > 5
    while mine := [attempt for attempt in queued if attempt.worker.name == "a"]:
        queued = run.after(*(ended(attempt, seconds=0.001) for attempt in mine))
    run.after(now=1)
    recall, *others = run.decisions
    assert len(others) + 1 == len(run.tracker.workers["b"].running) // 2
    [moved] = run.after(Report("b", returned=[recall.serial]), now=1)
    assert (moved.worker.name, moved.number) == ("a", 0)


@pytest.mark.parametrize("reducers", [3, 9])
def test_a_remade_map_that_straggles_takes_the_slot_of_a_reducer_that_waits_for_it(reducers):
    maps = stage(0, 3, speculative=True)
    run = Scripted([maps, stage(1, reducers, [maps])], "abc")
    running = run.after(*map(ended, run.first))
    running = [each for each in running if each.worker.name != "c"]
    [slow] = run.after(Left("c"), *map(ended, running), now=1)
    [early] = run.after(now=1)
    assert (slow.task.stage, early.task.stage.early) == (maps, {early: None})
    [second] = run.after(Report("a"), Report("b"), now=9)
    assert (second.task, second.worker, early.status) == (slow.task, early.worker, "discarded")
