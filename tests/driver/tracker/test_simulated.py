"""The tracker against a made-up cluster, and the simulation against bugs planted in the tracker."""

import inspect
import random
import sys
import textwrap
from collections import Counter
from functools import partial

import pytest
from support.simulation import Simulation, shuffle_inputs, stage

from mr_dask.driver.tracker.division import Dividing
from mr_dask.driver.tracker.failures import FailurePolicy
from mr_dask.driver.tracker.placement import Placement
from mr_dask.driver.tracker.retirement import Retirements
from mr_dask.driver.tracker.tracker import Tracker
from mr_dask.driver.tracker.transitions import Transitions


def random_stages(draw):
    """A chain, in which some links join a second input, or are sampled first."""
    stages, feeding, divides = [], [], draw.random() < 0.5

    def add(needs=(), **options):
        options["speculative"] = draw.random() < 0.5
        if divides and "kind" not in options:
            options["why_whole"] = None
        stages.append(stage(len(stages), draw.randint(1, 5), needs, **options))
        return stages[-1]

    for _ in range(draw.randint(0, 3)):
        samples = [add(feeding, shuffles=False, kind="sample")] if draw.random() < 0.3 else []
        feeding = [add(feeding + samples)]
        if draw.random() < 0.3:
            feeding.append(add(samples, hosts=lambda index: [f"host{index}"]))
    add(feeding, shuffles=False, joins_pieces=draw.random() < 0.7)
    return stages


def check_a_random_job(seed):
    draw = random.Random(seed)
    stages = random_stages(draw)
    simulation = Simulation(
        stages,
        seed,
        faults=draw.choice([0.02, 0.1, 0.2]),
        hosts=draw.randint(1, 3),
        workers_per_host=draw.randint(1, 2),
        slots=draw.randint(1, 2),
        fickle=seed % 2,
    ).run(time_limit=2_000)
    transitions = simulation.tracker.transitions
    if failure := transitions.failure:
        assert failure.reason or len(failure.task.failures) >= 4, seed
        simulation.seen["job failed"] += 1
        return simulation.seen
    tasks, attempts = (
        [task for each in stages for task in each.tasks],
        transitions.attempts.values(),
    )
    assert Counter(each.task for each in attempts if each.status == "won") == Counter(tasks), seed
    assert all(attempt.status != "running" for attempt in attempts), seed
    for task in tasks:
        made_from = hash(tuple(each.winner.outcome.digest for each in shuffle_inputs(task)))
        assert task.winner.outcome.results[0] == made_from or task.stage.kind == "sample", seed
    for each in stages:
        check_each_record_once(each)
    if not simulation.fickle and not simulation.seen["cut"]:
        wins = Counter(a.task for a in attempts if a.outcome and not a.outcome.problem)
        assert {wins[task] for task in stages[-1].tasks} == {1}, seed
    return simulation.seen


def check_each_record_once(stage):
    by_part = {task.spec.part: [] for task in stage.tasks}
    for task in sorted(stage.tasks, key=lambda task: task.spec.rank):
        if task.spec.is_first_piece or not stage.joins_pieces:
            by_part[task.spec.part] += [n for each in task.winner.outcome.results[1] for n in each]
    assert all(records == list(range(100)) for records in by_part.values())


def check_random_jobs(count=600):
    seen = sum(map(check_a_random_job, range(count)), Counter())
    assert 0 < seen["job failed"] < count / 4
    return seen


def check_a_full_disk():
    simulation = Simulation([stage(0, 30, shuffles=False)], hosts=2, workers_per_host=5, slots=1)
    simulation.hosts[0].has_full_disk = True
    assert simulation.run().tracker.finished
    assert max(len(task.failures) for task in simulation.stages[0].tasks) == 1


def check_a_deaf_host():
    maps = stage(0, 30)
    reducers = stage(1, 30, [maps], shuffles=False)
    simulation = Simulation([maps, reducers], hosts=3, workers_per_host=2, slots=1)
    simulation.hosts[0].is_deaf = True
    assert simulation.run().tracker.finished
    assert not simulation.seen["Abandon"]
    assert {task.launches for task in maps.tasks} == {1}
    assert 0 < simulation.seen["unreachable"] < 10


def check_retirements():
    seen = Counter()
    for seed in range(60):
        draw = random.Random(seed)
        maps = stage(0, 12, why_whole=None)
        reducers = stage(1, 6, [maps], shuffles=False, why_whole=None)
        simulation = Simulation([maps, reducers], seed, hosts=2, workers_per_host=2, slots=1)
        start = draw.uniform(1, 4)
        for name in draw.sample(list(simulation.workers), draw.randint(1, 4)):
            simulation.after(start + draw.random(), partial(simulation.retire, name))
        assert simulation.run(time_limit=100).tracker.finished, seed
        assert {task.launches for task in maps.tasks} == {1}, seed
        check_each_record_once(maps)
        seen += simulation.seen
    assert min(seen["to a worker"], seen["to the scheduler"], seen["cut"]) > 10, seen


def test_in_any_order_of_failures_a_job_ends_with_one_consistent_winner_per_task():
    seen = check_random_jobs()
    of_workers = ["killed", "frozen", "stalled", "queued", "failed", "corrupt", "Cancel", "Drop"]
    of_reducers_and_hosts = [
        "reducer failed",
        "unreachable",
        "is_deaf",
        "host lost",
        "has_full_disk",
    ]
    of_pieces = ["cut", "answer lost", "joined", "Rejoined", "Resume"]
    assert min(seen[fault] for fault in of_workers + of_reducers_and_hosts + of_pieces) > 50, seen
    of_retiring = ["to a worker", "to the scheduler", "handover failed", "damaged in handover"]
    of_retiring += ["retirement called off", "scheduler's files lost"]
    assert min(seen[fault] for fault in of_retiring) > 5, seen


def test_workers_that_retire_in_any_order_cost_no_finished_work():
    check_retirements()


def test_a_task_that_meets_a_full_disk_is_next_tried_on_another_host():
    check_a_full_disk()


def test_a_host_whose_reducers_reach_no_peer_costs_no_map_and_no_worker():
    check_a_deaf_host()


# A method, a part of its source, what to put there, and the check that must then fail.
BUGS = [
    (Transitions.win, "self.void_consumers(stage)", "pass", check_random_jobs),
    (Transitions.win, "digest != outcome.digest", "digest is not None", check_random_jobs),
    (Transitions.win, "self.cancel(loser)", "pass", check_random_jobs),
    (Transitions.void_consumers, "if had_winners:", "if False:", check_random_jobs),
    (Transitions.void, "self.cancel(attempt)", "pass", check_random_jobs),
    (Transitions.lose_output, "task.stage.backlog.add(task)", "pass", check_random_jobs),
    (Transitions.charge, ", attempt.worker.host}", "}", check_a_full_disk),
    (
        Tracker._review_early_starts,
        "may_start = all(",
        "may_start = not lacking or any(",
        check_random_jobs,
    ),
    (Tracker._review_early_starts, "self.transitions.cancel(attempt)", "pass", check_random_jobs),
    (
        FailurePolicy.abandon,
        'transitions.cancel(attempt, "lost", reason)',
        "pass",
        check_random_jobs,
    ),
    (FailurePolicy.lacked_input, "not missing.unreachable", "True", check_a_deaf_host),
    (Dividing._apply, "self._transitions.cancel(other)", "pass", check_random_jobs),
    (Dividing._apply, "-division.cuts", "division.cuts", check_random_jobs),
    (Dividing._proceed_if_ready, "all(piece.has", "any(piece.has", check_random_jobs),
    (
        Tracker._conclude,
        "self._dividing.hear(attempt, outcome.division)",
        "pass",
        check_random_jobs,
    ),
    (Placement.fit_for, "not worker.is_cut_off", "True", check_a_deaf_host),
    (Retirements.review, "not worker.running or", "True or", check_retirements),
]


@pytest.mark.parametrize(
    ("method", "right", "wrong", "check"),
    BUGS,
    ids=[f"{bug[0].__name__}: {bug[1]}" for bug in BUGS],
)
def test_the_simulation_catches_a_planted_bug(method, right, wrong, check, monkeypatch):
    source, planted = textwrap.dedent(inspect.getsource(method)), {}
    assert source.count(right) == 1
    exec(source.replace(right, wrong), vars(sys.modules[method.__module__]), planted)
    monkeypatch.setattr(method, "__code__", planted[method.__name__].__code__)
    with pytest.raises(AssertionError):
        check()


def test_a_hundred_thousand_maps_and_their_reducers_outlive_a_host_among_a_thousand_workers():
    maps = stage(0, 100_000)
    reducers = stage(1, 4, [maps], shuffles=False)
    simulation = Simulation([maps, reducers], hosts=100, workers_per_host=10, slots=20)
    victims = [f"worker{number}" for number in range(10)]
    simulation.after(3, lambda: list(map(simulation.kill, victims)))
    attempts = simulation.run().tracker.transitions.attempts.values()
    assert simulation.tracker.finished
    lost = sum(attempt.worker.name in victims for attempt in attempts)
    assert 100 < lost == simulation.seen["Launch"] - 100_004


def test_a_lost_worker_costs_only_its_own_work():
    maps = stage(0, 30)
    simulation = Simulation([maps, stage(1, 2, [maps], shuffles=False)], slots=1)
    simulation.after(4, lambda: simulation.kill("worker1"))
    attempts = simulation.run().tracker.transitions.attempts.values()
    repeated = {attempt.task for attempt in attempts if attempt.number}
    assert (
        repeated
        == {attempt.task for attempt in attempts if attempt.worker.name == "worker1"}
        != set()
    )


def test_maps_run_where_their_blocks_are_and_no_worker_idles_for_long():
    draw = random.Random(0)
    maps = stage(0, 60, shuffles=False, hosts=lambda index: [f"host{draw.randrange(3)}"])
    Simulation([maps], slots=1).run()
    assert sum(task.winner.worker.host in task.hosts for task in maps.tasks) >= 54

    lopsided = stage(0, 60, shuffles=False, hosts=lambda index: ["host0"])
    Simulation([lopsided], slots=1).run()
    shares = Counter(task.winner.worker.host for task in lopsided.tasks)
    assert min(shares[f"host{number}"] for number in range(3)) >= 15


def test_a_job_without_workers_gives_up():
    failure = Simulation([stage(0, 1, shuffles=False)], hosts=0).run().tracker.transitions.failure
    assert "no usable worker for 60 s" in failure.reason
