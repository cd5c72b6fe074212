import random
from collections import Counter

from support.simulation import SETTINGS, Simulation, shuffle_inputs, stage

from mr_dask.driver.tracker.events import Cancel, Joined, Launch, Left, Report
from mr_dask.driver.tracker.tracker import Tracker
from mr_dask.tasks.messages import Failure, Outcome


def random_stages(draw):
    """A chain, in which some links join a second input, or are sampled first."""
    stages, feeding = [], []

    def add(needs=(), **options):
        options["speculative"] = draw.random() < 0.5
        stages.append(stage(len(stages), draw.randint(1, 5), needs, **options))
        return stages[-1]

    for _ in range(draw.randint(0, 3)):
        samples = [add(feeding, shuffles=False, kind="sample")] if draw.random() < 0.3 else []
        feeding = [add(feeding + samples)]
        if draw.random() < 0.3:
            feeding.append(add(samples, hosts=lambda index: [f"host{index}"]))
    add(feeding, shuffles=False)
    return stages


def test_in_any_order_of_failures_a_job_ends_with_one_consistent_winner_per_task():
    seen, endings = Counter(), Counter()
    for seed in range(2_000):
        draw = random.Random(seed)
        stages = random_stages(draw)
        options = {"workers": draw.randint(1, 4), "fickle": seed % 2, "slots": draw.randint(1, 2)}
        simulation = Simulation(stages, seed, faults=draw.choice([0.02, 0.1, 0.2]), **options).run()
        seen += simulation.seen
        transitions = simulation.tracker.transitions
        endings[transitions.failure is None] += 1
        if failure := transitions.failure:
            assert failure.reason or len(failure.task.failures) >= 4, seed
            continue
        tasks = [task for each in stages for task in each.tasks]
        winners = [
            attempt.task for attempt in transitions.attempts.values() if attempt.status == "won"
        ]
        assert Counter(winners) == Counter(tasks), seed
        assert all(attempt.status != "running" for attempt in transitions.attempts.values()), seed
        for task in tasks:
            inputs = tuple(each.winner.outcome.checksum for each in shuffle_inputs(task))
            assert task.winner.outcome.result == inputs or task.stage.kind == "sample", seed
    assert endings[True] > 1_800
    assert endings[False] > 0
    faults = ["killed", "frozen", "stalled", "queued", "unreachable", "corrupt", "Cancel", "Drop"]
    assert min(seen[fault] for fault in faults) > 200, seen


def test_a_hundred_thousand_tasks_run_once_each():
    maps = stage(0, 100_000, shuffles=False)
    assert Simulation([maps], workers=2, slots=50).run().seen["Launch"] == 100_000


def test_a_lost_worker_costs_only_its_own_work():
    maps = stage(0, 30)
    simulation = Simulation([maps, stage(1, 2, [maps], shuffles=False)], slots=1)
    simulation.after(4, lambda: simulation.kill("host1"))
    attempts = simulation.run().tracker.transitions.attempts.values()
    repeated = {attempt.task for attempt in attempts if attempt.number}
    assert (
        repeated
        == {attempt.task for attempt in attempts if attempt.worker.name == "host1"}
        != set()
    )


def test_maps_run_where_their_blocks_are_and_no_worker_idles_for_long():
    draw = random.Random(0)
    maps = stage(0, 60, shuffles=False, hosts=lambda index: [f"host{draw.randrange(3)}"])
    Simulation([maps], slots=1).run()
    assert sum(task.winner.worker.name in task.hosts for task in maps.tasks) >= 54

    lopsided = stage(0, 60, shuffles=False, hosts=lambda index: ["host0"])
    Simulation([lopsided], slots=1).run()
    shares = Counter(task.winner.worker.name for task in lopsided.tasks)
    assert min(shares[f"host{number}"] for number in range(3)) >= 15


def test_a_job_without_workers_gives_up():
    failure = Simulation([stage(0, 1, shuffles=False)], workers=0).run().tracker.transitions.failure
    assert "no usable worker for 60 s" in failure.reason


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
    assert [t.task.index for t in Scripted([stage(0, 6)], "abcd").first] == [2, 5, 1, 4]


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
    [recall] = run.decisions
    [moved] = run.after(Report("b", returned=[recall.serial]), now=1)
    assert (moved.worker.name, moved.number) == ("a", 0)
