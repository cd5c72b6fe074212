"""The tracker's side of dividing: whom to ask, what a cut changes, and when it is undone.

A cut is recorded before the pieces that it gives are launched, and ends any other attempt at its
task. So at all times a task's pieces tile it, and every attempt that counts has its piece's bounds.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from mr_dask.core.why_whole import OTHER_RECORDS
from mr_dask.driver.tracker.events import Divide, Proceed, Rejoined
from mr_dask.driver.tracker.state import (
    AttemptState,
    Division,
    Request,
    StageState,
    TaskState,
    WorkerState,
)
from mr_dask.driver.tracker.transitions import Transitions
from mr_dask.tasks.messages import Cut, DivisionState
from mr_dask.tasks.shuffle.locations import MapLocations, Place
from mr_dask.tasks.spec import TaskSpec

# An idle slot is kept for an attempt that has been asked for this long, and then offered again.
_ANSWER_SECONDS = 0.3
_REST_SECONDS = 0.09
_REST_WHEN_WHOLE_SECONDS = 2
# With no idle slot, long attempts are still asked what they have left, so that a cluster can grow.
_FIRST_ESTIMATE_SECONDS = 1
_ESTIMATE_SECONDS = 3
_SECONDS_PER_WANTED_SLOT = 2
# An attempt on a retiring worker gives up so many pieces at a time, until it has this long left.
_RETIRING_PIECES = 3
_RETIRING_SECONDS = 1


class Dividing:
    def __init__(self, transitions: Transitions, workers: Mapping[str, WorkerState]) -> None:
        self._transitions, self._workers = transitions, workers

    def ask(self, ready: Sequence[StageState]) -> None:
        """When slots are idle and no task waits, share them among the longest attempts."""
        if any(stage.backlog for stage in ready) or all(stage.why_whole for stage in ready):
            return
        now, workers = self._transitions.now, self._workers.values()
        idle = sum(max(0, *map(each.room_for, ready)) for each in workers if each.free_slots > 0)
        candidates = []
        for attempt in self._divisible(ready):
            if attempt.request and now - attempt.request.time < _ANSWER_SECONDS:
                idle -= attempt.request.pieces
            elif attempt.request or now - attempt.answered >= _rest_after(attempt):
                candidates.append(attempt)
        weights = _weights(candidates)
        total = sum(weights.values())
        for attempt in sorted(candidates, key=weights.__getitem__, reverse=True):
            if idle > 0:
                pieces = min(math.ceil(idle * weights[attempt] / total), idle)
                idle, total = idle - pieces, max(total - weights[attempt], 1e-9)
                self._request(attempt, pieces)
            elif _needs_estimate(attempt, now):
                self._request(attempt, 0)

    def wind_down(self, ready: Sequence[StageState]) -> None:
        """Have retiring workers' attempts give up what lies ahead, and so keep what they did."""
        for attempt in self._divisible(ready):
            task, state = attempt.task, attempt.division
            # The piece that has the writer cannot end before those that it gives up.
            ends_last = task.stage.joins_pieces and task.spec.is_first_piece
            is_long = state.seconds_left > _RETIRING_SECONDS or not state.answers
            is_rested = self._transitions.now - attempt.answered >= _rest_after(attempt)
            if (
                attempt.worker.is_retiring
                and is_long
                and is_rested
                and not (ends_last or attempt.request)
            ):
                self._request(attempt, _RETIRING_PIECES if state.answers else 0)

    def slots_wanted(self, ready: Sequence[StageState]) -> int:
        """How many more slots the running attempts could use."""
        now = self._transitions.now
        return sum(
            int(max(each.answered + each.division.seconds_left - now, 0) / _SECONDS_PER_WANTED_SLOT)
            for each in self._divisible(ready)
            if not each.division.why_whole
        )

    def _divisible(self, ready: Sequence[StageState]) -> Iterable[AttemptState]:
        stages = {stage for stage in ready if not stage.why_whole}
        for worker in self._workers.values() if stages else ():
            for attempt in worker.in_slots:
                task = attempt.task
                # A rerun must keep the bounds that the digest of its forerunner covers.
                is_first_run = len(task.running) == 1 and not (task.winner or attempt.is_ending)
                can_answer = not (attempt.quarantined or attempt in task.stage.early)
                if task.stage in stages and is_first_run and can_answer:
                    yield attempt

    def _request(self, attempt: AttemptState, pieces: int) -> None:
        attempt.request = Request(pieces, self._transitions.now)
        # One that is only now being launched finds the request in its assignment.
        if attempt.start < self._transitions.now:
            self._transitions.decisions.append(Divide(attempt.worker.name, attempt.serial, pieces))

    def hear(self, attempt: AttemptState, state: DivisionState) -> None:
        if state.answers <= attempt.division.answers:
            return
        for cut in state.cuts[len(attempt.division.cuts) :]:
            self._apply(attempt, cut)
        has_cut = len(state.cuts) > len(attempt.division.cuts)
        attempt.division, attempt.request = state, None
        attempt.answered = self._transitions.now - has_cut * _REST_SECONDS
        attempt.task.why_whole = state.why_whole

    def _apply(self, attempt: AttemptState, cut: Cut) -> None:
        task, stage = attempt.task, attempt.task.stage
        for other in task.running:
            if other is not attempt:
                self._transitions.cancel(other)
        if not (division := task.division):
            task.division = division = Division(task.spec, task.size, [task])
            stage.divisions.append(division)
        division.cuts += 1
        size = int(task.size * cut.share)
        for number, bounds in enumerate(cut.given):
            # What a later cut gives lies before what an earlier one gave.
            rank = (*task.spec.rank, -division.cuts, number)
            spec = TaskSpec(stage.keys_used, task.spec.input, rank, task.spec.part, bounds)
            division.pieces.append(piece := stage.add_task(spec, size, ()))
            piece.division = division
            task.size, stage.size = task.size - size, stage.size - size
        task.spec = replace(task.spec, bounds=cut.kept)
        division.pieces.sort(key=lambda piece: piece.spec.rank)

    def review(self, task: TaskState) -> None:
        """After any news of a task: see what follows for it and for its fellow pieces."""
        pieces = task.division.pieces if task.division else [task]
        for before, after in itertools.pairwise(pieces):
            outcomes = [piece.winner and piece.winner.outcome for piece in (before, after)]
            if outcomes[0] and outcomes[1] and outcomes[0].seams[1] != outcomes[1].seams[0]:
                self.rejoin(task, OTHER_RECORDS)
                return
        # A piece may have failed only for lack of the state that an earlier one would have left.
        for piece in pieces:
            if piece.has_failed:
                self._transitions.give_up(piece)
            if not (
                piece.winner or any(each.serial in each.worker.waiting for each in piece.running)
            ):
                break
        for attempt in (*pieces[0].running, *task.running):
            self._proceed_if_ready(attempt)

    def _proceed_if_ready(self, attempt: AttemptState) -> None:
        later, worker = attempt.task.later_pieces, attempt.worker
        if attempt.serial in worker.waiting and all(piece.has_output for piece in later):
            worker.waiting.remove(attempt.serial)
            attempt.waits_ended, attempt.is_ending = attempt.waits_ended + 1, True
            proceed = Proceed(worker.name, attempt.serial, _locate_outputs(later))
            self._transitions.decisions.append(proceed)

    def rejoin(self, task: TaskState, reason: str) -> None:
        """Run a divided task again, whole. The stage's other tasks are not divided from now on."""
        transitions, stage = self._transitions, task.stage
        stage.why_whole = reason
        if not (division := task.division):
            return
        for piece in division.pieces:
            transitions.void(piece)
            stage.backlog.discard(piece)
        first, *later = division.pieces
        stage.tasks = [
            each for each in stage.tasks if each is first or each.division is not division
        ]
        stage.missing -= len(later)
        stage.divisions.remove(division)
        first.spec, first.size, first.division = division.whole, division.size, None
        first.alone, first.failures = True, ()
        stage.backlog.add(first)
        transitions.void_consumers(stage)
        transitions.decisions.append(Rejoined(division.pieces))


def _locate_outputs(tasks: Iterable[TaskState]) -> list[MapLocations]:
    """`tasks` are in the order in which their output is to be read."""
    ranks: defaultdict[Place, dict[int, int]] = defaultdict(dict)
    for rank, task in enumerate(tasks):
        if found := task.whereabouts:
            place, serial = found
            ranks[place][serial] = rank
    return [MapLocations(*place, held) for place, held in ranks.items()]


def _weights(attempts: Sequence[AttemptState]) -> dict[AttemptState, float]:
    """About how much each has left. One that has not said goes by its size, and comes first."""
    longest = max((attempt.division.seconds_left for attempt in attempts), default=0) + 1e-3
    least_size = min((attempt.task.size for attempt in attempts), default=0) + 1
    return {
        each: each.division.seconds_left + 1e-3
        if each.division.answers
        else 2 * longest * (each.task.size + 1) / least_size
        for each in attempts
    }


def _rest_after(attempt: AttemptState) -> float:
    if not attempt.division.answers:
        return -math.inf
    return _REST_WHEN_WHOLE_SECONDS if attempt.division.why_whole else _REST_SECONDS


def _needs_estimate(attempt: AttemptState, now: float) -> bool:
    is_long = now - attempt.start > _FIRST_ESTIMATE_SECONDS
    is_stale = not attempt.division.answers or now - attempt.answered > _ESTIMATE_SECONDS
    return is_long and is_stale and not attempt.request
